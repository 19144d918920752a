package postgres

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/batchd/batchd/item"
)

// modifierBase is what PostgreSQL adds to a length or a precision to make a type modifier.
const modifierBase = 4

const moneyOID = 790

// plainMoney matches a number of whole cents, or an amount as the server prints it.
var plainMoney = regexp.MustCompile(`^(-?\$?\d+(\.\d{0,2}0*)?|-?\pS\d{1,3}(,\d{3})*(\.\d\d)?)$`)

var errNUL = errors.New("the text holds a NUL character, which PostgreSQL cannot store")

// isNull reports whether a column of this type stores v as null.
func (t *dataType) isNull(v item.Value, untyped bool) bool {
	if v.Kind() == item.KindNull {
		return !v.IsJSONNull() || !t.isJSON()
	}
	return untyped && !t.isText && v.Kind() == item.KindText && v.String() == ""
}

// appendCell appends a value that is not null as the type's input text. It refuses what the server would
// cut or guess without a word, and what the server is sure to refuse where that is cheap to know.
func (t *dataType) appendCell(dst []byte, v item.Value, untyped bool) ([]byte, error) {
	switch t.oid {
	case pgtype.Int2OID:
		return t.appendInteger(dst, v, math.MaxInt16)
	case pgtype.Int4OID:
		return t.appendInteger(dst, v, math.MaxInt32)
	case pgtype.Int8OID:
		return t.appendInteger(dst, v, math.MaxInt64)
	case pgtype.NumericOID:
		return t.appendNumeric(dst, v)
	case pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		return t.appendTime(dst, v)
	case pgtype.ByteaOID:
		if v.Kind() != item.KindText {
			return hex.AppendEncode(append(dst, `\x`...), v.AppendText(nil)), nil
		}
		if text := v.String(); text != "" && !strings.HasPrefix(text, `\x`) {
			return dst, fmt.Errorf("%s is text, which may be the bytes or their base64: "+
				"write bytes(...) or bytes(fromBase64(...)) in map", show(v))
		}
	case moneyOID:
		if !plainMoney.MatchString(strings.TrimSpace(v.String())) {
			return dst, fmt.Errorf("%s is not an amount such as 1234.50 or $1,234.50, and money would drop its commas or round it: "+
				"set types in the file reader, or use round(..., 2) in map", show(v))
		}
	case pgtype.JSONOID, pgtype.JSONBOID:
		if !untyped || v.Kind() != item.KindText { // An untyped cell holds JSON as it is written.
			return v.AppendJSON(dst), nil
		}
	case pgtype.UUIDOID:
		return t.appendUUID(dst, v)
	case pgtype.IntervalOID:
		if d, ok := v.Duration(); ok {
			return fmt.Appendf(dst, "%d microseconds", d.Microseconds()), nil
		}
	}
	if t.element != nil {
		if elements, ok := asList(v, untyped); ok {
			return t.appendArray(dst, elements)
		}
	}
	return t.appendText(dst, v)
}

func (t *dataType) appendText(dst []byte, v item.Value) ([]byte, error) {
	start := len(dst)
	dst = v.AppendText(dst)
	text := dst[start:]
	if bytes.IndexByte(text, 0) >= 0 {
		return dst, errNUL
	}
	if limit := int(t.modifier - modifierBase); t.oid == pgtype.VarcharOID && limit > 0 && len(text) > limit {
		if length := utf8.RuneCount(text); length > limit {
			return dst, fmt.Errorf("%s has %d characters, too long for varchar(%d)", show(v), length, limit)
		}
	}
	return dst, nil
}

// appendInteger takes any spelling of a whole number, such as 3.0 or 1e3, and appends the plain one.
func (t *dataType) appendInteger(dst []byte, v item.Value, most int64) ([]byte, error) {
	n, scale, ok := v.Decimal()
	if !ok || scale != 0 {
		if n, ok = parseInteger(strings.TrimSpace(v.String())); !ok {
			return dst, fmt.Errorf("%s is not an integer that fits %s", show(v), t.name)
		}
	}
	if n > most || n < -most-1 {
		return dst, fmt.Errorf("%s is out of range for %s", show(v), t.name)
	}
	return strconv.AppendInt(dst, n, 10), nil
}

func parseInteger(text string) (int64, bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, true
	}
	const longest = 64 // Past this, big numbers would be slow to refuse.
	if len(text) > longest {
		return 0, false
	}
	d, _, err := apd.NewFromString(text)
	if err != nil || d.Exponent > longest || d.Exponent < -longest {
		return 0, false
	}
	n, err := d.Int64()
	return n, err == nil
}

// appendUUID takes the spellings that the server does, and appends only the digits, in lower case.
func (t *dataType) appendUUID(dst []byte, v item.Value) ([]byte, error) {
	var digits [32]byte
	count := 0
	for _, b := range []byte(strings.TrimSuffix(strings.TrimPrefix(v.String(), "{"), "}")) {
		lower := b | 0x20
		switch {
		case b == '-' && count%4 == 0:
		case count < len(digits) && (isDigit(b) || 'a' <= lower && lower <= 'f'):
			digits[count], count = lower, count+1
		default:
			count = len(digits) + 1
		}
	}
	if count != len(digits) {
		return dst, fmt.Errorf("%s is not a %s", show(v), t.name)
	}
	return append(dst, digits[:]...), nil
}

// asList returns a list, or the one that an untyped cell spells in JSON.
func asList(v item.Value, untyped bool) (item.Value, bool) {
	if untyped && v.Kind() == item.KindText && strings.HasPrefix(v.String(), "[") {
		v, _ = item.ParseJSON(v.AppendText(nil)) // Any other text is left for the server to judge.
	}
	return v, v.Kind() == item.KindList
}

func (t *dataType) appendArray(dst []byte, elements item.Value) (_ []byte, err error) {
	dst = append(dst, '{')
	first := len(dst)
	var text []byte
	for element := range elements.Elements() {
		if len(dst) > first {
			dst = append(dst, t.element.delimiter)
		}
		switch {
		case t.element.isNull(element, false):
			dst = append(dst, "NULL"...)
		case element.Kind() == item.KindList && !t.element.isJSON():
			dst, err = t.appendArray(dst, element)
		default:
			text, err = t.element.appendCell(text[:0], element, false)
			dst = appendQuoted(dst, text)
		}
		if err != nil {
			return dst, err
		}
	}
	return append(dst, '}'), nil
}

func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, b := range text {
		if b == '"' || b == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, b)
	}
	return append(dst, '"')
}

// appendNumeric refuses a number that the server would round to the type's scale.
func (t *dataType) appendNumeric(dst []byte, v item.Value) ([]byte, error) {
	start := len(dst)
	dst, err := t.appendText(dst, v)
	if err != nil || t.modifier < modifierBase {
		return dst, err
	}
	scale := int((t.modifier - modifierBase) << 21 >> 21) // Eleven bits, with a sign.
	if exceedsScale(strings.TrimSpace(view(dst[start:])), scale) {
		return dst, fmt.Errorf("%s has more decimal places than the %d that the column keeps: "+
			"use round(..., %[2]d) in map, or widen the column", show(v), scale)
	}
	return dst, nil
}

// exceedsScale is false for text that is no number, which the server refuses or, like NaN, keeps.
func exceedsScale(number string, scale int) bool {
	exponent := 0
	if at := strings.LastIndexAny(number, "eE"); at >= 0 {
		exponent, _ = strconv.Atoi(number[at+1:])
		number = number[:at]
	}
	last, point := strings.LastIndexAny(number, "123456789"), strings.IndexByte(number, '.')
	if point < 0 {
		point = len(number)
	}
	places := last - point + btoi(last < point)
	return last >= 0 && places-exponent > scale && strings.Trim(number, "+-.0123456789") == ""
}

// show quotes the start of a value for an error.
func show(v item.Value) string {
	const most = 60
	if text := v.String(); utf8.RuneCountInString(text) > most {
		return fmt.Sprintf("%.*q...", most, text)
	}
	return strconv.Quote(v.String())
}
