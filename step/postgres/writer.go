package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

// A Writer writes items to a table, or gives each to a statement. A chunk and its checkpoint commit
// together, so each item is written exactly once.
type Writer struct {
	URL      string      `yaml:"url" as:"url" required:"true" doc:"The database, as postgres://user:password@host:5432/database."`
	Table    string      `yaml:"table" as:"sql" doc:"The table, as name or schema.name. Fields go to the columns of the same name, whatever the letter case or spaces for _."`
	Mode     string      `yaml:"mode" enum:"insert,upsert,insert_new" default:"insert" doc:"What happens to an item whose key is in the table: with insert it is a bad item, upsert updates the row, and insert_new leaves the row as it is."`
	Key      []string    `yaml:"key" default:"the primary key" doc:"The columns that identify a row in upsert and insert_new. They need a unique index."`
	Version  string      `yaml:"version" doc:"A column by which an older item never replaces or deletes a newer row, in upsert."`
	DeleteIf eval.Expr   `yaml:"delete_if" doc:"When true, the row with the item's key is deleted. It needs upsert or insert_new."`
	SQL      string      `yaml:"sql" as:"sql" doc:"A statement to run for each item, in place of table."`
	Args     []eval.Expr `yaml:"args" doc:"The values of $1, $2 and so on in sql."`
}

// Validate checks the settings against each other.
func (w Writer) Validate() error {
	keyed := w.Mode == modeUpsert || w.Mode == modeInsertNew
	switch {
	case (w.Table == "") == (w.SQL == ""):
		return errors.New("give either table or sql")
	case !slices.Contains([]string{"", modeInsert, modeUpsert, modeInsertNew}, w.Mode):
		return fmt.Errorf("mode %q is not insert, upsert or insert_new", w.Mode)
	case w.SQL != "" && (keyed || len(w.Key) > 0 || w.Version != "" || w.DeleteIf != ""):
		return errors.New("mode, key, version and delete_if go with table: with sql, the statement says what happens")
	case w.Table != "" && len(w.Args) > 0:
		return errors.New("args go with sql: with table, use map to give columns their values")
	case w.Version != "" && w.Mode != modeUpsert:
		return errors.New("version needs mode: upsert")
	case !keyed && (len(w.Key) > 0 || w.DeleteIf != ""):
		return errors.New("key and delete_if need mode: upsert or insert_new")
	}
	return nil
}

// Open implements [step.Sink].
func (w Writer) Open(ctx context.Context, x *step.Execution, saved step.Checkpoint) (step.Writer[item.Item], step.Checkpoint, error) {
	if err := w.Validate(); err != nil {
		return nil, saved, err
	}
	writer, err := open(ctx, w.URL, func(c conn) (step.Writer[item.Item], error) {
		if w.SQL == "" {
			return newTableWriter(ctx, c, x, w, &saved)
		}
		l, err := claim(ctx, c, x, &saved, nil)
		if err != nil {
			return nil, err
		}
		return newStatementWriter(ctx, l, x, w)
	})
	return writer, saved, err
}

type tableWriter struct {
	*ledger
	*rules
	encoder *encoder
	// After COPY has met a stored key, the next copyWait writes do not try it; each miss doubles that.
	copyWait, copyBackoff int
}

const mostCopyBackoff = 64

func newTableWriter(ctx context.Context, c conn, x *step.Execution, w Writer, saved *step.Checkpoint) (*tableWriter, error) {
	t, err := c.lookUpTable(ctx, w.Table)
	if err != nil {
		return nil, err
	}
	l, err := claim(ctx, c, x, saved, t)
	if err != nil {
		return nil, err
	}
	r, err := newRules(ctx, c, t, w)
	if err != nil {
		return nil, err
	}
	if t.isVolatile {
		x.Notef("table %s is unlogged or foreign, so a crash of PostgreSQL can part its rows from the checkpoint", t.name)
	}
	if x.Replaying && w.Mode == modeUpsert && w.Version == "" {
		x.Notef("the writer has no version, so replayed items update their rows even where later items have done so since")
	}
	e := &encoder{rules: r, matcher: newMatcher(x, r.table, string(w.DeleteIf))}
	if w.DeleteIf != "" {
		if e.deleteIf, err = w.DeleteIf.Compile(x); err != nil {
			return nil, fmt.Errorf("delete_if: %w", err)
		}
	}
	return &tableWriter{ledger: l, rules: r, encoder: e}, nil
}

func (w *tableWriter) Encode(items []item.Item, _ []uint64) (step.Write, error) {
	rows := w.encoder.encode(items)
	return func(ctx context.Context, from, to int) error { return w.write(ctx, rows, from, to) }, nil
}

// write blames nothing on an item or the job until it knows that the table is still as it was looked up.
func (w *tableWriter) write(ctx context.Context, rows *chunk, from, to int) error {
	screening := &w.encoder.screening
	if screening.Load() && !rows.screened && rows.grid != nil && rows.copyData != nil && !w.inTransaction() {
		rows.screened = true
		screening.Store(w.screen(ctx, rows))
	}
	err := rows.firstRefusal(from, to)
	if err == nil {
		if err = w.send(ctx, rows, from, to); codeOf(err) == codeCheckViolation {
			screening.Store(true)
		}
	}
	if err == nil || rows.verified || step.ClassOf(err) == step.ClassOutage || ctx.Err() != nil {
		return err
	}
	rows.verified = true
	if _, changed := w.run(ctx, w.rules.table.unchanged); changed != nil {
		return changed
	}
	return err
}

func (w *tableWriter) send(ctx context.Context, rows *chunk, from, to int) error {
	// COPY is several times cheaper than any other statement, and right for every mode while keys are new.
	if w.copyWait--; rows.copyData != nil && w.copyWait < 0 {
		err := w.stage(ctx, func(around bracket) error { return rows.copyData.send(ctx, w.conn, w.rules.table, from, to, around) })
		if w.mode == modeInsert || !isBad(err) {
			w.copyBackoff = 0
			return err
		}
		if codeOf(err) == codeUniqueViolation || codeOf(err) == codeNotNullViolation {
			w.copyBackoff = min(2*w.copyBackoff+1, mostCopyBackoff)
			w.copyWait = w.copyBackoff
		}
	}
	return w.stage(ctx, func(around bracket) error { return w.merge(ctx, w.conn, rows, from, to, around) })
}

// Commit checks the table last, when the transaction's own lock keeps it from changing.
func (w *tableWriter) Commit(ctx context.Context, cp *step.Checkpoint) error {
	if e := w.encoder; e.deleteIf != nil {
		noteUnseen(e.matcher.x, cp, "delete_if", e.deleteIf)
	}
	return w.commit(ctx, cp, w.rules.table.unchanged)
}
