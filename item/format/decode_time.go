package format

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/batchd/batchd/item"
)

// A timeSpelling reads dates and times as people and spreadsheets write them.
type timeSpelling struct {
	// order is that of day, month and year in figures, if the job names it.
	order string
	// zone is that of times with no offset.
	zone *time.Location
	// zones saves an allocation for each time with an offset.
	zones map[int]*time.Location
}

// A moment is what a text says, before a zone makes an instant of it.
type moment struct {
	year, month, day int
	clock            time.Duration
	offset           int
	hasOffset        bool
}

var errNoDate = errors.New("no date")

func (t *timeSpelling) date(text string) (item.Value, error) {
	m, err := t.read(text, "date such as 2026-03-25")
	if err != nil {
		return item.Value{}, err
	}
	if m.clock != 0 {
		return item.Value{}, fmt.Errorf("%.40q has a time of day: use the type time", text)
	}
	return item.Date(m.in(time.UTC)), nil
}

func (t *timeSpelling) time(text string) (item.Value, error) {
	m, err := t.read(text, "time such as 2026-03-25T14:30:00Z")
	switch {
	case err != nil:
		return item.Value{}, err
	case m.hasOffset:
		return item.Time(m.in(t.fixedZone(m.offset))), nil
	case t.zone == time.UTC:
		return item.Time(m.in(time.UTC)), nil
	}
	instant, wall := m.in(t.zone), m.in(time.UTC)
	_, before := instant.Add(-24 * time.Hour).Zone()
	_, after := instant.Add(24 * time.Hour).Zone()
	shows := func(offset int) bool {
		_, actual := wall.Add(-time.Duration(offset) * time.Second).In(t.zone).Zone()
		return actual == offset
	}
	if before != after && shows(before) == shows(after) {
		return item.Value{}, fmt.Errorf("%.40q is skipped or repeated when the clocks change in zone %s: "+
			"write it with its offset", text, t.zone)
	}
	return item.Time(instant), nil
}

func (m moment) in(zone *time.Location) time.Time {
	return time.Date(m.year, time.Month(m.month), m.day, 0, 0, int(m.clock/time.Second), int(m.clock%time.Second), zone)
}

func (t *timeSpelling) fixedZone(offset int) *time.Location {
	if offset == 0 {
		return time.UTC
	}
	if t.zones == nil {
		t.zones = map[int]*time.Location{}
	}
	if t.zones[offset] == nil {
		t.zones[offset] = time.FixedZone("", offset)
	}
	return t.zones[offset]
}

func (t *timeSpelling) read(text, what string) (m moment, err error) {
	day, clock := cutClock(plainSigns(text))
	if err = m.readDay(day, t.order); err == nil && m.dayExists() && (clock == "" || m.readClock(clock)) {
		return m, nil
	}
	switch {
	case err != nil && !errors.Is(err, errNoDate):
		return m, fmt.Errorf("%.40q %w", text, err)
	case len(text) != len("20060102") && numberSpelling{}.plain(text):
		return m, fmt.Errorf("%.40q is a number and not a %s: save a spreadsheet's serial numbers as dates, "+
			"and read Unix time as a number for fromUnixMilli", text, what)
	case t.order != "":
		what += ", or one with date_order " + t.order
	}
	return m, notA(what, text)
}

// cutClock cuts text before the hour.
func cutClock(text string) (day, clock string) {
	if len(text) >= len("20060102T150405") && text[8] == 'T' && countDigits(text) == 8 && countDigits(text[9:]) == 6 {
		return text[:8], text[9:11] + ":" + text[11:13] + ":" + text[13:]
	}
	hour := strings.IndexByte(text, ':')
	if hour < 0 {
		return text, ""
	}
	for hour > 0 && text[hour-1]-'0' <= 9 {
		hour--
	}
	if hour > 1 && text[hour-1]|0x20 == 't' && text[hour-2]-'0' <= 9 {
		return text[:hour-1], text[hour:]
	}
	day, clock = strings.TrimRight(text[:hour], " "), text[hour:]
	if day, ok := strings.CutSuffix(day, "오전"); ok {
		return day, clock + " AM"
	}
	if day, ok := strings.CutSuffix(day, "오후"); ok {
		return day, clock + " PM"
	}
	return day, clock
}

// readClock reads 14:30, 2:30:05.25 PM and the like, with any offset.
func (m *moment) readClock(text string) bool {
	hour, text, ok := cutFigures(text, "", 1, 2)
	minute, text, hasMinute := cutFigures(text, ":", 2, 2)
	second, text, hasSecond := cutFigures(text, ":", 2, 2)
	nanosecond := 0
	if hasSecond && len(text) > 1 && (text[0] == '.' || text[0] == ',') {
		size := countDigits(text[1:])
		nanosecond, ok = figures(text[1:1+min(size, 9)]), ok && size > 0
		for range 9 - size {
			nanosecond *= 10
		}
		text = text[1+size:]
	}
	if text = strings.TrimLeft(text, " "); len(text) >= 2 && text[1]|0x20 == 'm' && strings.ContainsAny(text[:1], "aApP") {
		ok = ok && hour >= 1 && hour <= 12
		if hour %= 12; text[0]|0x20 == 'p' {
			hour += 12
		}
		text = strings.TrimLeft(text[2:], " ")
	}
	m.clock = time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(nanosecond)
	return ok && hasMinute && hour < 24 && minute < 60 && second < 60 && (text == "" || m.readOffset(text))
}

// readOffset reads Z, UTC, +05, -0500, GMT+05:30 and the like.
func (m *moment) readOffset(text string) bool {
	m.hasOffset = true
	if text == "Z" || text == "z" {
		return true
	}
	text = strings.TrimPrefix(strings.TrimPrefix(text, "UTC"), "GMT")
	if text == "" || text[0] != '+' && text[0] != '-' {
		return text == ""
	}
	hours, rest, ok := cutFigures(text[1:], "", 1, 4)
	var minutes int
	if len(text)-len(rest) > len("+05") {
		hours, minutes = hours/100, hours%100
	} else {
		minutes, rest, _ = cutFigures(rest, ":", 2, 2)
	}
	if m.offset = (hours*60 + minutes) * 60; text[0] == '-' {
		m.offset = -m.offset
	}
	return ok && rest == "" && hours < 24 && minutes < 60
}

// cutFigures reads a number of so many digits after a prefix, or else leaves text as it is.
func cutFigures(text, prefix string, fewest, most int) (n int, rest string, ok bool) {
	rest, ok = strings.CutPrefix(text, prefix)
	size := countDigits(rest)
	if !ok || size < fewest || size > most {
		return 0, text, false
	}
	return figures(rest[:size]), rest[size:], true
}

func figures(digits string) (n int) {
	for i := range len(digits) {
		n = n*10 + int(digits[i]-'0')
	}
	return n
}
