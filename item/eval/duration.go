package eval

import (
	"errors"
	"time"

	"github.com/cockroachdb/apd/v3"

	"github.com/batchd/batchd/internal/duration"
	"github.com/batchd/batchd/item"
)

var errDurationRange = errors.New("a duration cannot be longer than 292 years")

func isDuration(v item.Value) bool {
	_, ok := v.Duration()
	return ok
}

func durationOf(v item.Value) time.Duration {
	d, _ := v.Duration()
	return d
}

func nanoseconds(v item.Value) item.Value { return item.Int(int64(durationOf(v))) }

func asDuration(v item.Value) (item.Value, error) {
	if isDuration(v) {
		return v, nil
	}
	if d, err := duration.Parse(v.String()); err == nil && isText(v) {
		return item.Duration(d), nil
	}
	return v, refuse("%s is not a duration like 90s, 1h30m or 7d", v)
}

// onNanoseconds applies an operator to a duration's nanoseconds and a number, giving a duration.
func onNanoseconds(op operator, length, number item.Value) (item.Value, error) {
	result, err := op(nanoseconds(length), number)
	if err == nil {
		result, err = rounded(result, 0, apd.RoundHalfUp)
	}
	if err != nil {
		return result, err
	}
	n, _, ok := result.Decimal()
	if !ok {
		return item.Value{}, errDurationRange
	}
	return item.Duration(time.Duration(n)), nil
}

// shift moves a time or a duration forward or back by a duration. A date moved by whole days is a date.
func shift(v, by item.Value, sign time.Duration) (item.Value, error) {
	d := sign * durationOf(by)
	if isNull(v) {
		return v, nil
	}
	if isDuration(v) {
		return onNanoseconds(addNumbers, v, item.Int(int64(d)))
	}
	t, err := asTime(v)
	if err != nil {
		return t, err
	}
	return timeValue(t.Time().Add(d), t.IsDate() && d%day == 0)
}

func between(a, b item.Value) (item.Value, error) {
	from, to, err := both(asTime, a, b)
	if err != nil {
		return item.Value{}, err
	}
	d := to.Time().Sub(from.Time())
	if !from.Time().Add(d).Equal(to.Time()) {
		return item.Value{}, errDurationRange
	}
	return item.Duration(d), nil
}
