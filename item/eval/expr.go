// Package eval evaluates the expressions and templates of YAML jobs over items.
//
// The syntax is that of expr (https://expr-lang.org), whose parser it uses. Each tree is compiled to
// closures over [item.Value], so that arithmetic is decimal, copied values keep their digits, and the
// fields that an expression names are read in one pass. docs/expressions.md describes the language.
//
// Programs, renderers and pipelines are safe for concurrent use. An error that an item causes is
// marked with [step.Bad].
package eval

import (
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// An Expr is the source of an expression.
type Expr string

// Names says what an expression may refer to, besides context, run and env.
type Names struct {
	// Item says that there is an item, and its meta.
	Item bool
	// Partition says that the step is partitioned, and LiteralPartition that the job's author wrote
	// the values.
	Partition, LiteralPartition bool
	Params, Steps               []string
}

// An Error is a mistake in the source of an expression or a template.
type Error struct {
	// Offset counts the bytes of the source before the mistake.
	Offset  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// An EnvVar is one use of an environment variable.
type EnvVar struct {
	Name string
	// Optional says that ?? supplies a value when the variable is not set.
	Optional bool
	// Offset counts the bytes of the source before the name.
	Offset int
}

// Check returns an [*Error] for the first mistake that can be found without a run. It does not read
// the environment.
func (e Expr) Check(names Names) error {
	_, err := newChecker(names).compile(string(e), 0)
	return err
}

// Env lists the environment variables that a valid expression uses.
func (e Expr) Env() []EnvVar {
	c := newLister()
	_, _ = c.compile(string(e), 0) // Check reports the mistakes.
	return c.env
}

// Compile prepares the expression for items. All but item, meta and now() keep their present values.
func (e Expr) Compile(x *step.Execution) (*Program, error) { return e.program(newCompiler(x, true)) }

// Value evaluates an expression that uses no item.
func (e Expr) Value(x *step.Execution) (item.Value, error) {
	p, err := e.program(newCompiler(x, false))
	if err != nil {
		return item.Value{}, err
	}
	return p.Eval(item.Item{})
}

// Test evaluates a condition that uses no item, as [Program.Test] does.
func (e Expr) Test(x *step.Execution) (bool, error) {
	p, err := e.program(newCompiler(x, false))
	if err != nil {
		return false, err
	}
	return p.Test(item.Item{})
}

func (e Expr) program(c *compiler) (*Program, error) {
	root, err := c.compile(string(e), 0)
	if err != nil {
		return nil, err
	}
	return &Program{root: root, frames: c.frames}, nil
}

// A Program is a compiled expression.
type Program struct {
	root   *expression
	frames *frames
}

// Eval returns the value of the expression for an item.
func (p *Program) Eval(it item.Item) (item.Value, error) {
	f := p.frames.load(it)
	v, err := p.root.value(f)
	p.frames.release(f)
	return v, err
}

// Test evaluates a condition. Null is false, and any other value that is not a boolean is an error.
func (p *Program) Test(it item.Item) (bool, error) {
	f := p.frames.load(it)
	ok, err := p.root.test(f)
	p.frames.release(f)
	return ok, err
}

// Unseen names the fields that the expression uses but that no item has had, as [Pipeline.Unseen] does.
func (p *Program) Unseen() []string { return p.frames.unseen() }
