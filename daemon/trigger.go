package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// recheckEvery is the longest pause before something that failed is tried again. Even a fault that is no
// outage is worth that: an operator may have mended it meanwhile.
const recheckEvery = 10 * time.Second

// triggers are the goroutines that start one definition of a job.
type triggers struct {
	*daemon
	job     job.Job
	cancel  context.CancelFunc
	running sync.WaitGroup
	// prepared is closed once the job's streams and consumers have been created, or that has been tried.
	prepared chan struct{}
	// ready is closed once that has succeeded.
	ready chan struct{}
}

func (d *daemon) startTriggers(ctx context.Context, j job.Job, edited bool) *triggers {
	t := &triggers{daemon: d, job: j, prepared: make(chan struct{}), ready: make(chan struct{})}
	ctx, t.cancel = context.WithCancel(ctx)
	t.running.Go(func() {
		var preparing sync.WaitGroup
		defer close(t.prepared)
		defer preparing.Wait()
		// The job's own streams come first, since a subject trigger may be meant to read one of them.
		t.keepTrying(ctx, &preparing, "streams", t.prepare)
		preparing.Wait()

		seen := map[string]int{}
		for _, trigger := range j.Triggers {
			name := j.Conceal(trigger.String())
			if seen[name]++; seen[name] > 1 {
				name += fmt.Sprintf(" #%d", seen[name])
			}
			f := firer{triggers: t, trigger: trigger, name: name}
			switch {
			case trigger.Cron != "":
				t.keepTrying(ctx, &preparing, name, f.onSchedule)
			case trigger.Subject != "":
				t.keepTrying(ctx, &preparing, name, f.onMessages)
			default:
				t.keepTrying(ctx, &preparing, name, func(ctx context.Context, armed func()) error { return f.onStartup(ctx, edited, armed) })
			}
		}
	})
	return t
}

func (t *triggers) prepare(ctx context.Context, _ func()) error {
	err := t.runner.Prepare(ctx, t.job.Name)
	if err == nil {
		close(t.ready)
	}
	return err
}

// keepTrying runs an act in the background until it succeeds, and shows its failure as a problem of the job.
// preparing waits until the act has called armed, or has ended with anything but an outage.
func (t *triggers) keepTrying(ctx context.Context, preparing *sync.WaitGroup, source string, act func(ctx context.Context, armed func()) error) {
	preparing.Add(1)
	tried := sync.OnceFunc(preparing.Done)
	key := noteKey{t.job.Name, source}
	t.running.Go(func() {
		defer tried()
		defer t.report(key, "", "")
		for wait := recheckEvery / 64; ; wait = min(2*wait, recheckEvery) {
			err := step.Guard(func() error { return act(ctx, func() { t.report(key, "", ""); tried() }) })
			if err == nil || ctx.Err() != nil {
				return
			}
			if problem := t.job.Conceal(source + ": " + err.Error()); step.ClassOf(err) != step.ClassOutage {
				t.report(key, "the job is not ready; trying again", problem)
				tried()
			} else if t.notes.set(key, control.Note{Problem: problem}) {
				t.log.Warn().Str("job", key.job).Str("error", problem).Msg("waiting for an outage to pass")
			}
			if !pause(ctx, wait) {
				return
			}
		}
	})
}

func (t *triggers) stop() {
	if t != nil {
		t.cancel()
		t.running.Wait()
		t.notes.set(t.invalidFiring(), control.Note{})
	}
}

// invalidFiring names the problem that a job shows until its next firing that starts a run.
func (t *triggers) invalidFiring() noteKey { return noteKey{t.job.Name, "firing"} }

// A firer starts the runs of one trigger.
type firer struct {
	*triggers
	trigger job.Trigger
	name    string
}

// fire starts a run. It returns only errors that are worth another try, and logs a refusal.
func (f firer) fire(ctx context.Context, cause item.Item, by string, firing job.Firing) error {
	if !f.seat.held(ctx) {
		return step.Outage(errSeatTaken)
	}
	var params map[string]string
	var err error
	if f.trigger.Params != nil {
		if params, err = f.trigger.Params(cause); err != nil {
			err = fmt.Errorf("%w: params: %w", job.ErrInvalid, err)
		}
	}
	if err == nil {
		_, err = f.runner.Start(ctx, f.job.Name, job.Request{Params: params, By: by, Firing: &firing})
	}
	line := f.log.Warn
	switch {
	case err == nil:
		f.notes.set(f.invalidFiring(), control.Note{})
		return nil
	case errors.Is(err, job.ErrFired):
		return nil
	case errors.Is(err, job.ErrInvalid):
		f.notes.set(f.invalidFiring(), control.Note{Problem: f.job.Conceal(by + " started nothing: " + err.Error())})
		line = f.log.Error
	case errors.Is(err, job.ErrFinished):
		line = f.log.Info
	case !errors.Is(err, job.ErrConflict) && !errors.Is(err, job.ErrNotRestartable):
		return step.Outage(err)
	}
	line().Str("job", f.job.Name).Str("trigger", by).Str("error", f.job.Conceal(err.Error())).Msg("the trigger started nothing")
	return nil
}

// onStartup starts the job when it first loads. An edit starts it only to resume a run that it may have cured, and
// so does a stream that comes late.
func (f firer) onStartup(ctx context.Context, edited bool, armed func()) error {
	select {
	case <-f.ready:
		return f.fireNow(ctx, edited)
	default:
	}
	if err := f.fireNow(ctx, edited); err != nil {
		return err
	}
	armed()
	select {
	case <-f.ready:
		return f.fireNow(ctx, true)
	case <-ctx.Done():
		return nil
	}
}

func (f firer) fireNow(ctx context.Context, onlyIfFailed bool) error {
	if onlyIfFailed {
		run, err := f.runner.Status(ctx, f.job.Name, "")
		if !errors.Is(err, job.ErrNotFound) && run.Status != job.Failed {
			return err
		}
	}
	now := time.Now()
	return f.fire(ctx, item.New(item.Value{}, &item.Meta{Time: now}), f.name, job.Firing{Trigger: f.name, At: now})
}
