package postgres

import (
	"context"
	"fmt"

	"github.com/batchd/batchd/step"
)

// mostSavepoints keeps a transaction within the 64 subtransactions that PostgreSQL caches. Past that, every
// other session's reads slow down until it ends.
const mostSavepoints = 60

// A bracket is the statements that go before and after a piece of work, in the same round trip.
type bracket struct{ before, after []string }

// stage does work all or nothing, inside the transaction that the next commit ends.
func (l *ledger) stage(ctx context.Context, work func(bracket) error) error {
	// Deferred constraints are checked after the work, since the commit could not say which item broke one.
	const deferChecks, check = "set constraints all deferred", "set constraints all immediate"
	const save, restore, release = "savepoint piece", "rollback to piece", "release piece"

	switch {
	case !l.inTransaction(): // The first piece, most often the only one, needs no savepoint.
		l.savepoints = 0
		return l.undoFailure(ctx, work(bracket{l.begin(), []string{check}}), "rollback")
	case l.savepoints < mostSavepoints:
		err := work(bracket{[]string{save, deferChecks}, []string{check, release}})
		l.savepoints += btoi(err == nil)
		return l.undoFailure(ctx, err, restore, release)
	}
	// A subtransaction that is undone leaves the cache. So the work is rehearsed in one, and then done in none.
	if err := work(bracket{[]string{save, deferChecks}, []string{check, restore, release}}); err != nil {
		return l.undoFailure(ctx, err, restore, release)
	}
	err := work(bracket{[]string{deferChecks}, []string{check}})
	if err != nil && step.ClassOf(err) != step.ClassOutage {
		return step.Outage(fmt.Errorf("rows that PostgreSQL took a moment ago are now refused: %w", err))
	}
	return err
}

// undoFailure returns the error of some work, after running the statements that undo it if it failed.
func (l *ledger) undoFailure(ctx context.Context, err error, undo ...string) error {
	if err == nil || l.IsClosed() {
		return err
	}
	if _, undoErr := l.run(ctx, undo...); undoErr != nil {
		return blameNoItem(undoErr)
	}
	return err
}
