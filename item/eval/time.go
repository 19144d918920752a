package eval

import (
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // Zones must also work in an image that has no zone files.

	"github.com/cockroachdb/apd/v3"

	"github.com/batchd/batchd/item"
)

const day = 24 * time.Hour

var timeFunctions = map[string]function{
	"date":          {params: []paramType{anyType, layoutType, textType}, optional: 2, bind: withSetting(2, parseZone, parseDate)},
	"duration":      takes(first, asDuration),
	"timezone":      takes(func(args []item.Value) (item.Value, error) { _, err := parseZone(args[0]); return args[0], err }, textType),
	"fromUnix":      takes(fromUnix(1), asNumber),
	"fromUnixMilli": takes(fromUnix(1e3), asNumber),
	"fromUnixMicro": takes(fromUnix(1e6), asNumber),
	"fromUnixNano":  takes(fromUnix(1e9), asNumber),
}

// methods are those of Go's times and durations, as in expr. The receiver is the first argument.
var methods = map[string]function{
	"Format": takes(func(args []item.Value) (item.Value, error) {
		return item.Text(args[0].Time().Format(args[1].String())), nil
	}, asTime, layoutType),
	"In":       {params: []paramType{asTime, textType}, bind: withSetting(1, parseZone, inZone)},
	"UTC":      takes(func(args []item.Value) (item.Value, error) { return inZone(args, time.UTC) }, asTime),
	"Date":     takes(func(args []item.Value) (item.Value, error) { return item.Date(args[0].Time()), nil }, asTime),
	"AddDate":  takes(addDate, asTime, wholeType, wholeType, wholeType),
	"Truncate": takes(truncate, asTime, asDuration),

	"Year":      timePart(time.Time.Year),
	"Month":     timePart(time.Time.Month),
	"Day":       timePart(time.Time.Day),
	"Hour":      timePart(time.Time.Hour),
	"Minute":    timePart(time.Time.Minute),
	"Second":    timePart(time.Time.Second),
	"Weekday":   timePart(time.Time.Weekday),
	"YearDay":   timePart(time.Time.YearDay),
	"Unix":      timePart(time.Time.Unix),
	"UnixMilli": timePart(time.Time.UnixMilli),

	"Hours":   durationIn(time.Hour),
	"Minutes": durationIn(time.Minute),
	"Seconds": durationIn(time.Second),
}

func timePart[T ~int | ~int64](part func(time.Time) T) function {
	return takes(func(args []item.Value) (item.Value, error) { return item.Int(int64(part(args[0].Time()))), nil }, asTime)
}

func durationIn(unit time.Duration) function {
	return takes(func(args []item.Value) (item.Value, error) { return divide(args[0], item.Duration(unit)) }, asDuration)
}

func oneIsTime(a, b item.Value) bool {
	return (a.Kind() == item.KindTime || b.Kind() == item.KindTime) && !isNull(a) && !isNull(b)
}

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04",
}

// asTime reads ISO 8601 text. With no offset, it is in UTC.
func asTime(v item.Value) (item.Value, error) {
	if v.Kind() == item.KindTime {
		return v, nil
	}
	if v.Kind() == item.KindNumber {
		return v, refuse("expected a time, not %s: convert it with fromUnix() or fromUnixMilli()", v)
	}
	text := strings.TrimSpace(v.String())
	if len(text) == len(time.DateOnly) {
		if t, err := time.Parse(time.DateOnly, text); err == nil {
			return item.Date(t), nil
		}
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, text, time.UTC); err == nil {
			return item.Time(t), nil
		}
	}
	return v, refuse("%s is not a time like 2026-01-31 or 2026-01-31T09:30:00Z: for other layouts, use date(text, layout)", v)
}

// probe differs from Go's reference time in every part, so that formatting it shows what a layout holds.
var probe = time.Date(1999, 11, 28, 9, 37, 48, 0, time.UTC)

func layoutType(v item.Value) (item.Value, error) {
	var buf [64]byte
	if layout := v.String(); !isText(v) || string(probe.AppendFormat(buf[:0], layout)) == layout {
		return v, refuse(`%s is not a layout: write out the reference time, as in "2006-01-02 15:04:05"`, v)
	}
	return v, nil
}

func parseDate(args []item.Value, zone *time.Location) (item.Value, error) {
	switch {
	case isBlank(args[0]):
		return item.Value{}, nil
	case len(args) == 1 || args[0].Kind() == item.KindTime:
		return asTime(args[0])
	}
	layout, zoned := args[1].String(), zone != nil
	if !zoned {
		zone = time.UTC
	}
	t, err := time.ParseInLocation(layout, strings.TrimSpace(args[0].String()), zone)
	if err != nil {
		return item.Value{}, refuse("%s does not fit the layout, %s", args[0], args[1])
	}
	// Go takes an abbreviation that the zone lacks to mean UTC, which would be hours out.
	if name, offset := t.Zone(); offset == 0 && t.Location() != zone && name != "" && name != "UTC" && name != "GMT" {
		return item.Value{}, refuse(`%s has an unknown zone: name it, as in date(text, layout, "Asia/Seoul")`, args[0])
	}
	if !zoned && probe.Format(layout) == probe.Truncate(day).Format(layout) {
		return item.Date(t), nil
	}
	return item.Time(t), nil
}

func parseZone(v item.Value) (*time.Location, error) {
	zone, err := time.LoadLocation(v.String())
	if err != nil || v.String() == "" {
		return nil, refuse(`%s is not a time zone like "Asia/Seoul" or "UTC"`, v)
	}
	return zone, nil
}

// inZone gives the same instant on another clock. For a date, it gives the start of that day there.
func inZone(args []item.Value, zone *time.Location) (item.Value, error) {
	t := args[0].Time()
	if args[0].IsDate() {
		return timeValue(time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, zone), false)
	}
	return timeValue(t.In(zone), false)
}

var errTimeRange = errors.New("the time is outside the years 0 to 9999")

func timeValue(t time.Time, isDate bool) (item.Value, error) {
	switch year := t.Year(); {
	case year < 0 || year > 9999:
		return item.Value{}, errTimeRange
	case isDate:
		return item.Date(t), nil
	}
	return item.Time(t), nil
}

func fromUnix(perSecond int64) operation {
	const limit = 1e12 // Seconds: past the year 9999, and far short of an overflow.
	return func(args []item.Value) (item.Value, error) {
		units, err := rounded(args[0], 0, apd.RoundDown)
		if err != nil {
			return units, err
		}
		n, _, ok := units.Decimal()
		if ok && magnitude(n/perSecond) < limit {
			fraction, _ := subtractNumbers(args[0], units) // Both are within the bounds.
			rest, _ := onNanoseconds(multiplyNumbers, item.Duration(time.Second/time.Duration(perSecond)), fraction)
			t := time.Unix(n/perSecond, n%perSecond*(1e9/perSecond)).Add(durationOf(rest))
			if v, err := timeValue(t.UTC(), false); err == nil {
				return v, nil
			}
		}
		return item.Value{}, refuse("%s is outside the years 0 to 9999: is it in a smaller unit?", args[0])
	}
}

func addDate(args []item.Value) (item.Value, error) {
	const limit = 10_000 * 366
	years, months, days := whole(args[1]), whole(args[2]), whole(args[3])
	if max(magnitude(years), magnitude(months), magnitude(days)) > limit {
		return item.Value{}, errTimeRange
	}
	return timeValue(args[0].Time().AddDate(int(years), int(months), int(days)), args[0].IsDate())
}

// truncate rounds down on the clock of the time's zone, where Go's own method would use UTC.
func truncate(args []item.Value) (item.Value, error) {
	t, unit := args[0].Time(), durationOf(args[1])
	_, offset := t.Zone()
	clock := t.UTC().Add(time.Duration(offset) * time.Second)
	floor := clock.Truncate(unit)
	if unit%day == 0 && unit > 0 && !args[0].IsDate() {
		return inZone([]item.Value{item.Date(floor)}, t.Location())
	}
	return timeValue(t.Add(floor.Sub(clock)), args[0].IsDate() && floor.Equal(floor.Truncate(day)))
}
