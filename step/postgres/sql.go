package postgres

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

// SQL is a task that runs a query. Each round commits with the step's checkpoint, so it takes effect
// exactly once. Its results are [Affected] and [Row].
type SQL struct {
	URL    string        `yaml:"url" as:"url" required:"true" doc:"The database, as postgres://user:password@host:5432/database."`
	Query  string        `yaml:"query" as:"sql" required:"true" doc:"The statement, or several when there are no args. They run in one transaction."`
	Args   []eval.Expr   `yaml:"args" doc:"The values of $1, $2 and so on."`
	Repeat bool          `yaml:"repeat" doc:"Run the query again, in a transaction of its own each round, until it affects no row."`
	Pause  time.Duration `yaml:"pause" doc:"How long to wait between rounds, with no transaction open."`
}

// The results of [SQL].
const (
	// Affected counts the rows that were inserted, updated or deleted, over all rounds.
	Affected step.Key[int64] = "affected"
	// Row is the first row of the last statement that returned any, or null.
	Row step.Key[item.Value] = "row"
)

// Validate checks the settings against each other.
func (s SQL) Validate() error {
	switch {
	case strings.TrimSpace(s.Query) == "":
		return errors.New("query is empty")
	case s.Pause < 0:
		return errors.New("pause is negative")
	case s.Pause > 0 && !s.Repeat:
		return errors.New("pause is the time between rounds, and needs repeat: true")
	}
	return nil
}

// Open implements [step.Task].
func (s SQL) Open(ctx context.Context, x *step.Execution, saved step.Checkpoint) (step.Transaction, step.Checkpoint, error) {
	if err := s.Validate(); err != nil {
		return nil, saved, err
	}
	task, err := open(ctx, s.URL, func(c conn) (step.Transaction, error) {
		l, err := claim(ctx, c, x, &saved, nil)
		return &rounds{ledger: l, settings: s, x: x}, err
	})
	return task, saved, err
}

type rounds struct {
	*ledger
	settings SQL
	x        *step.Execution
	// args are bound in the first round, so that all have the same.
	args  [][]byte
	count int
}

// An outcome is what one round did.
type outcome struct {
	affected int64
	// changes says that the query has a statement of a kind that affects rows.
	changes bool
	fields  []pgconn.FieldDescription
	row     [][]byte
}

func (r *rounds) Call(ctx context.Context) (step.Repeat, error) {
	if r.count++; r.count > 1 && r.settings.Pause > 0 {
		select {
		case <-ctx.Done():
			return step.Finished, ctx.Err()
		case <-time.After(r.settings.Pause):
		}
	}
	done, err := r.execute(ctx)
	if err == nil {
		err = r.report(ctx, done)
	}
	if err == nil && r.settings.Repeat && !done.changes {
		err = errors.New("repeat ends when no row is affected, so the query must end in an INSERT, UPDATE, DELETE or MERGE")
	}
	return step.Repeat(r.settings.Repeat && done.affected > 0), blameNoItem(err)
}

func (r *rounds) execute(ctx context.Context) (done outcome, err error) {
	if err := r.bindArgs(ctx); err != nil {
		return done, err
	}
	// A cursor WITH HOLD is run by COMMIT, so this one fails a commit of the query's own.
	const guard = "batchd_commit_guard"
	if _, err := r.run(ctx, r.begin(exactOutput, "declare "+guard+" cursor with hold for select "+signalCommitInQuery.raise())...); err != nil {
		return done, err
	}
	var results *pgconn.MultiResultReader
	if len(r.args) == 0 {
		results = r.Exec(ctx, r.settings.Query)
	} else {
		batch := &pgconn.Batch{}
		batch.ExecParams(r.settings.Query, r.args, nil, nil, nil)
		results = r.ExecBatch(ctx, batch)
	}
	for results.NextResult() {
		done.add(results.ResultReader())
	}
	if err := results.Close(); err != nil {
		return done, classify(err)
	}
	if _, err = r.run(ctx, "close "+guard); codeOf(err) == "34000" { // No such cursor.
		err = errEndsTransaction
	}
	return done, err
}

func (r *rounds) bindArgs(ctx context.Context) error {
	if len(r.args) == len(r.settings.Args) {
		return nil
	}
	s, err := r.describe(ctx, r.settings.Query, len(r.settings.Args))
	if err == nil {
		r.args, err = s.bindOnce(r.x, r.settings.Args)
	}
	return err
}

// add takes in the result of one statement. Its error is also that of the whole query.
func (o *outcome) add(result *pgconn.ResultReader) {
	returnsRows := len(result.FieldDescriptions()) > 0
	if result.NextRow() {
		o.fields, o.row = slices.Clone(result.FieldDescriptions()), cloneCells(nil, result.Values())
	}
	tag, _ := result.Close()
	// CREATE TABLE AS reports itself as a SELECT.
	if tag.Insert() || tag.Update() || tag.Delete() || strings.HasPrefix(tag.String(), "MERGE") || tag.Select() && !returnsRows {
		o.affected, o.changes = o.affected+tag.RowsAffected(), true
	}
}

// cloneCells copies cells out of the driver's buffer, reusing those of dst.
func cloneCells(dst, cells [][]byte) [][]byte {
	dst = slices.Grow(dst[:0], len(cells))[:len(cells)]
	for i, cell := range cells {
		if dst[i] = append(dst[i][:0], cell...); len(cell) == 0 {
			dst[i] = cell[:0:0] // Null and empty stay apart.
		}
	}
	return dst
}

func (r *rounds) report(ctx context.Context, done outcome) error {
	before, _ := Affected.Get(r.x.Result)
	if err := Affected.Set(r.x.Result, before+done.affected); err != nil {
		return err
	}
	row, _ := Row.Get(r.x.Result)
	if done.row != nil {
		columns, err := r.resultColumns(ctx, done.fields)
		if err != nil {
			return err
		}
		shape, err := shapeOf(columns)
		if err != nil {
			return err
		}
		values := make([]item.Value, len(columns))
		if _, err := parseRow(values, columns, done.row); err != nil {
			return err
		}
		row = item.Object(shape, values)
	}
	return Row.Set(r.x.Result, row)
}

func (r *rounds) Commit(ctx context.Context, cp *step.Checkpoint) error { return r.commit(ctx, cp) }
