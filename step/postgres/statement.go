package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

// A statementWriter runs the job's own statement for each item, a whole chunk in one round trip.
type statementWriter struct {
	*ledger
	signature
	x    *step.Execution
	sql  string
	args []*eval.Program
}

func newStatementWriter(ctx context.Context, l *ledger, x *step.Execution, w Writer) (_ *statementWriter, err error) {
	s := &statementWriter{ledger: l, x: x, sql: w.SQL, args: make([]*eval.Program, len(w.Args))}
	for i, arg := range w.Args {
		if s.args[i], err = arg.Compile(x); err != nil {
			return nil, fmt.Errorf("args: $%d: %w", i+1, err)
		}
	}
	s.signature, err = l.describe(ctx, w.SQL, len(w.Args))
	return s, err
}

func (s *statementWriter) Encode(items []item.Item, _ []uint64) (step.Write, error) {
	calls := make([][][]byte, len(items))
	for i, it := range items {
		shape, _, isRow := it.Row()
		var err error
		calls[i], err = s.bind(func(arg int) (item.Value, error) { return s.args[arg].Eval(it) }, isRow && shape.Untyped)
		if err != nil {
			return nil, blame(i, err)
		}
	}
	return func(ctx context.Context, from, to int) error {
		return s.stage(ctx, func(around bracket) error { return s.send(ctx, calls, from, to, around) })
	}, nil
}

func (s *statementWriter) send(ctx context.Context, calls [][][]byte, from, to int, around bracket) error {
	batch := &pgconn.Batch{}
	queue(batch, around.before)
	// A named statement would outlive the transaction; the unnamed one lasts until the next is parsed.
	batch.ExecParams(s.sql, calls[from], nil, nil, nil)
	for _, args := range calls[from+1 : to] {
		batch.ExecPrepared("", args, nil, nil)
	}
	queue(batch, around.after)

	results := s.ExecBatch(ctx, batch)
	failed := from - len(around.before)
	for results.NextResult() {
		if _, err := results.ResultReader().Close(); err == nil {
			failed++
		}
	}
	err := classify(results.Close())
	if from <= failed && failed < to {
		return blame(failed, err)
	}
	return err
}

func (s *statementWriter) Commit(ctx context.Context, cp *step.Checkpoint) error {
	noteUnseen(s.x, cp, "args", s.args...)
	return s.commit(ctx, cp)
}
