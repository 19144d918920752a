package postgres

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"time"
	"unsafe"

	"github.com/jackc/pgx/v5/pgtype"
)

// A packer turns a cell's input text into COPY's binary form, which spares the server its parsing. It
// declines any text whose meaning is not plain, and the chunk then goes as text.
type packer func(dst, text []byte) (_ []byte, ok bool)

// epoch is 2000-01-01, from which PostgreSQL counts, in Unix seconds.
const epoch = 946_684_800

// packerOf returns nil for a type that always goes as text.
func packerOf(t *dataType) packer {
	switch t.oid {
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.JSONOID:
		return func(dst, text []byte) ([]byte, bool) { return append(dst, text...), true }
	case pgtype.JSONBOID:
		return func(dst, text []byte) ([]byte, bool) { return append(append(dst, 1), text...), true }
	case pgtype.Int2OID:
		return packInteger(2)
	case pgtype.Int4OID:
		return packInteger(4)
	case pgtype.Int8OID:
		return packInteger(8)
	case pgtype.Float8OID:
		return packDouble
	case pgtype.NumericOID:
		return packNumeric
	case pgtype.BoolOID:
		return packBool
	case pgtype.UUIDOID:
		return packUUID
	case pgtype.DateOID:
		return packDate
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		return packTimestamp(t.oid == pgtype.TimestamptzOID)
	}
	return nil
}

// view is text as a string, for a parser that keeps none of it.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// packInteger relies on appendInteger, which has checked the range and left only a sign and digits.
func packInteger(width int) packer {
	return func(dst, text []byte) ([]byte, bool) {
		digits, negative := bytes.CutPrefix(text, []byte("-"))
		var n uint64
		for _, digit := range digits {
			n = n*10 + uint64(digit-'0')
		}
		if negative {
			n = -n
		}
		return binary.BigEndian.AppendUint64(dst, n<<(64-8*width))[:len(dst)+width], true
	}
}

// splitDecimal takes apart a number that is only a sign, digits and a point.
func splitDecimal(text []byte) (whole, fraction []byte, negative, ok bool) {
	const longest = 100
	text, negative = bytes.CutPrefix(text, []byte("-"))
	whole = text
	for i, b := range text {
		if b == '.' && len(whole) == len(text) {
			whole, fraction = text[:i], text[i+1:]
		} else if !isDigit(b) {
			return nil, nil, false, false
		}
	}
	return whole, fraction, negative, len(whole) > 0 && len(text) <= longest
}

func packDouble(dst, text []byte) ([]byte, bool) {
	if _, _, _, ok := splitDecimal(text); !ok {
		return dst, false
	}
	f, err := strconv.ParseFloat(view(text), 64)
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(f)), err == nil
}

// packNumeric writes digits in groups of four. The server strips zero groups from both ends.
func packNumeric(dst, text []byte) ([]byte, bool) {
	whole, fraction, negative, ok := splitDecimal(text)
	if !ok {
		return dst, false
	}
	wholeGroups, fractionGroups, sign := (len(whole)+3)/4, (len(fraction)+3)/4, 0
	if negative {
		sign = 0x4000
	}
	for _, field := range [...]int{wholeGroups + fractionGroups, wholeGroups - 1, sign, len(fraction)} {
		dst = binary.BigEndian.AppendUint16(dst, uint16(field))
	}
	group, filled := uint16(0), wholeGroups*4-len(whole)
	for _, digits := range [...][]byte{whole, fraction, []byte("000")[:fractionGroups*4-len(fraction)]} {
		for _, digit := range digits {
			if group, filled = group*10+uint16(digit-'0'), filled+1; filled == 4 {
				dst, group, filled = binary.BigEndian.AppendUint16(dst, group), 0, 0
			}
		}
	}
	return dst, true
}

func packBool(dst, text []byte) ([]byte, bool) {
	switch string(text) {
	case "true", "t", "TRUE", "1":
		return append(dst, 1), true
	case "false", "f", "FALSE", "0":
		return append(dst, 0), true
	}
	return dst, false
}

func packUUID(dst, text []byte) ([]byte, bool) {
	dst, err := hex.AppendDecode(dst, text)
	return dst, err == nil
}

func packDate(dst, text []byte) ([]byte, bool) {
	const secondsADay = 24 * 60 * 60
	day, _, ok := parseISO(view(text))
	return binary.BigEndian.AppendUint32(dst, uint32((day.Unix()-epoch)/secondsADay)), ok && len(text) == len(time.DateOnly)
}

// packTimestamp leaves rounding, the session's zone and offsets that it refuses to the server.
func packTimestamp(withZone bool) packer {
	const offsetLimit = 16 * 60 * 60
	return func(dst, text []byte) ([]byte, bool) {
		moment, zoned, ok := parseISO(view(text))
		_, offset := moment.Zone()
		ok = ok && zoned == withZone && moment.Nanosecond()%1000 == 0 && max(offset, -offset) < offsetLimit
		return binary.BigEndian.AppendUint64(dst, uint64(moment.UnixMicro()-epoch*1_000_000)), ok
	}
}
