package job

import (
	"context"
	"errors"

	"github.com/batchd/batchd/step"
)

// Run starts a job and waits for that attempt to end. Cancelling ctx stops the run after its chunk in hand.
func (r *Runner) Run(ctx context.Context, name string, req Request) (Run, error) {
	started, err := r.Start(ctx, name, req)
	if err != nil {
		return started, err
	}
	run, err := r.Wait(ctx, name, started.ID)
	if err != nil && ctx.Err() != nil {
		return r.Stop(context.WithoutCancel(ctx), name, started.ID)
	}
	return run, err
}

// Wait returns a run once it is no longer going, or once the runner has closed.
func (r *Runner) Wait(ctx context.Context, name, id string) (Run, error) {
	for {
		changed := r.changes()
		l, err := load[ledger](ctx, r.store, ledgerKey(name))
		if t := l.value.ticket(id); err == nil && (t == nil || !t.Status.Going() || r.life.Err() != nil) {
			var run Run
			if run, err = r.Status(ctx, name, id); err == nil {
				return run, nil
			}
		}
		if err != nil && (step.ClassOf(err) != step.ClassOutage || r.life.Err() != nil) {
			return Run{}, err
		}
		if err := r.brokenError(id); err != nil {
			return Run{}, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Run{}, context.Cause(ctx)
		}
	}
}

// Stop stops a run after its chunk in hand, and waits for that. The run then waits for a start, whatever
// its triggers. An empty id means the current run, as in [Runner.Status].
func (r *Runner) Stop(ctx context.Context, name, id string) (Run, error) {
	run, err := r.Status(ctx, name, id)
	if err != nil {
		return Run{}, err
	}
	return r.order(ctx, name, run, func(_ *ledger, t *ticket) error {
		if t.Status.Going() && t.Order == "" {
			t.Order = Stopped
		}
		return nil
	})
}

// Abandon gives up a run that is not running, so that it is never resumed. What it wrote stays.
func (r *Runner) Abandon(ctx context.Context, name, id string) (Run, error) {
	run, err := r.Status(ctx, name, id)
	if err == nil {
		err = r.awaitEndings(ctx, name, func(t *ticket) bool { return t.ID == run.ID })
	}
	if err != nil {
		return Run{}, err
	}
	return r.order(ctx, name, run, func(l *ledger, t *ticket) error {
		switch {
		case t.Status == Completed:
			return refuse(ErrConflict, "run %s of %s has completed, so there is nothing to abandon", t.ID, name)
		case r.owned(ctx, t.Status, t.Owner):
			return refuse(ErrConflict, "run %s of %s is running: stop it first", t.ID, name)
		case t.Status == Abandoned:
			return nil
		}
		if t.Status, t.Order = Queued, Abandoned; l.ticket(t.ID) == nil {
			l.Tickets = append(l.Tickets, t)
		}
		return nil
	})
}

// order changes a run's ticket, and waits until whoever owns the run has acted on that.
func (r *Runner) order(ctx context.Context, name string, run Run, change func(*ledger, *ticket) error) (Run, error) {
	_, err := r.schedule(ctx, name, func(l *ledger) error {
		t, err := r.ticketOf(ctx, l, name, run.ID)
		if err != nil {
			return err
		}
		return change(l, t)
	})
	if err != nil {
		return run, err
	}
	return r.Wait(ctx, name, run.ID)
}

// ticketOf returns a run's ticket, or for a run that has none, one that is not in the ledger.
func (r *Runner) ticketOf(ctx context.Context, l *ledger, name, id string) (*ticket, error) {
	if t := l.ticket(id); t != nil {
		return t, nil
	}
	run, err := r.loadRun(ctx, name, id)
	if run.Status.Going() {
		run.Status = Stopped // Its end was never stored.
	}
	return ticketFor(run), err
}

// Prepare calls a job's Setup, and has its streams hold on to messages from now on. A service does that
// for each job as it starts, ahead of any run.
func (r *Runner) Prepare(ctx context.Context, name string) error {
	j, err := r.Job(name)
	if err != nil {
		return err
	}
	return newConcealer(j.Secrets).error(step.Guard(func() error {
		if err := j.setUp(ctx); err != nil {
			return err
		}
		var errs []error
		for _, c := range r.cursors(j, r.outline(j, nil)) {
			errs = append(errs, c.source.Prepare(ctx, c.x))
		}
		return errors.Join(errs...)
	}))
}
