package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// An attempt is one try at a run, by the process that has claimed its ticket.
type attempt struct {
	worker
	ticket ticket

	// mu guards record, which parallel branches share, and its revision.
	mu       sync.Mutex
	revision kv.Revision
}

// attend takes a claimed run as far as it goes, and gives its ticket back.
func (r *Runner) attend(ctx context.Context, name string, t ticket) {
	j, undefined := r.Job(name)
	if j.Name = name; t.Kind == "" {
		t.Params = j.withNewDefaults(t.Params)
	}
	a := &attempt{worker: r.newWorker(j, new(t.record(name)), t.Skip), ticket: t}
	a.owns = func(ctx context.Context) error {
		l, err := load[ledger](ctx, r.store, ledgerKey(name))
		if now := l.value.ticket(t.ID); err == nil && (now == nil || now.Claim != t.Claim || now.Owner != r.id) {
			return errLost
		}
		return err
	}
	cause, err := a.try(withParents(ctx, t.Parents, name), undefined)
	if errors.Is(err, step.ErrFenced) {
		cause, err = errLost, nil
	}
	if err = errors.Join(err, a.release(errors.Is(cause, errInterrupted))); err != nil {
		r.breakDown(name, unitID{run: t.ID}, err)
	}
}

// try returns what ended the run, and any error in storing that.
func (a *attempt) try(ctx context.Context, undefined error) (cause, err error) {
	if err := a.persist(a.load); err != nil || a.record.Status.Finished() {
		return nil, err
	}
	run, t := a.record, a.ticket
	// An owner that died between storing the run's end and giving the ticket back left only that to do.
	ended := t.CutOff > 0 && t.spent(run)
	switch run.Claim, run.Interrupted = t.Claim, false; {
	case t.Order != "":
		return nil, a.obey(t.Order)
	case ended:
		return nil, nil
	}
	wasCutOff := run.Attempts > 0 && run.Status != Failed
	run.Params, run.By, run.Attempts = t.Params, t.By, run.Attempts+1
	run.Status, run.Outcome, run.Error, run.Ended = Running, "", "", time.Time{}
	if run.Started.IsZero() {
		run.Started = time.Now().UTC()
	}

	var outcome string
	switch cause = a.emit(step.Event{Kind: step.RunStarted}); {
	case cause != nil:
	case undefined != nil:
		cause = undefined
	case run.Kind == ReplayKind:
		cause = a.replay(ctx)
	case a.job.NoRestart && wasCutOff:
		cause = errors.New("the run was cut off, and its job may not restart: use --again for a new one")
	default:
		outcome, cause = a.flow(ctx)
	}
	return cause, a.finish(outcome, cause)
}

func (a *attempt) load(ctx context.Context) error {
	found, err := load[runRecord](ctx, a.store, runKey(a.job.Name, a.ticket.ID))
	switch {
	case err != nil:
		return err
	case found.value.Claim > a.ticket.Claim:
		return errLost
	case found.exists():
		*a.record, a.revision = found.value, found.revision
	}
	return a.catchUp(ctx, a.record)
}

// obey ends a run that an operator has stopped or abandoned while it had no owner.
func (a *attempt) obey(order Status) error {
	for _, s := range a.record.Steps {
		if s.Status == Running {
			s.Status = Stopped
		}
		if s.Replays != nil && s.Status != Completed {
			if err := a.settleReplay(s); err != nil {
				return err
			}
		}
	}
	a.record.Status, a.record.Outcome, a.record.Ended = order, string(order), time.Now().UTC()
	if err := a.save(); err != nil {
		return err
	}
	a.announce(step.Event{Kind: step.RunEnded, Status: string(order), Outcome: string(order)})
	return nil
}

// flow runs the job's steps, and its OnFailure steps if they fail.
func (a *attempt) flow(ctx context.Context) (outcome string, err error) {
	if err = a.checkStepNames(); err == nil {
		err = a.setUp(ctx)
	}
	if err == nil {
		outcome, err = a.walk(ctx, context.WithoutCancel(ctx), a.job.Steps)
	}
	if statusOf(err) != Failed || len(a.job.OnFailure) == 0 {
		return outcome, err
	}
	a.record.Error = a.secrets.message(err)
	a.markStale(a.job.OnFailure)
	switch _, also := a.walk(ctx, context.WithoutCancel(ctx), a.job.OnFailure); {
	case errors.Is(also, errInterrupted):
		err = also // As after a crash, the run resumes, so that a shutdown cannot swallow an alert.
	case statusOf(also) == Failed:
		err = fmt.Errorf("%w; and in on_failure, %w", err, also)
	}
	return "", err
}

// checkStepNames refuses to go on if a step that has done work has lost its name: under a new one it would
// do that work again.
func (a *attempt) checkStepNames() error {
	for _, s := range a.record.Steps {
		if _, defined := a.job.step(s.Name); !defined && s.mayHaveCommitted() {
			return fmt.Errorf("step %s has done work in this run and is no longer in the job: put its name back, "+
				"or give the run up with batchd abandon %s", s.Name, a.job.Name)
		}
	}
	return nil
}

// causeOr prefers the reason why ctx ended to an error that its end may have caused.
func causeOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// setUp prepares the job as a tasklet that is never recorded, so that it waits out outages like a step.
func (a *attempt) setUp(ctx context.Context) error {
	if a.job.Setup == nil && len(a.ticket.Cursors) == 0 {
		return nil
	}
	var retry step.Retry
	if a.ticket.Follows {
		retry.For = math.MaxInt64
	}
	prepare := step.Tasklet("", func(ctx context.Context, _ *step.Execution) (step.Repeat, error) {
		if err := a.job.setUp(ctx); err != nil {
			return step.Finished, err
		}
		// An earlier step may publish what a later one reads. Any fault here is that later step's to report.
		for _, c := range a.cursors(a.job, a.record) {
			if c.x.StepName != a.job.Steps[0].Name {
				_ = c.source.Prepare(ctx, c.x)
			}
		}
		return step.Finished, nil
	}, step.Options{Retry: retry})
	_, err := prepare.Run(ctx, a.execution(""), step.Start{Store: unrecorded{}, Patience: a.opts.Patience, Emit: func(e step.Event) {
		if e.Kind == step.Retrying {
			// No step has begun that could show the wait. If this fails, so does the next save.
			a.record.Error = "waiting to begin: " + a.secrets.message(e.Err)
			_ = a.save()
			a.announce(e)
		}
	}})
	a.record.Error = ""
	return err
}

type unrecorded struct{}

func (unrecorded) Load(context.Context) (step.Checkpoint, error)     { return step.Checkpoint{}, nil }
func (unrecorded) Save(context.Context, step.Checkpoint) error       { return nil }
func (unrecorded) SaveSkipped(context.Context, []step.Skipped) error { return nil }

func (a *attempt) finish(outcome string, cause error) error {
	run := a.record
	run.Status, run.Outcome, run.Error, run.Ended = statusOf(cause), outcome, "", time.Now().UTC()
	run.Interrupted = errors.Is(cause, errInterrupted)
	if outcome == "" || cause != nil {
		run.Outcome = string(run.Status)
	} else {
		run.OutcomeMask = a.secrets.maskOf(outcome)
	}
	ended := step.Event{Kind: step.RunEnded, Status: string(run.Status), Outcome: cmp.Or(run.OutcomeMask, run.Outcome)}
	if run.Status == Failed {
		run.Error, ended.Err = a.secrets.message(cause), cause
	}
	if err := a.save(); err != nil {
		return err
	}
	a.announce(ended)
	return nil
}

// save stores the record. Its caller holds mu, or is the only goroutine of the attempt.
func (a *attempt) save() error {
	key := runKey(a.job.Name, a.record.ID)
	return a.persist(func(ctx context.Context) error {
		for {
			revision, err := put(ctx, a.store, key, a.record, a.revision)
			if !errors.Is(err, kv.ErrConflict) {
				if err == nil {
					a.revision = revision
				}
				return err
			}
			// The other write may be an earlier owner's last, or one of this attempt's own whose answer was lost.
			found, err := load[runRecord](ctx, a.store, key)
			if err != nil {
				return err
			}
			if found.value.Claim > a.ticket.Claim {
				return errLost
			}
			a.revision = found.revision
		}
	})
}

// release gives the ticket back, which lets the next run have its turn.
func (a *attempt) release(interrupted bool) error {
	run := a.record
	status := run.Status
	if status.Going() {
		status = Failed // Its end could not be stored.
	}
	return a.persist(func(ctx context.Context) error {
		if !interrupted {
			if err := a.recordIdentity(ctx, status); err != nil {
				return err
			}
		}
		_, err := a.scheduleAfter(ctx, a.job.Name, unitID{run: run.ID}, func(l *ledger) error {
			t := l.ticket(run.ID)
			switch {
			case t == nil || t.Claim != a.ticket.Claim:
			case interrupted:
				t.Status, t.Owner, t.Skip = Queued, "", 0
			case status.Finished() || len(t.Cursors) == 0 || run.Attempts == 0:
				l.remove(run.ID)
			default:
				t.Status, t.Owner, t.Order, t.Skip = status, "", "", 0
			}
			return nil
		})
		return err
	})
}

// recordIdentity leaves word of the run for the next start with the same parameters.
func (a *attempt) recordIdentity(ctx context.Context, status Status) error {
	run := a.record
	_, err := update(ctx, a.store, identityKey(a.job.Name, run.Identity), func(last *identityRecord) error {
		// A job without an identity needs word only of a run that is unfinished, or was.
		needless := run.Identity == "" && status.Finished() && last.Run != run.ID
		superseded := status == Abandoned && last.Run > run.ID
		if !needless && !superseded && !strings.HasPrefix(run.Identity, besidePrefix) {
			*last = identityRecord{Run: run.ID, Status: status, Ended: run.Ended}
		}
		return nil
	})
	return err
}
