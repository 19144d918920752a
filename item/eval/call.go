package eval

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/item"
)

// An operation computes a value from its arguments, which it may change but must not keep.
type operation func(args []item.Value) (item.Value, error)

// A function is an operation and the rules for calling it.
type function struct {
	params []paramType
	// optional counts the last params that may be left out; variadic lets the last one repeat.
	optional int
	variadic bool
	// ifNull is the result when an argument is null, unless its type is anyOrNull.
	ifNull item.Value
	// One of do and bind is set. bind makes the operation for one place in an expression.
	do   operation
	bind func(args []node) (operation, error)
}

// A paramType checks an argument, and converts it if need be. The nil one takes anything, even null.
type paramType func(item.Value) (item.Value, error)

var (
	anyOrNull  paramType
	anyType    paramType = func(v item.Value) (item.Value, error) { return v, nil }
	numberType           = kindType(item.KindNumber, "a number")
	listType             = kindType(item.KindList, "a list")
	objectType           = kindType(item.KindObject, "an object")
	textType   paramType = asText
	wholeType  paramType = func(v item.Value) (item.Value, error) {
		n, err := asInt(v)
		return item.Int(n), err
	}
)

// optional returns an argument, or null if it was left out.
func optional(args []item.Value, i int) item.Value {
	if i < len(args) {
		return args[i]
	}
	return item.Value{}
}

// whole reads an argument of wholeType, and null as 0.
func whole(v item.Value) int64 {
	n, _, _ := v.Decimal()
	return n
}

func kindType(kind item.Kind, name string) paramType {
	return func(v item.Value) (item.Value, error) {
		switch {
		case v.Kind() == kind:
			return v, nil
		case kind == item.KindNumber && isText(v):
			return v, refuse("expected a number, not %s"+castHint, v)
		}
		return v, refuse("expected "+name+", not %s", v)
	}
}

func (t paramType) check(values ...item.Value) error {
	for _, v := range values {
		if _, err := t(v); err != nil {
			return err
		}
	}
	return nil
}

func takes(do operation, params ...paramType) function { return function{params: params, do: do} }

func (fn function) lastOptional() function {
	fn.optional = 1
	return fn
}

func (fn function) repeating() function {
	fn.variadic = true
	return fn
}

// withSetting binds an operation that has a costly argument, such as a pattern or a zone. A constant
// one is parsed once, and so is also checked before a run. If it is left out, the setting is zero.
func withSetting[T any](index int, parse func(item.Value) (T, error), do func([]item.Value, T) (item.Value, error)) func([]node) (operation, error) {
	return func(nodes []node) (operation, error) {
		var setting T
		if index < len(nodes) {
			n := nodes[index]
			if !n.constant || isNull(n.fixed) {
				return func(args []item.Value) (item.Value, error) {
					setting, err := parse(args[index])
					if err != nil {
						return item.Value{}, err
					}
					return do(args, setting)
				}, nil
			}
			var err error
			if setting, err = parse(n.fixed); err != nil {
				return nil, errors.New(explain(err, n.origin&fromEnv != 0))
			}
		}
		return func(args []item.Value) (item.Value, error) { return do(args, setting) }, nil
	}
}

var functionTables = []map[string]function{castFunctions, numberFunctions, textFunctions, listFunctions, timeFunctions}

func functionNames() []string {
	names := slices.AppendSeq([]string{"now"}, maps.Keys(predicates))
	for _, table := range functionTables {
		names = slices.AppendSeq(names, maps.Keys(table))
	}
	return names
}

func (c *compiler) callNode(n *ast.CallNode) node {
	if id, ok := n.Callee.(*ast.IdentifierNode); ok {
		return c.call(n, id.Value, n.Arguments)
	}
	if m, ok := n.Callee.(*ast.MemberNode); ok {
		if name, ok := m.Property.(*ast.StringNode); ok {
			return c.method(n, name.Value, c.walk(m.Node), c.walkAll(n.Arguments))
		}
	}
	return c.fail(n, "this cannot be called")
}

func (c *compiler) call(at ast.Node, name string, args []ast.Node) node {
	if name == "now" {
		c.checkCount(at, name, function{}, len(args))
		c.varies = true
		return node{origin: fromRun, eval: func(*frame) (item.Value, error) { return item.Time(time.Now().UTC()), nil }}
	}
	if p, ok := predicates[name]; ok {
		return c.predicate(at, p, args)
	}
	for _, table := range functionTables {
		if fn, ok := table[name]; ok {
			if !c.checkCount(at, name, fn, len(args)) {
				return unknown(0)
			}
			return c.invoke(at, fn, c.walkAll(args))
		}
	}
	return c.fail(at, "unknown function %q%s", name, suggest.Hint(name, functionNames()))
}

func (c *compiler) method(at ast.Node, name string, receiver node, args []node) node {
	fn, ok := methods[name]
	if !ok {
		if slices.Contains(functionNames(), name) {
			return c.fail(at, "%s is a function, not a method: write %[1]s(value)", name)
		}
		return c.fail(at, "unknown method %q%s", name, suggest.Hint(name, slices.Collect(maps.Keys(methods))))
	}
	if !c.checkCount(at, name, function{params: fn.params[1:]}, len(args)) {
		return unknown(0)
	}
	n := c.invoke(at, fn, append([]node{receiver}, args...))
	if name == "Format" && receiver.origin&untrusted != 0 {
		n.origin = receiver.origin&^untrusted | fromTime | args[0].origin
	}
	return n
}

func (c *compiler) checkCount(at ast.Node, name string, fn function, given int) bool {
	most := len(fn.params)
	least := most - fn.optional
	if given >= least && (given <= most || fn.variadic) {
		return true
	}
	count := fmt.Sprint(least)
	if fn.variadic {
		count += " or more"
	} else if most > least {
		count += fmt.Sprint(" to ", most)
	}
	if count == "1" {
		c.fail(at, "%s takes 1 argument, not %d", name, given)
	} else {
		c.fail(at, "%s takes %s arguments, not %d", name, count, given)
	}
	return false
}

func (c *compiler) invoke(at ast.Node, fn function, args []node) node {
	do := fn.do
	if fn.bind != nil {
		var err error
		if do, err = fn.bind(args); err != nil {
			return c.fail(at, "%v", err)
		}
	}
	for i, arg := range args {
		if t := fn.param(i); t != nil && arg.constant && arg.origin == 0 && !isNull(arg.fixed) {
			if err := t.check(arg.fixed); err != nil {
				return c.fail(at, "%v", err)
			}
		}
	}
	return c.apply(at, func(args []item.Value) (v item.Value, err error) {
		for i, arg := range args {
			t := fn.param(i)
			if t == nil {
				continue
			}
			if !isNull(arg) {
				args[i], err = t(arg)
			}
			if err != nil || isNull(args[i]) {
				return fn.ifNull, err
			}
		}
		return do(args)
	}, args...)
}

func (fn *function) param(i int) paramType { return fn.params[min(i, len(fn.params)-1)] }

// apply compiles an operation over arguments that are evaluated onto the frame's stack.
func (c *compiler) apply(at ast.Node, do operation, args ...node) node {
	return c.derive(at, func(f *frame) (item.Value, error) {
		base := len(f.stack)
		for i := range args {
			v, err := args[i].eval(f)
			if err != nil {
				return v, err
			}
			f.stack = append(f.stack, v)
		}
		values := f.stack[base:]
		f.stack = f.stack[:base]
		return do(values)
	}, args...)
}
