package job

import (
	"cmp"
	"context"
	"time"

	"github.com/batchd/batchd/step"
)

// endingTimeout bounds the wait for an owner that is frozen, or whose hook is the one that waits.
const endingTimeout = 10 * time.Second

// awaitEndings waits until the runs that a request concerns have given back their tickets, if their ends can
// be seen already. A request that answers such an end would otherwise find the run going, and a start would
// join it and do nothing.
func (r *Runner) awaitEndings(ctx context.Context, name string, concerns func(*ticket) bool) error {
	timeout := time.After(endingTimeout)
	for {
		changed := r.changes()
		t, err := r.findEnding(ctx, name, concerns)
		if t == nil || err != nil || r.isClosing() {
			return err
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

// findEnding returns a ticket that is about to be given back, or nil. That of a process that died is, only
// if this one serves the job: otherwise the next start is what finishes the run.
func (r *Runner) findEnding(ctx context.Context, name string, concerns func(*ticket) bool) (*ticket, error) {
	l, err := load[ledger](ctx, r.store, ledgerKey(name))
	if err != nil {
		return nil, err
	}
	_, undefined := r.Job(name)
	serves := undefined == nil && r.isServing()
	for _, t := range l.value.Tickets {
		begun := t.Status == Running || t.Status == Queued && t.CutOff > 0
		if !begun || !concerns(t) {
			continue
		}
		if attended := serves || r.owned(ctx, t.Status, t.Owner); !attended || r.brokenError(t.ID) != nil {
			continue
		}
		if run, err := r.loadRun(ctx, name, t.ID); err != nil || t.spent(&run) {
			return t, err
		}
	}
	return nil, nil
}

// spent reports whether the run has ended under a ticket that has had an owner, so that all that is left to do
// is to give it back. An owner that died may have stored that end.
func (t *ticket) spent(run *runRecord) bool {
	ended := !run.Status.Going() && !run.Interrupted
	return run.Status.Finished() || ended && run.Claim >= cmp.Or(t.CutOff, t.Claim)
}
