package eval

import (
	"cmp"
	"iter"

	"github.com/expr-lang/expr/ast"

	"github.com/batchd/batchd/item"
)

// A predicate is a function of a list and of an expression that is evaluated for each element, #.
type predicate struct {
	// condition says that the expression must be true or false.
	condition bool
	// nullIsEmpty says that null stands for an empty list. Otherwise the result for it is null.
	nullIsEmpty bool
	// reduce gets each element with the expression's value for it, and sortBy's last argument.
	reduce func(each pairs, order item.Value) (item.Value, error)
}

type pairs = iter.Seq2[item.Value, item.Value]

var predicates = map[string]predicate{
	"all":    quantifier(false, false),
	"any":    quantifier(true, true),
	"none":   quantifier(true, false),
	"count":  {condition: true, nullIsEmpty: true, reduce: countTrue},
	"filter": {condition: true, reduce: filterList},
	"find":   {condition: true, reduce: findFirst},
	"map":    {reduce: mapList},
	"sum":    {reduce: sumList},
	"sortBy": {reduce: sortList},
}

func (c *compiler) predicate(at ast.Node, p predicate, args []ast.Node) node {
	l := &loop{predicate: p, list: c.walk(args[0]), order: constant(item.Value{}, 0)}
	outer := len(c.scope)
	l.elementSlot, l.indexSlot = c.declare("#", l.list.origin), c.declare("#index", l.list.origin)
	l.body, _ = c.local("#")
	if len(args) > 1 {
		l.body = c.walk(args[1].(*ast.PredicateNode).Node)
	}
	c.scope = c.scope[:outer]
	if len(args) > 2 {
		l.order = c.invoke(at, takes(first, orderType), c.walkAll(args[2:]))
	}
	return node{origin: l.list.origin | l.body.origin | l.order.origin, eval: l.eval}
}

// A loop is one call of a predicate.
type loop struct {
	predicate
	list, body, order      node
	elementSlot, indexSlot int
}

func (l *loop) eval(f *frame) (item.Value, error) {
	list, err := l.list.eval(f)
	if err == nil && !isNull(list) {
		err = listType.check(list)
	}
	if err != nil || isNull(list) && !l.nullIsEmpty {
		return item.Value{}, err
	}
	order, err := l.order.eval(f)
	if err != nil {
		return order, err
	}
	var failure error
	result, err := l.reduce(func(yield func(element, result item.Value) bool) { failure = l.run(f, list, yield) }, order)
	return result, cmp.Or(failure, err)
}

func (l *loop) run(f *frame, list item.Value, yield func(element, result item.Value) bool) error {
	var index int64
	for element := range list.Elements() {
		f.locals[l.elementSlot], f.locals[l.indexSlot] = element, item.Int(index)
		index++
		v, err := l.body.eval(f)
		if err == nil && l.condition {
			_, err = truth(v)
		}
		if err != nil || !yield(element, v) {
			return err
		}
	}
	return nil
}

// quantifier gives the verdict as soon as a condition has the sought value, and else its opposite.
func quantifier(sought, verdict bool) predicate {
	return predicate{condition: true, nullIsEmpty: true, reduce: func(each pairs, _ item.Value) (item.Value, error) {
		for _, holds := range each {
			if holds.Bool() == sought {
				return item.Bool(verdict), nil
			}
		}
		return item.Bool(!verdict), nil
	}}
}

func countTrue(each pairs, _ item.Value) (item.Value, error) {
	var n int64
	for _, holds := range each {
		if holds.Bool() {
			n++
		}
	}
	return item.Int(n), nil
}

func filterList(each pairs, _ item.Value) (item.Value, error) {
	var kept []item.Value
	for element, holds := range each {
		if holds.Bool() {
			kept = append(kept, element)
		}
	}
	return item.List(kept), nil
}

func findFirst(each pairs, _ item.Value) (item.Value, error) {
	for element, holds := range each {
		if holds.Bool() {
			return element, nil
		}
	}
	return item.Value{}, nil
}

func mapList(each pairs, _ item.Value) (item.Value, error) {
	var results []item.Value
	for _, result := range each {
		results = append(results, result)
	}
	return item.List(results), nil
}

// sumList leaves out nulls, as SQL does.
func sumList(each pairs, _ item.Value) (total item.Value, err error) {
	total = item.Int(0)
	for _, v := range each {
		if isNull(v) {
			continue
		}
		if err = numberType.check(v); err != nil {
			break
		}
		if total, err = addNumbers(total, v); err != nil {
			break
		}
	}
	return total, err
}

func sortList(each pairs, order item.Value) (item.Value, error) {
	var values, keys []item.Value
	for element, key := range each {
		values, keys = append(values, element), append(keys, key)
	}
	return sortBy(values, keys, order)
}
