package format

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/batchd/batchd/item"
)

// A numberSpelling reads numbers as people and spreadsheets write them, and keeps their digits.
type numberSpelling struct {
	// decimal is the decimal mark, if the job names it.
	decimal string
	// doubtPoint makes 1.234 as ambiguous as 1,234.
	doubtPoint bool
}

func (n numberSpelling) number(text string) (item.Value, error) {
	if n.plain(text) {
		return item.Number(text)
	}
	sign, digits := cutSign(plainSigns(text))
	exponent := ""
	if i := strings.IndexAny(digits, "eE"); i >= 0 {
		digits, exponent = digits[:i], digits[i:]
	}
	mark := n.decimal
	if mark == "" {
		if exponent == "" && n.ambiguous(digits) {
			return item.Value{}, fmt.Errorf(`%q is ambiguous, as %q may mark decimals or thousands: `+
				`set decimal to "." or ","`, text, digits[len(digits)-4:][:1])
		}
		mark = decimalMark(digits)
	}
	whole, fraction, _ := strings.Cut(digits, mark)
	if whole, ok := ungroup(whole); ok && countDigits(fraction) == len(fraction) {
		point := "."
		if fraction == "" {
			point = ""
		}
		if value, err := item.Number(sign + whole + point + fraction + exponent); err == nil {
			return value, nil
		}
	}
	if n.decimal != "" {
		return item.Value{}, notA(fmt.Sprintf("number with decimal %q", n.decimal), text)
	}
	return item.Value{}, notA("number", text)
}

// plain reports whether text is only digits, with perhaps a minus and what is surely a decimal point.
func (n numberSpelling) plain(text string) bool {
	text = strings.TrimPrefix(text, "-")
	whole := countDigits(text)
	if whole == 0 || whole == len(text) {
		return whole > 0
	}
	return text[whole] == '.' && whole+1+countDigits(text[whole+1:]) == len(text) &&
		(n.decimal == "." || n.decimal == "" && (!n.doubtPoint || !n.ambiguous(text)))
}

// ambiguous reports whether digits has a single mark, just where one of thousands would be.
func (n numberSpelling) ambiguous(digits string) bool {
	whole := countDigits(digits)
	return whole >= 1 && whole <= 3 && digits[0] != '0' && len(digits) == whole+4 &&
		(digits[whole] == ',' || digits[whole] == '.' && n.doubtPoint) && countDigits(digits[whole+1:]) == 3
}

// cutSign takes off a currency sign, and a minus that is before, after, or written as parentheses.
func cutSign(text string) (sign, digits string) {
	bare := func(text string) string {
		return strings.TrimFunc(text, func(r rune) bool { return r == ' ' || (r == '$' || r > '~') && unicode.Is(unicode.Sc, r) })
	}
	text = bare(text)
	last := len(text) - 1
	switch {
	case last < 1:
		return "", text
	case text[0] == '(' && text[last] == ')':
		return "-", bare(text[1:last])
	case text[0] == '-':
		return "-", bare(text[1:])
	case text[last] == '-':
		return "-", bare(text[:last])
	}
	return "", bare(strings.TrimPrefix(text, "+"))
}

// decimalMark is the last mark, unless that repeats and so marks thousands.
func decimalMark(digits string) string {
	last, other := ".", ","
	if strings.LastIndexByte(digits, ',') > strings.LastIndexByte(digits, '.') {
		last, other = other, last
	}
	if strings.Count(digits, last) > 1 {
		return other
	}
	return last
}

// ungroup removes the marks from 1,234,567 or 12,34,567, written with any one mark.
func ungroup(whole string) (string, bool) {
	first := countDigits(whole)
	if first == len(whole) {
		return whole, true
	}
	mark := whole[first : first+1]
	if first == 0 || first > 3 || whole[0] == '0' || !strings.ContainsAny(mark, ",. '") {
		return "", false
	}
	size := 0
	for group := range strings.SplitSeq(whole[first+1:], mark) {
		if size = len(group); size != countDigits(group) || size < 2 || size > 3 {
			return "", false
		}
	}
	return strings.ReplaceAll(whole, mark, ""), size == 3
}

func (n numberSpelling) int(text string) (item.Value, error) {
	if countDigits(text) == len(text) {
		return item.Number(text)
	}
	value, err := n.number(text)
	if err != nil {
		return value, err
	}
	return wholeNumber(value)
}

// wholeNumber writes 12.0 and 1.2e1 as 12.
func wholeNumber(number item.Value) (item.Value, error) {
	// From this many digits on, a spreadsheet shows and saves a number rounded, as in 1.23457E+11.
	const rounded = 12

	text := number.String()
	if countDigits(text[1:]) == len(text)-1 {
		return number, nil
	}
	digits, exponent, scaled := strings.Cut(strings.ToLower(text), "e")
	shift, err := strconv.ParseInt(exponent, 10, 16)
	sign, digits := cutSign(digits)
	whole, fraction, _ := strings.Cut(digits, ".")
	digits = whole + fraction
	size := max(len(whole)+int(shift), 0)
	switch {
	case scaled && err != nil, strings.Trim(digits[min(size, len(digits)):], "0") != "":
		return item.Value{}, fmt.Errorf("%.40s is not a whole number: use the type number to keep fractions", text)
	case size > len(digits) && size >= rounded:
		return item.Value{}, fmt.Errorf("%.40s may have lost digits in a spreadsheet: "+
			"save the column with all its digits, or use the type number", text)
	}
	return item.Number(sign + "0" + digits[:min(size, len(digits))] + strings.Repeat("0", max(size-len(digits), 0)))
}
