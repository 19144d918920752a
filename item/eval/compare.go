package eval

import (
	"cmp"
	"maps"
	"strings"

	"github.com/batchd/batchd/item"
)

func equality(want bool) operator {
	return func(a, b item.Value) (item.Value, error) {
		same, err := equal(a, b)
		return item.Bool(same == want), err
	}
}

func ordering(holds func(order int) bool) operator {
	return func(a, b item.Value) (item.Value, error) {
		if isNull(a) || isNull(b) {
			return item.Bool(false), nil
		}
		order, err := compare(a, b)
		return item.Bool(holds(order)), err
	}
}

// compare orders two scalars. Text is read as a time or a duration beside one, as JSON has neither.
func compare(a, b item.Value) (int, error) {
	switch {
	case areNumbers(a, b):
		return compareNumbers(a, b)
	case isText(a) && isText(b):
		return strings.Compare(a.String(), b.String()), nil
	case oneIsTime(a, b):
		s, t, err := both(asTime, a, b)
		return s.Time().Compare(t.Time()), err
	case isDuration(a) || isDuration(b):
		d, e, err := both(asDuration, a, b)
		return cmp.Compare(durationOf(d), durationOf(e)), err
	case isText(a) || isText(b):
		return 0, refuse("cannot compare %s with %s"+castHint, a, b)
	}
	return 0, refuse("cannot compare %s with %s", a, b)
}

func both(convert func(item.Value) (item.Value, error), a, b item.Value) (x, y item.Value, err error) {
	if x, err = convert(a); err == nil {
		y, err = convert(b)
	}
	return x, y, err
}

// equal is an error for scalars of different types, where a quiet false would hide a missing cast.
func equal(a, b item.Value) (bool, error) {
	switch x, y := a.Kind(), b.Kind(); {
	case isText(a) && isText(b):
		return a.String() == b.String(), nil
	case x == item.KindNull || y == item.KindNull:
		return x == y, nil
	case x == item.KindBool && y == item.KindBool:
		return a.Bool() == b.Bool(), nil
	case x == item.KindList && y == item.KindList:
		return equalLists(elements(a), elements(b))
	case x == item.KindObject && y == item.KindObject:
		return equalObjects(a, b)
	case x >= item.KindList || y >= item.KindList:
		return false, nil
	}
	order, err := compare(a, b)
	return order == 0 && err == nil, err
}

func equalLists(a, b []item.Value) (bool, error) {
	if len(a) != len(b) {
		return false, nil
	}
	for i := range a {
		if same, err := equal(a[i], b[i]); !same {
			return false, err
		}
	}
	return true, nil
}

func equalObjects(a, b item.Value) (bool, error) {
	others := maps.Collect(b.Fields())
	var ours, theirs []item.Value
	for name, v := range a.Fields() {
		other, ok := others[name]
		if !ok {
			return false, nil
		}
		ours, theirs = append(ours, v), append(theirs, other)
	}
	if len(ours) != len(others) {
		return false, nil
	}
	return equalLists(ours, theirs)
}

func isIn(v, container item.Value) (item.Value, error) {
	switch container.Kind() {
	case item.KindNull:
		return item.Bool(false), nil
	case item.KindObject:
		if isNull(v) {
			return item.Bool(false), nil
		}
		_, ok := container.Field(v.String())
		return item.Bool(ok), nil
	case item.KindList:
		var mismatch error
		for element := range container.Elements() {
			same, err := equal(v, element)
			if same {
				return item.Bool(true), nil
			}
			mismatch = cmp.Or(mismatch, err)
		}
		return item.Bool(false), mismatch
	}
	return item.Value{}, refuse("in needs a list or an object, not %s (to search text, use contains)", container)
}
