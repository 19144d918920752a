package format

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"time"

	"github.com/cockroachdb/apd/v3"
	"github.com/parquet-go/parquet-go"

	"github.com/batchd/batchd/item"
)

// A cellKind is one bit. The values are stored, in records and in manifests.
type cellKind uint8

const (
	cellBool cellKind = 1 << iota
	cellNumber
	cellText
	cellDate
	cellTime
	cellBytes
	cellJSON
)

func cellKindOf(v item.Value) cellKind {
	switch v.Kind() {
	case item.KindBool:
		return cellBool
	case item.KindNumber:
		return cellNumber
	case item.KindTime:
		if v.IsDate() {
			return cellDate
		}
		return cellTime
	case item.KindBytes:
		return cellBytes
	case item.KindList, item.KindObject:
		return cellJSON
	}
	return cellText
}

// The most digits of a decimal that is stored in 8 bytes, and in 16.
const shortDecimal, longDecimal = 18, 38

// ParquetTypes holds the type of each column by its name.
type ParquetTypes map[string]ParquetType

// A ParquetType is what a column must hold for none of its values to change.
type ParquetType struct {
	Kinds cellKind `json:"kinds,omitempty"`
	// Whole and Scale are the most digits before and after the point, of a number or of a second.
	Whole int `json:"whole,omitempty"`
	Scale int `json:"scale,omitempty"`
	// Wide says that a value does not fit 64 bits, as a whole number or as nanoseconds.
	Wide bool `json:"wide,omitempty"`
}

func (t *ParquetType) admit(kind cellKind, text []byte) {
	t.Kinds |= kind
	switch t.Kinds {
	case cellNumber:
		t.admitNumber(text)
	case cellDate, cellTime:
		at, ok := parseCellTime(text)
		if !ok {
			t.Kinds |= cellText
		}
		if at.Nanosecond()%1000 != 0 {
			t.Scale = 9
		}
		t.Wide = t.Wide || !time.Unix(0, at.UnixNano()).Equal(at)
	}
}

func (t *ParquetType) admitNumber(text []byte) {
	negative, whole, fraction, ok := splitDigits(text)
	if !ok {
		t.Kinds |= cellText
		return
	}
	t.Whole, t.Scale = max(t.Whole, len(whole)), max(t.Scale, len(fraction))
	if len(whole) > shortDecimal && !t.Wide {
		magnitude, err := strconv.ParseUint(string(whole), 10, 64)
		t.Wide = err != nil || magnitude > 1<<63 || magnitude == 1<<63 && !negative
	}
}

// splitDigits takes a JSON number apart. It fails for an exponent that no decimal column can hold.
func splitDigits(text []byte) (negative bool, whole, fraction []byte, ok bool) {
	point := -1
	for i, c := range text {
		switch c {
		case '.':
			point = i
		case 'e', 'E':
			number, _, err := apd.NewFromString(string(text))
			if err != nil || number.Exponent > longDecimal || number.Exponent < -longDecimal {
				return false, nil, nil, false
			}
			return splitDigits(number.Append(nil, 'f'))
		}
	}
	if point >= 0 {
		text, fraction = text[:point], text[point+1:]
	}
	if negative = len(text) > 0 && text[0] == '-'; negative {
		text = text[1:]
	}
	return negative, bytes.TrimLeft(text, "0"), fraction, true
}

// unscaled returns a number times 10^scale, as the halves of a 128-bit two's complement.
func unscaled(text []byte, scale int) (high, low uint64) {
	negative, whole, fraction, _ := splitDigits(text)
	push := func(digit byte) {
		over, product := bits.Mul64(low, 10)
		sum, carry := bits.Add64(product, uint64(digit-'0'), 0)
		high, low = high*10+over+carry, sum
	}
	for _, digit := range whole {
		push(digit)
	}
	for _, digit := range fraction {
		push(digit)
	}
	for range scale - len(fraction) {
		push('0')
	}
	if negative {
		difference, borrow := bits.Sub64(0, low, 0)
		return -high - borrow, difference
	}
	return high, low
}

func parseCellTime(text []byte) (at time.Time, ok bool) {
	if len(text) == len(time.DateOnly) {
		at, err := time.Parse(time.DateOnly, string(text))
		return at, err == nil
	}
	err := at.UnmarshalText(text)
	return at, err == nil
}

// column returns the narrowest Parquet type that is exact, and how the text of a value becomes one.
// Values of mixed kinds, and numbers too long for a decimal, stay text.
func (t ParquetType) column() (parquet.Node, func(text []byte) parquet.Value) {
	timeAs := func(convert func(time.Time) parquet.Value) func([]byte) parquet.Value {
		return func(text []byte) parquet.Value {
			at, _ := parseCellTime(text)
			return convert(at)
		}
	}
	switch {
	case t.Kinds == cellBool:
		return parquet.Leaf(parquet.BooleanType), func(text []byte) parquet.Value { return parquet.BooleanValue(string(text) == "true") }
	case t.Kinds == cellNumber && t.Whole+t.Scale <= longDecimal:
		return t.numberColumn()
	case t.Kinds == cellDate:
		return parquet.Date(), timeAs(func(at time.Time) parquet.Value { return parquet.Int32Value(int32(at.Unix() / (24 * 60 * 60))) })
	case t.Kinds == cellTime && t.Scale == 0:
		return parquet.Timestamp(parquet.Microsecond), timeAs(func(at time.Time) parquet.Value { return parquet.Int64Value(at.UnixMicro()) })
	case t.Kinds == cellTime && !t.Wide:
		return parquet.Timestamp(parquet.Nanosecond), timeAs(func(at time.Time) parquet.Value { return parquet.Int64Value(at.UnixNano()) })
	case t.Kinds == cellJSON:
		return parquet.JSON(), parquet.ByteArrayValue
	case t.Kinds&cellBytes != 0:
		return parquet.Leaf(parquet.ByteArrayType), parquet.ByteArrayValue
	}
	return parquet.String(), parquet.ByteArrayValue
}

func (t ParquetType) numberColumn() (parquet.Node, func(text []byte) parquet.Value) {
	short := func(text []byte) parquet.Value {
		_, low := unscaled(text, t.Scale)
		return parquet.Int64Value(int64(low))
	}
	switch {
	case t.Scale == 0 && !t.Wide:
		return parquet.Int(64), short
	case t.Whole+t.Scale <= shortDecimal:
		return parquet.Decimal(t.Scale, shortDecimal, parquet.Int64Type), short
	}
	return parquet.Decimal(t.Scale, longDecimal, parquet.FixedLenByteArrayType(16)), func(text []byte) parquet.Value {
		high, low := unscaled(text, t.Scale)
		return parquet.FixedLenByteArrayValue(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 16), high), low))
	}
}
