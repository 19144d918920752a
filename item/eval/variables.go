package eval

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser/utils"

	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/item"
)

var variables = []string{"item", "meta", "params", "context", "steps", "run", "env", "partition", "nil", "null", "true", "false"}

// A path is the names that follow a variable, as in .customer["id"].
type path []*ast.StringNode

// splitPath takes the literal names off the end of a chain of members. Since null has every field,
// ?. is the same as a dot.
func splitPath(tree ast.Node) (ast.Node, path) {
	switch n := tree.(type) {
	case *ast.ChainNode:
		return splitPath(n.Node)
	case *ast.MemberNode:
		if name, ok := n.Property.(*ast.StringNode); ok {
			base, p := splitPath(n.Node)
			return base, append(p, name)
		}
	}
	return tree, nil
}

// reference compiles a variable or a member. It is guarded if it stands to the left of ??.
func (c *compiler) reference(tree ast.Node, guarded bool) node {
	var n node
	base, rest := splitPath(tree)
	switch base := base.(type) {
	case *ast.IdentifierNode:
		n, rest = c.variable(base, rest, guarded)
	case *ast.MemberNode:
		n = c.member(base, c.walk(base.Node), c.walk(base.Property))
	default:
		n = c.walk(base)
	}
	for _, name := range rest {
		n = c.member(name, n, c.walk(name))
	}
	return n
}

func (c *compiler) member(at ast.Node, container, key node) node {
	return c.operate(at, member, container, key).chosenBy(key, container.origin)
}

// variable compiles a variable with as much of its path as it can, and returns the rest of the path.
func (c *compiler) variable(id *ast.IdentifierNode, p path, guarded bool) (node, path) {
	if n, ok := c.local(id.Value); ok {
		return n, p
	}
	switch id.Value {
	case "null":
		return constant(item.Value{}, 0), p
	case "item", "meta":
		if !c.names.Item {
			return c.fail(id, "there is no %s here: this is worked out once, not for each item", id.Value), nil
		}
		c.varies = true
		if id.Value == "item" {
			return c.itemField(p), nil
		}
		return c.meta(p)
	case "params":
		return c.params(p), p
	case "steps":
		return c.steps(p), p
	case "run":
		return c.run(p), p
	case "context":
		return c.ofRun(contextValue, fromData), p
	case "partition":
		return c.partition(id), p
	case "env":
		if len(p) == 0 {
			return c.fail(id, "name the variable, as in env.HOME"), nil
		}
		return c.envVar(p[0], guarded), p[1:]
	}
	return c.fail(id, "unknown variable %q%s", id.Value, c.variableHint(id.Value)), nil
}

func (c *compiler) variableHint(name string) string {
	valid := slices.Clone(variables)
	for _, l := range c.scope {
		valid = append(valid, l.name)
	}
	if slices.Contains(c.names.Params, name) {
		return fmt.Sprintf(" (did you mean params.%s?)", name)
	}
	if _, ok := suggest.Nearest(name, valid); ok {
		return suggest.Hint(name, valid)
	}
	if c.names.Item {
		return fmt.Sprintf(" (write item.%s for a field, or '%[1]s' for text)", name)
	}
	return fmt.Sprintf(" (write '%s' for text, inside double quotes in YAML)", name)
}

// known checks the name at a place in a path, if the path is that long.
func (c *compiler) known(p path, i int, what string, valid []string) bool {
	if i >= len(p) {
		return false
	}
	if name := p[i].Value; !slices.Contains(valid, name) {
		c.fail(p[i], "unknown %s %q%s", what, name, suggest.Hint(name, valid))
		return false
	}
	return true
}

func (c *compiler) itemField(p path) node {
	if len(p) == 0 {
		return node{origin: fromData, eval: func(f *frame) (item.Value, error) { return f.item.Value(), nil }}
	}
	names, spelled := make([]string, len(p)), "item"
	for i, name := range p {
		if names[i] = name.Value; utils.IsValidIdentifier(name.Value) {
			spelled += "." + name.Value
		} else {
			spelled += fmt.Sprintf("[%q]", name.Value)
		}
	}
	slot := c.frames.selector.Add(names...)
	if !slices.ContainsFunc(c.frames.used, func(u *usedField) bool { return u.slot == slot }) {
		c.frames.used = append(c.frames.used, &usedField{name: spelled, slot: slot})
	}
	return node{origin: fromData, eval: func(f *frame) (item.Value, error) { return f.fields.Values[slot], nil }}
}

func (c *compiler) meta(p path) (node, path) {
	read, from := metaKeys.object, fromData
	switch {
	case len(p) > 1 && p[0].Value == "headers":
		name := p[1].Value
		read, p = func(m *item.Meta) item.Value { return headerValue(m.Headers[name]) }, p[2:]
	case c.known(p, 0, "key of meta", metaKeys.names()):
		if p[0].Value == "subject" {
			from = fromSubject
		}
		read, p = metaKeys[p[0].Value], p[1:]
	}
	return node{origin: from, eval: func(f *frame) (item.Value, error) {
		if m := f.item.Meta(); m != nil {
			return read(m), nil
		}
		return item.Value{}, nil
	}}, p
}

func (c *compiler) envVar(name *ast.StringNode, guarded bool) node {
	c.env = append(c.env, EnvVar{Name: name.Value, Optional: guarded, Offset: c.base + c.offset(name.Location().From)})
	if c.x == nil {
		return unknown(fromEnv)
	}
	if text, ok := os.LookupEnv(name.Value); ok {
		return constant(item.Text(text), fromEnv)
	}
	if guarded {
		return constant(item.Value{}, fromEnv)
	}
	return c.fail(name, `the environment variable %s is not set (set it, or write env.%[1]s ?? "a default")`, name.Value)
}

// unknown stands for a value that only a run has, in an expression that is only being checked.
func unknown(o origin) node {
	n := constant(item.Value{}, o)
	n.constant = false
	return n
}

// keys reads the fields of a variable from the Go value that it stands for.
type keys[T any] map[string]func(T) item.Value

func (k keys[T]) names() []string { return slices.Sorted(maps.Keys(k)) }

func (k keys[T]) object(from T) item.Value {
	return objectOf(k, func(read func(T) item.Value) item.Value { return read(from) })
}

func objectOf[M ~map[string]T, T any](m M, convert func(T) item.Value) item.Value {
	shape := &item.Shape{Names: slices.Sorted(maps.Keys(m))}
	values := make([]item.Value, len(m))
	for i, name := range shape.Names {
		values[i] = convert(m[name])
	}
	return item.Object(shape, values)
}

var metaKeys = keys[*item.Meta]{
	"subject":  func(m *item.Meta) item.Value { return valueIf(m.Subject != "", item.Text(m.Subject)) },
	"headers":  func(m *item.Meta) item.Value { return objectOf(m.Headers, headerValue) },
	"sequence": func(m *item.Meta) item.Value { return valueIf(m.Sequence != 0, item.Int(int64(m.Sequence))) },
	"time":     func(m *item.Meta) item.Value { return valueIf(!m.Time.IsZero(), item.Time(m.Time.UTC())) },
	"file":     func(m *item.Meta) item.Value { return valueIf(m.File != "", item.Text(m.File)) },
	"line":     func(m *item.Meta) item.Value { return valueIf(m.Line != 0, item.Int(m.Line)) },
}

func headerValue(values []string) item.Value {
	return valueIf(len(values) > 0, item.Text(strings.Join(values, ", ")))
}

func valueIf(present bool, v item.Value) item.Value {
	if present {
		return v
	}
	return item.Value{}
}
