package item

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// MaxScale is the most decimal places that [Decimal] takes and [Value.Decimal] returns.
const MaxScale = 18

// Int returns a whole number.
func Int(n int64) Value { return Decimal(n, 0) }

// Decimal returns coefficient / 10^scale, written with scale decimal places, from 0 to [MaxScale].
func Decimal(coefficient int64, scale int) Value {
	return Value{n: coefficient, aux: int32(scale), form: formDecimal}
}

// Number returns a number that keeps its digits. Spellings that JSON lacks (+5, 007, .5 and 5.) are
// changed to its own.
func Number(digits string) (Value, error) {
	if end, ok := scanNumber(digits, 0); ok && end == len(digits) {
		return spanning(formDigits, digits, 0), nil
	}
	respelled := respell(digits)
	if end, ok := scanNumber(respelled, 0); ok && end == len(respelled) {
		return spanning(formDigits, respelled, 0), nil
	}
	return Value{}, fmt.Errorf("%.40q is not a number", digits)
}

// respell gives a number JSON's spelling. What is no number stays none.
func respell(s string) string {
	sign, exponent := "", ""
	if rest, ok := strings.CutPrefix(s, "-"); ok {
		sign, s = "-", rest
	} else {
		s = strings.TrimPrefix(s, "+")
	}
	if i := strings.IndexAny(s, "eE"); i >= 0 {
		s, exponent = s[:i], s[i:]
	}
	whole, fraction, _ := strings.Cut(s, ".")
	if whole+fraction == "" || skipDigits(whole, 0) != len(whole) {
		return ""
	}
	if whole = strings.TrimLeft(whole, "0"); whole == "" {
		whole = "0"
	}
	if fraction != "" {
		fraction = "." + fraction
	}
	return sign + whole + fraction + exponent
}

// Decimal returns a number as coefficient / 10^scale, if it fits and is written with no exponent.
func (v Value) Decimal() (coefficient int64, scale int, ok bool) {
	switch v.form {
	case formDecimal:
		return v.n, int(v.aux), true
	case formDigits:
		return parseDecimal(v.span())
	}
	return 0, 0, false
}

func parseDecimal(s string) (coefficient int64, scale int, ok bool) {
	negative := s[0] == '-'
	if negative {
		s = s[1:]
	}
	var n uint64
	for i := range len(s) {
		switch digit := s[i] - '0'; {
		case digit <= 9 && n <= math.MaxInt64/10:
			n = n*10 + uint64(digit)
		case s[i] == '.':
			scale = len(s) - i - 1
		default:
			return 0, 0, false
		}
	}
	if negative {
		return -int64(n), scale, scale <= MaxScale && n <= -math.MinInt64
	}
	return int64(n), scale, scale <= MaxScale && n <= math.MaxInt64
}

func appendDecimal(dst []byte, coefficient int64, scale int) []byte {
	if scale == 0 {
		return strconv.AppendInt(dst, coefficient, 10)
	}
	magnitude := uint64(coefficient)
	if coefficient < 0 {
		dst, magnitude = append(dst, '-'), -magnitude
	}
	var buf [20]byte
	digits := strconv.AppendUint(buf[:0], magnitude, 10)
	if whole := len(digits) - scale; whole > 0 {
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
	}
	dst = append(dst, "0.000000000000000000"[:2+scale-len(digits)]...)
	return append(dst, digits...)
}
