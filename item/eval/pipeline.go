package eval

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// A Stage is one processor of a pipeline.
type Stage struct {
	add func(*pass, *compiler) error
}

// An Assignment names the value of an expression.
type Assignment struct {
	Name string
	Expr Expr
}

// Filter drops the items for which the condition is false or null.
func Filter(condition Expr) Stage {
	return checkStage("filter", condition, func(*expression) error { return step.ErrFilter })
}

// Require makes bad items of those for which the condition is false or null.
func Require(condition Expr) Stage {
	return checkStage("require", condition, func(e *expression) error { return e.blame(errors.New("not met")) })
}

func checkStage(key string, condition Expr, otherwise func(*expression) error) Stage {
	return Stage{func(p *pass, c *compiler) error {
		e, err := c.labelled(key, condition)
		if err == nil {
			p.checks = append(p.checks, check{e, otherwise(e)})
		}
		return err
	}}
}

// Map replaces each item with a row of the given fields.
func Map(fields ...Assignment) Stage {
	return Stage{func(p *pass, c *compiler) error {
		names, exprs, err := c.assignments("map", fields)
		typed, untyped := &item.Shape{Names: names, Declared: true}, &item.Shape{Names: names, Declared: true, Untyped: true}
		p.change = func(f *frame) (item.Item, error) {
			values := make([]item.Value, len(exprs))
			for i, e := range exprs {
				v, err := e.eval(f)
				if err != nil {
					return item.Item{}, e.blame(err)
				}
				values[i] = v
			}
			if isUntyped(f.item) {
				return item.Row(untyped, values, f.item.Meta()), nil
			}
			return item.Row(typed, values, f.item.Meta()), nil
		}
		return err
	}}
}

// MapTo replaces each item with the value of an expression.
func MapTo(value Expr) Stage {
	return Stage{func(p *pass, c *compiler) error {
		e, err := c.labelled("map", value)
		shapes := &layouts{}
		p.change = func(f *frame) (item.Item, error) {
			v, err := e.value(f)
			out := item.New(v, f.item.Meta())
			if shape, values, ok := out.Row(); ok {
				from := item.Shape{Names: shape.Names, Declared: shape.Declared, Untyped: shape.Untyped || isUntyped(f.item)}
				out = item.Row(shapes.of(f, from).shape, values, f.item.Meta())
			}
			return out, err
		}
		return err
	}}
}

// Set adds or replaces fields, and keeps the others in their order. Each expression sees the item as
// it was before the stage.
func Set(fields ...Assignment) Stage {
	return Stage{func(p *pass, c *compiler) error {
		names, exprs, err := c.assignments("set", fields)
		shapes := &layouts{added: names}
		p.change = func(f *frame) (item.Item, error) {
			from, values, err := f.fieldsOfItem()
			if err != nil {
				return item.Item{}, step.Bad(err)
			}
			l := shapes.of(f, from)
			extended := make([]item.Value, len(l.shape.Names))
			copy(extended, values)
			for i, e := range exprs {
				if extended[l.places[i]], err = e.value(f); err != nil {
					return item.Item{}, err
				}
			}
			return item.Row(l.shape, extended, f.item.Meta()), nil
		}
		return err
	}}
}

func isUntyped(it item.Item) bool {
	shape, _, ok := it.Row()
	return ok && shape.Untyped
}

func (c *compiler) labelled(key string, source Expr) (*expression, error) {
	e, err := c.compile(string(source), 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	e.label = key + ": " + e.label
	return e, nil
}

func (c *compiler) assignments(key string, fields []Assignment) (names []string, exprs []*expression, err error) {
	for _, field := range fields {
		if slices.Contains(names, field.Name) {
			return nil, nil, fmt.Errorf("%s: the field %q is given twice", key, field.Name)
		}
		e, err := c.labelled(key+" "+field.Name, field.Expr)
		if err != nil {
			return nil, nil, err
		}
		names, exprs = append(names, field.Name), append(exprs, e)
	}
	return names, exprs, nil
}

// A Pipeline is a compiled list of stages.
type Pipeline struct {
	passes []*pass
}

// A pass is the stages that see the same item, and so share one reading of its fields: any number of
// checks, then at most one change.
type pass struct {
	frames *frames
	checks []check
	change func(*frame) (item.Item, error)
}

type check struct {
	condition *expression
	otherwise error
}

// Compile prepares stages to run in order, as [Expr.Compile] does an expression.
func Compile(x *step.Execution, stages ...Stage) (*Pipeline, error) {
	var (
		pipeline Pipeline
		p        *pass
		c        *compiler
	)
	for _, stage := range stages {
		if p == nil || p.change != nil {
			c = newCompiler(x, true)
			p = &pass{frames: c.frames}
			pipeline.passes = append(pipeline.passes, p)
		}
		if err := stage.add(p, c); err != nil {
			return nil, err
		}
	}
	return &pipeline, nil
}

// Process is a processor for [step.Chunk]. It returns [step.ErrFilter] for an item that is dropped.
func (p *Pipeline) Process(_ context.Context, it item.Item) (_ item.Item, err error) {
	for _, pass := range p.passes {
		f := pass.frames.load(it)
		it, err = pass.run(f)
		pass.frames.release(f)
		if err != nil {
			return item.Item{}, err
		}
	}
	return it, nil
}

func (p *pass) run(f *frame) (item.Item, error) {
	for _, c := range p.checks {
		ok, err := c.condition.test(f)
		if err != nil {
			return item.Item{}, err
		}
		if !ok {
			return item.Item{}, c.otherwise
		}
	}
	if p.change == nil {
		return f.item, nil
	}
	return p.change(f)
}

// Unseen names the fields that the stages use but that no item so far has had, such as
// item.customer.id. A field that was there and null has been seen.
func (p *Pipeline) Unseen() []string {
	var names []string
	for _, pass := range p.passes {
		names = append(names, pass.frames.unseen()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
