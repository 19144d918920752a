package job

import (
	"context"
	"time"

	"github.com/batchd/batchd/step"
)

// endingTimeout bounds the wait for an owner that is frozen, or whose hook is the one that waits.
const endingTimeout = 10 * time.Second

// awaitEndings waits until the runs of a job whose end can be seen have left the ledger, which takes two
// more writes. A request that answers such an end would otherwise find the run going, and a start would
// join it and do nothing.
func (r *Runner) awaitEndings(ctx context.Context, name string) error {
	l, err := load[ledger](ctx, r.store, ledgerKey(name))
	if err != nil {
		return err
	}
	timeout := time.After(endingTimeout)
	for _, t := range l.value.Tickets {
		for t.Status == Running {
			changed := r.changes()
			if ending, err := r.isEnding(ctx, name, t.ID); err != nil {
				return err
			} else if !ending {
				break
			}
			select {
			case <-changed:
			case <-timeout:
				return step.Outage(refuse(ErrBusy, "run %s of %s is still ending: try again", t.ID, name))
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	return nil
}

// isEnding reports whether a run has stored its end, and its ticket is about to be given back. That of a
// process that died is, only if this one serves: otherwise the next start is what finishes the run.
func (r *Runner) isEnding(ctx context.Context, name, id string) (bool, error) {
	l, err := load[ledger](ctx, r.store, ledgerKey(name))
	t := l.value.ticket(id)
	if t == nil || !t.Status.Going() || r.brokenError(id) != nil {
		return false, err
	}
	run, err := r.loadRun(ctx, name, id)
	if r.owned(ctx, t.Status, t.Owner) {
		return run.Status.Finished() || run.Claim == t.Claim && run.ended(), err
	}
	return run.Status.Finished() && r.isServing(), err
}
