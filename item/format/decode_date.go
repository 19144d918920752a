package format

import (
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

var (
	errDayOrMonth = errors.New("is ambiguous, as the day or the month may come first: set date_order to dmy or mdy")
	errShortYear  = errors.New("is ambiguous, as no part of it is a year of four digits: " +
		"set date_order to dmy, mdy or ymd")
)

// readDay reads a date in figures, or with the English name of its month.
func (m *moment) readDay(text, order string) error {
	parts, named, ok := dateParts(text)
	switch {
	case !ok:
		return errNoDate
	case len(parts[0]) == 4:
		order = "ymd"
	case len(parts[2]) != 4:
		if order == "" {
			return errShortYear
		}
	case named == 0:
		order = "mdy"
	case named == 1:
		order = "dmy"
	case order != "":
	case figures(parts[1]) > 12:
		order = "mdy"
	case figures(parts[0]) > 12 || figures(parts[0]) == figures(parts[1]):
		order = "dmy"
	default:
		return errDayOrMonth
	}
	if named == 1 && order == "mdy" {
		order = "dmy" // Spreadsheets write 4-Mar-26 also where they write 3/4/26.
	}
	year, month, day := parts[0], parts[1], parts[2]
	switch order {
	case "dmy":
		year, day = day, year
	case "mdy":
		year, month, day = day, year, month
	}
	if len(year)%2 == 1 || len(month) > 2 || len(day) > 2 || named >= 0 && order[named] != 'm' {
		return errNoDate
	}
	m.year, m.month, m.day = figures(year), figures(month), figures(day)
	if len(year) == 2 {
		m.year = 1969 + (m.year+31)%100 // From 1969 to 2068, as in POSIX.
	}
	return nil
}

func (m *moment) dayExists() bool {
	return m.year >= 1 && m.month >= 1 && m.month <= 12 && m.day >= 1 &&
		(m.day <= 28 || time.Date(m.year, time.Month(m.month), m.day, 0, 0, 0, 0, time.UTC).Day() == m.day)
}

// dateParts returns the three numbers of a date, and which of them was a month's name, or -1.
func dateParts(text string) (parts [3]string, named int, ok bool) {
	if len(text) == len("20060102") && countDigits(text) == len(text) {
		return [3]string{text[:4], text[4:6], text[6:]}, -1, true
	}
	n, named := 0, -1
	var size int
	for ; text != ""; text = text[size:] {
		if c := text[0]; c == '-' || c == '/' || c == '.' || c == ',' || c == ' ' {
			size = 1
			continue
		}
		size = countDigits(text)
		part := text[:size]
		if size == 0 {
			word := firstWord(text)
			if size = len(word); filler(word) {
				continue
			}
			if part = monthFigures(word); named >= 0 {
				return parts, named, false
			}
			named = n
		}
		if part == "" || len(part) > 4 || n == len(parts) {
			return parts, named, false
		}
		parts[n] = part
		n++
	}
	return parts, named, n == len(parts)
}

// firstWord returns the ASCII letters that text begins with, or else its first character.
func firstWord(text string) string {
	size := 0
	for size < len(text) && text[size]|0x20-'a' < 26 {
		size++
	}
	if size == 0 {
		_, size = utf8.DecodeRuneInString(text)
	}
	return text[:size]
}

// filler reports whether a word adds nothing to the numbers of a date.
func filler(word string) bool {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if abbreviates(word, day.String()) {
			return true
		}
	}
	return slices.Contains([]string{"st", "nd", "rd", "th", "of", "at", "년", "월", "일", "年", "月", "日"}, word)
}

func monthFigures(word string) string {
	for month := time.January; month <= time.December; month++ {
		if abbreviates(word, month.String()) {
			return "010203040506070809101112"[2*month-2 : 2*month]
		}
	}
	return ""
}

func abbreviates(word, name string) bool {
	return len(word) >= 3 && len(word) <= len(name) && strings.EqualFold(word, name[:len(word)])
}
