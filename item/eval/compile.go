package eval

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

const maxNodes = 10_000

// A compiler turns expressions into closures. With no execution it only checks them.
type compiler struct {
	x     *step.Execution
	names Names
	// anyParam and anyStep say that names does not list them.
	anyParam, anyStep bool

	frames *frames
	env    []EnvVar

	// The rest is about the expression in hand.
	source string
	base   int // The offset of source in its template.
	nodes  int
	varies bool
	scope  []local
	// err is the first mistake. The walk goes on after it with null in the place of what was wrong.
	err *Error
}

type local struct {
	name string
	node node
}

func newChecker(names Names) *compiler { return &compiler{names: names, frames: &frames{}} }

func newLister() *compiler {
	c := newChecker(Names{Item: true, Partition: true})
	c.anyParam, c.anyStep = true, true
	return c
}

func newCompiler(x *step.Execution, perItem bool) *compiler {
	if x == nil {
		x = &step.Execution{}
	}
	c := newChecker(Names{Item: perItem, Partition: x.Partition != nil})
	c.names.LiteralPartition = x.Partition != nil && x.Partition.Literal
	for name := range x.Params {
		c.names.Params = append(c.names.Params, name)
	}
	c.x, c.anyStep = x, true
	return c
}

func (c *compiler) compile(source string, base int) (*expression, error) {
	c.source, c.base, c.nodes, c.varies, c.err = source, base, 0, false, nil
	if strings.TrimSpace(source) == "" {
		return nil, &Error{base, "the expression is empty"}
	}
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, c.syntaxError(err)
	}
	envBefore := len(c.env)
	root := c.walk(tree.Node)
	if c.err != nil {
		return nil, c.err
	}
	label := shorten(strings.Join(strings.Fields(source), " "))
	return &expression{node: root, label: label, perItem: c.names.Item, usesEnv: len(c.env) > envBefore, varies: c.varies}, nil
}

func (c *compiler) syntaxError(err error) error {
	syntax, ok := errors.AsType[*file.Error](err)
	if !ok {
		return &Error{c.base, err.Error()}
	}
	at := c.offset(syntax.From)
	message := syntax.Message
	switch rest := c.source[at:]; {
	case strings.HasPrefix(strings.TrimSpace(c.source), "${"):
		at, message = strings.Index(c.source, "${"), "this is already an expression: write it without ${ and }"
	case strings.HasPrefix(message, "invalid integer literal"):
		at = len(strings.TrimRight(strings.TrimRight(c.source[:at], " "), "0123456789_")) // The parser is past it.
		message = `this number is too long for a literal: write it as number("…")`
	case message == "unexpected token EOF":
		message = "the expression ends too soon"
	case strings.HasPrefix(message, "unexpected token"):
		message = fmt.Sprintf("unexpected %q", c.source[at:max(at, c.offset(syntax.To))])
		if strings.HasPrefix(rest, "=") {
			message += " (to compare, write ==)"
		}
	}
	return &Error{c.base + at, message}
}

// offset converts the parser's count of characters to one of bytes.
func (c *compiler) offset(characters int) int {
	for i := range c.source {
		if characters <= 0 {
			return i
		}
		characters--
	}
	return len(c.source)
}

func (c *compiler) fail(at ast.Node, format string, args ...any) node {
	if c.err == nil {
		c.err = &Error{c.base + c.offset(at.Location().From), fmt.Sprintf(format, args...)}
	}
	return constant(item.Value{}, 0)
}

func (c *compiler) walk(tree ast.Node) node {
	if c.nodes++; c.nodes > maxNodes {
		return c.fail(tree, "the expression has more than %d parts", maxNodes)
	}
	switch n := tree.(type) {
	case *ast.NilNode:
		return constant(item.Value{}, 0)
	case *ast.BoolNode:
		return constant(item.Bool(n.Value), 0)
	case *ast.IntegerNode:
		return constant(item.Int(int64(n.Value)), 0)
	case *ast.FloatNode:
		return c.decimalLiteral(n)
	case *ast.StringNode:
		return constant(item.Text(n.Value), 0)
	case *ast.ArrayNode:
		return c.collect(n, n.Nodes, item.List)
	case *ast.MapNode:
		return c.objectLiteral(n)
	case *ast.IdentifierNode, *ast.MemberNode, *ast.ChainNode:
		return c.reference(n, false)
	case *ast.PointerNode:
		return c.pointer(n)
	case *ast.SliceNode:
		return c.apply(n, slice, c.walk(n.Node), c.walkOr(n.From, item.Int(0)), c.walkOr(n.To, item.Int(math.MaxInt64)))
	case *ast.UnaryNode:
		return c.apply(n, unaryOperators[n.Operator], c.walk(n.Node))
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ConditionalNode:
		return c.conditional(n)
	case *ast.VariableDeclaratorNode:
		return c.let(n)
	case *ast.BuiltinNode:
		return c.call(n, n.Name, n.Arguments)
	case *ast.CallNode:
		return c.callNode(n)
	}
	return c.fail(tree, "%s is not supported in expressions", shorten(tree.String()))
}

func (c *compiler) walkOr(tree ast.Node, absent item.Value) node {
	if tree == nil {
		return constant(absent, 0)
	}
	return c.walk(tree)
}

func (c *compiler) walkAll(trees []ast.Node) []node {
	nodes := make([]node, len(trees))
	for i, tree := range trees {
		nodes[i] = c.walk(tree)
	}
	return nodes
}

// derive returns a node that computes its value from its inputs, and does so now if they are constant.
func (c *compiler) derive(at ast.Node, eval evaluator, inputs ...node) node {
	n := node{eval: eval}
	fixed := true
	for _, input := range inputs {
		n.origin |= input.origin
		fixed = fixed && input.constant
	}
	if !fixed {
		return n
	}
	v, err := eval(&frame{})
	switch {
	case err == nil:
		return constant(v, n.origin)
	case n.origin == 0:
		return c.fail(at, "%v", err)
	}
	// A condition may yet avoid this, as in params.n == 0 ? 0 : 1 / params.n.
	n.eval = func(*frame) (item.Value, error) { return item.Value{}, jobFault{err} }
	return n
}

// decimalLiteral reads the digits from the source, since the parser has rounded them to a float.
func (c *compiler) decimalLiteral(n *ast.FloatNode) node {
	digits := c.source[c.offset(n.Location().From):c.offset(n.Location().To)]
	v, err := item.Number(strings.ReplaceAll(digits, "_", ""))
	if err != nil {
		return c.fail(n, "%v", err)
	}
	return constant(v, 0)
}

func (c *compiler) collect(at ast.Node, trees []ast.Node, build func([]item.Value) item.Value) node {
	return c.apply(at, func(values []item.Value) (item.Value, error) {
		return build(slices.Clone(values)), nil
	}, c.walkAll(trees)...)
}

func (c *compiler) objectLiteral(n *ast.MapNode) node {
	shape := &item.Shape{Declared: true}
	var values []ast.Node
	for _, tree := range n.Pairs {
		pair := tree.(*ast.PairNode)
		key, ok := pair.Key.(*ast.StringNode)
		if !ok {
			return c.fail(pair, "a computed name is not supported here: use fromPairs")
		}
		if slices.Contains(shape.Names, key.Value) {
			return c.fail(key, "the name %q is given twice", key.Value)
		}
		shape.Names, values = append(shape.Names, key.Value), append(values, pair.Value)
	}
	return c.collect(n, values, func(values []item.Value) item.Value { return item.Object(shape, values) })
}

func (c *compiler) conditional(n *ast.ConditionalNode) node {
	condition, yes, no := c.walk(n.Cond), c.walk(n.Exp1), c.walk(n.Exp2)
	chosen := c.derive(n, func(f *frame) (item.Value, error) {
		ok, err := condition.test(f)
		switch {
		case err != nil:
			return item.Value{}, err
		case ok:
			return yes.eval(f)
		}
		return no.eval(f)
	}, condition, yes, no)
	return chosen.chosenBy(condition, yes.origin|no.origin)
}

// chosenBy sets the origin of a value that a chooser picked but put nothing into.
func (n node) chosenBy(chooser node, content origin) node {
	if n.origin = content; chooser.origin != 0 {
		n.origin |= fromRun
	}
	return n
}

func (c *compiler) let(n *ast.VariableDeclaratorNode) node {
	if slices.Contains(variables, n.Name) {
		return c.fail(n, "%s is already a variable: choose another name", n.Name)
	}
	value := c.walk(n.Value)
	slot := c.declare(n.Name, value.origin)
	body := c.walk(n.Expr)
	c.scope = c.scope[:len(c.scope)-1]
	return node{origin: body.origin, eval: func(f *frame) (v item.Value, err error) {
		if f.locals[slot], err = value.eval(f); err != nil {
			return v, err
		}
		return body.eval(f)
	}}
}

// declare adds a name to the scope, and returns its place in a frame's locals.
func (c *compiler) declare(name string, o origin) int {
	slot := c.frames.locals
	c.frames.locals++
	read := func(f *frame) (item.Value, error) { return f.locals[slot], nil }
	c.scope = append(c.scope, local{name, node{eval: read, origin: o}})
	return slot
}

func (c *compiler) local(name string) (node, bool) {
	for _, l := range slices.Backward(c.scope) {
		if l.name == name {
			return l.node, true
		}
	}
	return node{}, false
}

func (c *compiler) pointer(n *ast.PointerNode) node {
	if l, ok := c.local("#" + n.Name); ok {
		return l
	}
	return c.fail(n, "unknown variable #%s (choose from #, #index)", n.Name)
}
