package eval

import (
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
	// reduce gets each element with the expression's value for it, and the arguments that follow.
	reduce func(each iter.Seq2[item.Value, item.Value], more []item.Value) (item.Value, error)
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
	list := c.walk(args[0])
	outer := len(c.scope)
	elementSlot, indexSlot := c.declare("#", list.origin), c.declare("#index", list.origin)
	body, _ := c.local("#")
	if len(args) > 1 {
		body = c.walk(args[1].(*ast.PredicateNode).Node)
	}
	c.scope = c.scope[:outer]
	order := constant(item.Value{}, 0)
	if len(args) > 2 {
		order = c.invoke(at, takes(first, orderType), c.walkAll(args[2:]))
	}
	return node{origin: list.origin | body.origin | order.origin, eval: func(f *frame) (item.Value, error) {
		values, err := list.eval(f)
		if err != nil || isNull(values) && !p.nullIsEmpty {
			return values, err
		}
		direction, failure := order.eval(f)
		if failure == nil && !isNull(values) {
			failure = listType.check(values)
		}
		result, err := p.reduce(func(yield func(element, result item.Value) bool) {
			var index int64
			for element := range values.Elements() {
				var v item.Value
				f.locals[elementSlot], f.locals[indexSlot] = element, item.Int(index)
				index++
				if failure == nil {
					v, failure = body.eval(f)
				}
				if failure == nil && p.condition {
					_, failure = truth(v)
				}
				if failure != nil || !yield(element, v) {
					return
				}
			}
		}, []item.Value{direction})
		if failure != nil {
			return item.Value{}, failure
		}
		return result, err
	}}
}

// quantifier gives the verdict as soon as a condition has the sought value, and else its opposite.
func quantifier(sought, verdict bool) predicate {
	return predicate{condition: true, nullIsEmpty: true, reduce: func(each pairs, _ []item.Value) (item.Value, error) {
		for _, holds := range each {
			if holds.Bool() == sought {
				return item.Bool(verdict), nil
			}
		}
		return item.Bool(!verdict), nil
	}}
}

func countTrue(each pairs, _ []item.Value) (item.Value, error) {
	var n int64
	for _, holds := range each {
		if holds.Bool() {
			n++
		}
	}
	return item.Int(n), nil
}

func filterList(each pairs, _ []item.Value) (item.Value, error) {
	var kept []item.Value
	for element, holds := range each {
		if holds.Bool() {
			kept = append(kept, element)
		}
	}
	return item.List(kept), nil
}

func findFirst(each pairs, _ []item.Value) (item.Value, error) {
	for element, holds := range each {
		if holds.Bool() {
			return element, nil
		}
	}
	return item.Value{}, nil
}

func mapList(each pairs, _ []item.Value) (item.Value, error) {
	var results []item.Value
	for _, result := range each {
		results = append(results, result)
	}
	return item.List(results), nil
}

// sumList leaves out nulls, as SQL does.
func sumList(each pairs, _ []item.Value) (total item.Value, err error) {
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

func sortList(each pairs, order []item.Value) (item.Value, error) {
	var values, keys []item.Value
	for element, key := range each {
		values, keys = append(values, element), append(keys, key)
	}
	return sortBy(values, keys, order)
}
