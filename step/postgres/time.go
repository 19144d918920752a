package postgres

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/batchd/batchd/item"
)

const plainTimestamp = "2006-01-02 15:04:05.999999999"

var (
	// Two short numbers may be day and month either way round, and without four digits any may be the year.
	dayOrMonthFirst = regexp.MustCompile(`(^|\s)\d{1,2}[-/. ]\d{1,2}[-/. ]\d+($|[^\d:])`)
	bareNumber      = regexp.MustCompile(`^\s*-?\d+(\.\d+)?\s*$`)
	fourDigits      = regexp.MustCompile(`\d{4}`)
	afterMidnight   = regexp.MustCompile(`(?i)(^|[\sT])[\d:]*[1-9][\d:]*:|:[\d:.]*[1-9]`)
	zoneAfterClock  = regexp.MustCompile(`(?i):\d\d(\.\d*)?\s*([ap]m)?\s*(\d{4}\s+)?([-+]\d|[a-z]{3})`)
	zoneIsUTC       = regexp.MustCompile(`(?i)\b(UTC|GMT)(\s+\d{4})?\s*$`)
)

// appendTime appends a date or a time so that neither the server's zone nor its DateStyle has a say.
func (t *dataType) appendTime(dst []byte, v item.Value) ([]byte, error) {
	if v.IsDate() {
		return v.AppendText(dst), nil
	}
	moment, zoned := v.Time().Round(time.Microsecond), true
	if v.Kind() != item.KindTime {
		text := v.String()
		if t.oid == pgtype.TimestamptzOID && startsISO(text) {
			return t.appendText(dst, v)
		}
		var ok bool
		if moment, zoned, ok = parseISO(text); !ok {
			if err := t.checkSpelling(v); err != nil {
				return dst, err
			}
			return t.appendText(dst, v)
		}
	}
	switch {
	case t.oid == pgtype.DateOID:
		if hour, minute, second := moment.Clock(); hour+minute+second+moment.Nanosecond() != 0 {
			return dst, errTimeOfDay(v)
		}
		return moment.AppendFormat(dst, time.DateOnly), nil
	case t.oid == pgtype.TimestampOID || !zoned: // The server would drop an offset, not apply it.
		return moment.UTC().AppendFormat(dst, plainTimestamp), nil
	}
	return moment.UTC().AppendFormat(dst, time.RFC3339Nano), nil
}

func errTimeOfDay(v item.Value) error {
	return fmt.Errorf("%s has a time of day, which a date would lose: map it to a date, or use timestamptz", show(v))
}

// checkSpelling judges a date or time that is not in ISO 8601, before the server reads it.
func (t *dataType) checkSpelling(v item.Value) error {
	text := v.String()
	switch {
	case bareNumber.MatchString(text) && len(text) != len("20260403"): // The server reads 1790000101 as a day of the year 179000.
		return fmt.Errorf("%s is a number, not a date or a time: convert it in map, as fromUnixMilli does", show(v))
	case dayOrMonthFirst.MatchString(text) || strings.ContainsAny(text, "0123456789") && !fourDigits.MatchString(text):
		return fmt.Errorf("%s does not say which of its numbers are the day, month and year: "+
			"write it as 2026-04-03, or set types and date_order in the file reader", show(v))
	case t.oid == pgtype.DateOID && afterMidnight.MatchString(text):
		return errTimeOfDay(v)
	case t.oid == pgtype.TimestampOID && zoneAfterClock.MatchString(text) && !zoneIsUTC.MatchString(text):
		return fmt.Errorf("%s has a zone, which a timestamp would ignore: write it as 2026-04-03T10:00:00+02:00, or use timestamptz", show(v))
	}
	return nil
}

func startsISO(text string) bool {
	return len(text) >= len(time.DateOnly) && text[4] == '-' && text[7] == '-' &&
		isDigit(text[0]) && isDigit(text[1]) && isDigit(text[2]) && isDigit(text[3])
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// parseISO reads a date or a time as ISO 8601 or PostgreSQL writes it. One with no zone is read as UTC.
func parseISO(text string) (moment time.Time, zoned, ok bool) {
	if !startsISO(text) {
		return moment, false, false
	}
	const clock = len(time.DateOnly)
	if local, inUTC := strings.CutSuffix(text[clock:], "+00"); inUTC && strings.HasPrefix(local, " ") {
		// This is how the server writes most times, and as RFC 3339 they parse several times as fast.
		respelt := append(append(append(append(make([]byte, 0, 40), text[:clock]...), 'T'), local[1:]...), 'Z')
		if moment.UnmarshalText(respelt) == nil {
			return moment, true, moment.Year() > 0
		}
	}
	var layouts []string
	switch zoned = strings.ContainsAny(text[clock:], "Z+-"); {
	case len(text) == clock:
		layouts = []string{time.DateOnly}
	case text[clock] == 'T' && zoned:
		layouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00"}
	case text[clock] == 'T':
		layouts = []string{"2006-01-02T15:04:05"}
	case zoned:
		layouts = []string{"2006-01-02 15:04:05Z07", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07:00:00", "2006-01-02 15:04:05 Z0700"}
	default:
		layouts = []string{time.DateTime}
	}
	for _, layout := range layouts {
		if moment, err := time.Parse(layout, text); err == nil {
			return moment, zoned, moment.Year() > 0
		}
	}
	return moment, false, false
}
