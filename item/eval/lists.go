package eval

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"

	"github.com/batchd/batchd/item"
)

const maxRange = 1_000_000

var listFunctions = map[string]function{
	"len":   takes(length, anyType),
	"first": takes(func(args []item.Value) (item.Value, error) { return member(args[0], item.Int(0)) }, listType),
	"last":  takes(func(args []item.Value) (item.Value, error) { return member(args[0], item.Int(-1)) }, listType),
	"get":   takes(func(args []item.Value) (item.Value, error) { return member(args[0], args[1]) }, anyType, anyType),
	"sort": takes(func(args []item.Value) (item.Value, error) {
		return sortBy(elements(args[0]), elements(args[0]), optional(args, 1))
	}, listType, orderType).lastOptional(),
	"reverse": takes(func(args []item.Value) (item.Value, error) {
		values := elements(args[0])
		slices.Reverse(values)
		return item.List(values), nil
	}, listType),
	"uniq":    takes(uniq, listType),
	"flatten": takes(func(args []item.Value) (item.Value, error) { return item.List(appendFlat(nil, args)), nil }, listType),
	"concat": takes(func(args []item.Value) (item.Value, error) {
		var values []item.Value
		for _, list := range args {
			values = slices.AppendSeq(values, list.Elements())
		}
		return item.List(values), nil
	}, listType).repeating(),
	"keys":   takes(listFields(func(name string, _ item.Value) item.Value { return item.Text(name) }), objectType),
	"values": takes(listFields(func(_ string, v item.Value) item.Value { return v }), objectType),
	"toPairs": takes(listFields(func(name string, v item.Value) item.Value {
		return item.List([]item.Value{item.Text(name), v})
	}), objectType),
	"fromPairs": takes(fromPairs, listType),
	"omit":      takes(omit, objectType, textType).repeating(),
}

// elements returns a copy of a list's values.
func elements(list item.Value) []item.Value { return slices.Collect(list.Elements()) }

// member reads a field or an element, and gives null if there is none.
func member(container, key item.Value) (item.Value, error) {
	switch {
	case isNull(key):
		return key, nil
	case container.Kind() == item.KindObject:
		v, _ := container.Field(key.String())
		return v, nil
	case container.Kind() == item.KindList && key.Kind() == item.KindNumber:
		index, err := asInt(key)
		return element(container, index), err
	case isNull(container) || isText(key):
		return item.Value{}, nil
	}
	return item.Value{}, refuse("cannot index %s with %s", container, key)
}

func element(list item.Value, index int64) item.Value {
	if index < 0 {
		index += countElements(list)
	}
	for v := range list.Elements() {
		if index == 0 {
			return v
		}
		index--
	}
	return item.Value{}
}

func countElements(list item.Value) (n int64) {
	for range list.Elements() {
		n++
	}
	return n
}

func length(args []item.Value) (item.Value, error) {
	switch v := args[0]; {
	case v.Kind() == item.KindBytes:
		return item.Int(int64(len(v.String()))), nil
	case isText(v):
		return item.Int(int64(utf8.RuneCountInString(v.String()))), nil
	case v.Kind() == item.KindList:
		return item.Int(countElements(v)), nil
	case v.Kind() == item.KindObject:
		var n int64
		for range v.Fields() {
			n++
		}
		return item.Int(n), nil
	}
	return item.Value{}, refuse("%s has no length", args[0])
}

func slice(args []item.Value) (item.Value, error) {
	if slices.ContainsFunc(args, isNull) {
		return item.Value{}, nil
	}
	from, fromErr := asInt(args[1])
	to, toErr := asInt(args[2])
	switch v := args[0]; {
	case fromErr != nil || toErr != nil:
		return v, cmp.Or(fromErr, toErr)
	case v.Kind() == item.KindBytes:
		return item.Bytes(clamped(v.AppendText(nil), from, to)), nil
	case isText(v):
		return item.Text(string(clamped([]rune(v.String()), from, to))), nil
	case v.Kind() == item.KindList:
		return item.List(clamped(elements(v), from, to)), nil
	}
	return item.Value{}, refuse("cannot slice %s", args[0])
}

// clamped returns s[from:to], where a negative bound counts from the end.
func clamped[T any](s []T, from, to int64) []T {
	place := func(i int64) int64 {
		if i < 0 {
			i += int64(len(s))
		}
		return min(max(i, 0), int64(len(s)))
	}
	return s[place(from):max(place(from), place(to))]
}

func wholeRange(a, b item.Value) (item.Value, error) {
	from, to, err := both(wholeType, a, b)
	if err != nil || whole(to) < whole(from) {
		return item.List(nil), err
	}
	steps := uint64(whole(to) - whole(from))
	if steps >= maxRange {
		return item.Value{}, fmt.Errorf("a range holds at most %d numbers", maxRange)
	}
	values := make([]item.Value, steps+1)
	for i := range values {
		values[i] = item.Int(whole(from) + int64(i))
	}
	return item.List(values), nil
}

func appendFlat(dst, values []item.Value) []item.Value {
	for _, v := range values {
		if v.Kind() == item.KindList {
			dst = appendFlat(dst, elements(v))
		} else {
			dst = append(dst, v)
		}
	}
	return dst
}

func orderType(v item.Value) (item.Value, error) {
	if order := v.String(); order != "asc" && order != "desc" {
		return v, refuse(`expected "asc" or "desc", not %s`, v)
	}
	return v, nil
}

// sortBy orders values by their keys, stably and with nulls last.
func sortBy(values, keys []item.Value, order item.Value) (item.Value, error) {
	sign := 1
	if order.String() == "desc" {
		sign = -1
	}
	places := make([]int, len(values))
	for i := range places {
		places[i] = i
	}
	var failure error
	slices.SortFunc(places, func(i, j int) int {
		if a, b := keys[i], keys[j]; isNull(a) || isNull(b) {
			return cmp.Or(cmp.Compare(b.Kind(), a.Kind()), i-j)
		}
		order, err := compare(keys[i], keys[j])
		failure = cmp.Or(failure, err)
		return cmp.Or(sign*order, i-j)
	})
	sorted := make([]item.Value, len(values))
	for i, place := range places {
		sorted[i] = values[place]
	}
	return item.List(sorted), failure
}

func uniq(args []item.Value) (item.Value, error) {
	seen := map[string]bool{}
	return item.List(slices.DeleteFunc(elements(args[0]), func(v item.Value) bool {
		key := identity(v)
		repeated := seen[key]
		seen[key] = true
		return repeated
	})), nil
}

// identity is the same for equal scalars of one kind, however they are spelled.
func identity(v item.Value) string {
	var d apd.Decimal
	switch {
	case v.Kind() == item.KindNumber && widen(&d, v) == nil:
		d.Reduce(&d)
		return d.String()
	case v.Kind() == item.KindTime:
		v = item.Time(v.Time().UTC())
	}
	return v.Kind().String() + " " + v.String()
}

func listFields(each func(name string, v item.Value) item.Value) operation {
	return func(args []item.Value) (item.Value, error) {
		var values []item.Value
		for name, v := range args[0].Fields() {
			values = append(values, each(name, v))
		}
		return item.List(values), nil
	}
}

func fromPairs(args []item.Value) (item.Value, error) {
	shape, places := &item.Shape{}, map[string]int{}
	var values []item.Value
	for v := range args[0].Elements() {
		pair := elements(v)
		if len(pair) != 2 || isNull(pair[0]) {
			return v, refuse("expected a list of a name and a value, not %s", v)
		}
		name := pair[0].String()
		if place, repeated := places[name]; repeated {
			values[place] = pair[1]
			continue
		}
		places[name] = len(values)
		shape.Names, values = append(shape.Names, name), append(values, pair[1])
	}
	return item.Object(shape, values), nil
}

func omit(args []item.Value) (item.Value, error) {
	shape := &item.Shape{Untyped: isUntyped(item.New(args[0], nil))}
	var values []item.Value
	for name, v := range args[0].Fields() {
		shape.Names, values = append(shape.Names, name), append(values, v)
	}
	for _, name := range args[1:] {
		if i := shape.Index(name.String()); i >= 0 {
			shape.Names, values = slices.Delete(shape.Names, i, i+1), slices.Delete(values, i, i+1)
		}
	}
	return item.Object(shape, values), nil
}
