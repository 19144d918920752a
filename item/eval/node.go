package eval

import (
	"errors"
	"fmt"
	"strings"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// An origin is the set of places that a value's content may come from. It is empty for a literal.
type origin uint8

const (
	fromRun       origin = 1 << iota // Not written in the job, yet trusted: run.id, now().
	fromEnv                          // Trusted, and never shown.
	fromData                         // An item, a control message, or what was made from them.
	fromPathParam                    // Data that may hold a path.
	fromSubject                      // Data that may hold a subject.
	fromTime                         // A time from data, in a layout that the job's author wrote.

	untrusted = fromData | fromPathParam | fromSubject | fromTime
)

type evaluator func(*frame) (item.Value, error)

// A node is a compiled part of an expression.
type node struct {
	eval   evaluator
	origin origin
	// constant says that eval needs no frame and always returns fixed.
	constant bool
	fixed    item.Value
}

func constant(v item.Value, o origin) node {
	return node{eval: func(*frame) (item.Value, error) { return v, nil }, origin: o, constant: true, fixed: v}
}

func (n *node) test(f *frame) (bool, error) {
	v, err := n.eval(f)
	if err != nil {
		return false, err
	}
	return truth(v)
}

func truth(v item.Value) (bool, error) {
	if v.Kind() > item.KindBool {
		return false, refuse("expected true or false, not %s", v)
	}
	return v.Bool(), nil
}

// An expression is a whole compiled expression. Its errors say which one failed.
type expression struct {
	node
	label   string
	perItem bool
	usesEnv bool
	varies  bool // It uses item, meta or now().
}

func (e *expression) value(f *frame) (item.Value, error) {
	v, err := e.eval(f)
	if err != nil {
		return item.Value{}, e.blame(err)
	}
	return v, nil
}

func (e *expression) test(f *frame) (bool, error) {
	ok, err := e.node.test(f)
	if err != nil {
		return false, e.blame(err)
	}
	return ok, nil
}

func (e *expression) blame(err error) error {
	_, ofJob := errors.AsType[jobFault](err)
	err = fmt.Errorf("%s: %s", e.label, explain(err, e.usesEnv))
	if e.perItem && !ofJob {
		return step.Bad(err)
	}
	return err
}

// A jobFault is a failure in which the item had no part, so that skipping items would not help.
type jobFault struct{ error }

func (f jobFault) Unwrap() error { return f.error }

// A refusal is an error about values. They are kept apart from its text, so that they can be left out
// where they may be secret.
type refusal struct {
	format string
	values []item.Value
}

// refuse returns an error whose format has a %s for each value.
func refuse(format string, values ...item.Value) error { return &refusal{format, values} }

func (r *refusal) Error() string { return explain(r, false) }

func explain(err error, secret bool) string {
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		return err.Error()
	}
	described := make([]any, len(r.values))
	for i, v := range r.values {
		described[i] = describe(v, secret)
	}
	return fmt.Sprintf(r.format, described...)
}

func describe(v item.Value, secret bool) string {
	kind := typeName(v)
	switch {
	case v.Kind() == item.KindNull:
		return kind
	case v.Kind() == item.KindObject:
		return "an object"
	case v.Kind() == item.KindList:
		return "a list"
	case secret:
		return "the " + kind + " (not shown)"
	case kind == "text" || kind == "bytes":
		return fmt.Sprintf("the %s %q", kind, shorten(v.String()))
	}
	return "the " + kind + " " + shorten(v.String())
}

func typeName(v item.Value) string {
	if _, ok := v.Duration(); ok {
		return "duration"
	}
	if v.IsDate() {
		return "date"
	}
	return v.Kind().String()
}

func shorten(s string) string {
	const most = 120
	if len(s) <= most {
		return s
	}
	return strings.ToValidUTF8(s[:most], "") + "…"
}

func isNull(v item.Value) bool { return v.Kind() == item.KindNull }
