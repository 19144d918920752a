package postgres

import (
	"context"
	"fmt"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

// A signature is what the server makes of a statement.
type signature struct {
	params  []*dataType
	columns []resultColumn
}

// describe has the server parse one statement, which must have a parameter for each of the args.
func (c conn) describe(ctx context.Context, sql string, args int) (signature, error) {
	description, err := c.Prepare(ctx, "", sql, nil)
	if err != nil {
		return signature{}, classify(err)
	}
	if count := len(description.ParamOIDs); count != args {
		return signature{}, fmt.Errorf("the statement has %d parameters and args has %d: write them as $1, $2 and so on, with no quotes", count, args)
	}
	refs := make([]typeRef, args)
	for i, oid := range description.ParamOIDs {
		refs[i] = typeRef{oid, -1}
	}
	var s signature
	if s.params, err = c.lookUpTypes(ctx, refs); err != nil {
		return s, err
	}
	s.columns, err = c.resultColumns(ctx, description.Fields)
	return s, err
}

// bind returns the text of each parameter, which is nil for null.
func (s signature) bind(value func(arg int) (item.Value, error), untyped bool) ([][]byte, error) {
	cells := make([][]byte, len(s.params))
	for i, t := range s.params {
		v, err := value(i)
		if err == nil && !t.isNull(v, untyped) {
			cells[i], err = t.appendCell([]byte{}, v, untyped)
			err = step.Bad(err)
		}
		if err != nil {
			return nil, fmt.Errorf("args: $%d: %w", i+1, err)
		}
	}
	return cells, nil
}

// bindOnce binds arguments that use no item.
func (s signature) bindOnce(x *step.Execution, args []eval.Expr) ([][]byte, error) {
	return s.bind(func(i int) (item.Value, error) { return args[i].Value(x) }, false)
}

// noteUnseen names, at the end of a step, the fields that a setting uses and that were always absent.
func noteUnseen(x *step.Execution, cp *step.Checkpoint, setting string, programs ...*eval.Program) {
	if !cp.Done {
		return
	}
	for _, program := range programs {
		for _, field := range program.Unseen() {
			x.Notef("%s uses %s, which no item had", setting, field)
		}
	}
}
