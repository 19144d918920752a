package eval

import (
	"regexp"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/batchd/batchd/item"
)

type operator func(a, b item.Value) (item.Value, error)

var unaryOperators = map[string]operation{
	"!":   not,
	"not": not,
	"-":   func(args []item.Value) (item.Value, error) { return multiply(args[0], item.Int(-1)) },
	"+":   func(args []item.Value) (item.Value, error) { return multiply(args[0], item.Int(1)) },
}

var binaryOperators = map[string]operator{
	"+":  add,
	"-":  subtract,
	"*":  multiply,
	"/":  divide,
	"%":  arithmetic(remainderNumbers),
	"**": arithmetic(power),
	"^":  arithmetic(power),
	"..": arithmetic(wholeRange),
	"==": equality(true),
	"!=": equality(false),
	"<":  ordering(func(order int) bool { return order < 0 }),
	"<=": ordering(func(order int) bool { return order <= 0 }),
	">":  ordering(func(order int) bool { return order > 0 }),
	">=": ordering(func(order int) bool { return order >= 0 }),
	"in": isIn,

	"contains":   textTest(strings.Contains),
	"startsWith": textTest(strings.HasPrefix),
	"endsWith":   textTest(strings.HasSuffix),
}

func (c *compiler) binary(n *ast.BinaryNode) node {
	if n.Operator == "??" {
		return c.coalesce(n, false)
	}
	left, right := c.walk(n.Left), c.walk(n.Right)
	switch n.Operator {
	case "&&", "and":
		return c.logical(n, false, left, right)
	case "||", "or":
		return c.logical(n, true, left, right)
	case "matches":
		return c.invoke(n, matches, []node{left, right})
	}
	op, ok := binaryOperators[n.Operator]
	if !ok {
		return c.fail(n, "the operator %s is not supported", n.Operator)
	}
	return c.operate(n, op, left, right)
}

func (c *compiler) operate(at ast.Node, op operator, left, right node) node {
	return c.derive(at, func(f *frame) (item.Value, error) {
		a, err := left.eval(f)
		if err != nil {
			return a, err
		}
		b, err := right.eval(f)
		if err != nil {
			return b, err
		}
		return op(a, b)
	}, left, right)
}

// logical compiles an operator whose right side is not evaluated when the left one is decisive.
func (c *compiler) logical(at ast.Node, decisive bool, left, right node) node {
	return c.derive(at, func(f *frame) (item.Value, error) {
		ok, err := left.test(f)
		if err == nil && ok != decisive {
			ok, err = right.test(f)
		}
		return item.Bool(ok), err
	}, left, right)
}

func (c *compiler) coalesce(n *ast.BinaryNode, guarded bool) node {
	side := func(tree ast.Node, guarded bool) node {
		if inner, ok := tree.(*ast.BinaryNode); ok && inner.Operator == "??" {
			return c.coalesce(inner, guarded)
		}
		return c.reference(tree, guarded)
	}
	left, right := side(n.Left, true), side(n.Right, guarded)
	return c.derive(n, func(f *frame) (item.Value, error) {
		if v, err := left.eval(f); err != nil || !isNull(v) {
			return v, err
		}
		return right.eval(f)
	}, left, right)
}

func not(args []item.Value) (item.Value, error) {
	ok, err := truth(args[0])
	return item.Bool(!ok), err
}

func areNumbers(a, b item.Value) bool {
	return a.Kind() == item.KindNumber && b.Kind() == item.KindNumber
}

// castHint ends an error about text that stands where another type should.
const castHint = ": give the field a type with the reader's types, or convert it with number(), bool() or string()"

// noArithmetic is the result for operands that an operator has no rule for: null if one is null.
func noArithmetic(a, b item.Value) (item.Value, error) {
	switch {
	case isNull(a) || isNull(b):
		return item.Value{}, nil
	case isText(a) || isText(b):
		return item.Value{}, refuse("cannot calculate with %s and %s"+castHint, a, b)
	}
	return item.Value{}, refuse("cannot calculate with %s and %s", a, b)
}

func arithmetic(op operator) operator {
	return func(a, b item.Value) (item.Value, error) {
		if areNumbers(a, b) {
			return op(a, b)
		}
		return noArithmetic(a, b)
	}
}

func add(a, b item.Value) (item.Value, error) {
	switch {
	case areNumbers(a, b):
		return addNumbers(a, b)
	case isText(a) && isText(b):
		return item.Text(a.String() + b.String()), nil
	case isDuration(b):
		return shift(a, b, 1)
	case isDuration(a):
		return shift(b, a, 1)
	}
	return noArithmetic(a, b)
}

func subtract(a, b item.Value) (item.Value, error) {
	switch {
	case areNumbers(a, b):
		return subtractNumbers(a, b)
	case isDuration(b):
		return shift(a, b, -1)
	case oneIsTime(a, b):
		return between(b, a)
	}
	return noArithmetic(a, b)
}

func multiply(a, b item.Value) (item.Value, error) {
	switch {
	case areNumbers(a, b):
		return multiplyNumbers(a, b)
	case isDuration(a) && b.Kind() == item.KindNumber:
		return onNanoseconds(multiplyNumbers, a, b)
	case isDuration(b) && a.Kind() == item.KindNumber:
		return onNanoseconds(multiplyNumbers, b, a)
	}
	return noArithmetic(a, b)
}

func divide(a, b item.Value) (item.Value, error) {
	switch {
	case areNumbers(a, b):
		return divideNumbers(a, b)
	case isDuration(a) && isDuration(b):
		return divideNumbers(nanoseconds(a), nanoseconds(b))
	case isDuration(a) && b.Kind() == item.KindNumber:
		return onNanoseconds(divideNumbers, a, b)
	}
	return noArithmetic(a, b)
}

func textTest(test func(s, part string) bool) operator {
	return func(a, b item.Value) (item.Value, error) {
		if isNull(a) || isNull(b) {
			return item.Bool(false), nil
		}
		if err := textType.check(a, b); err != nil {
			return item.Value{}, err
		}
		return item.Bool(test(a.String(), b.String())), nil
	}
}

var matches = function{
	params: []paramType{textType, textType},
	ifNull: item.Bool(false),
	bind: withSetting(1, parsePattern, func(args []item.Value, pattern *regexp.Regexp) (item.Value, error) {
		return item.Bool(pattern.MatchString(args[0].String())), nil
	}),
}
