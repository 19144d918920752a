package postgres

import "context"

// A bracket is the statements that go before and after a piece of work, in the same round trip.
type bracket struct{ before, after []string }

// stage does work all or nothing, inside the transaction that the next commit ends.
func (l *ledger) stage(ctx context.Context, work func(bracket) error) error {
	// Deferred constraints are checked now, since the commit could not say which item broke one.
	around := bracket{l.begin(), []string{"set constraints all immediate"}}
	undo := []string{"rollback"}
	// A savepoint uses up a transaction ID, so the first piece, most often the only one, has none.
	if l.inTransaction() {
		around.before = []string{"savepoint piece", "set constraints all deferred"}
		around.after = append(around.after, "release piece")
		undo = []string{"rollback to piece", "release piece"}
	}
	err := work(around)
	if err == nil || l.IsClosed() {
		return err
	}
	if _, undoErr := l.run(ctx, undo...); undoErr != nil {
		return blameNoItem(undoErr)
	}
	return err
}
