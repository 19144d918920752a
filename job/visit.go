package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/batchd/batchd/step"
)

// visit runs a step unless it is settled. It returns the step's record and what the step ended with, or no
// record if the step could not be started, which no route can make up for.
func (a *attempt) visit(ctx, following context.Context, s step.Step) (*stepRecord, error) {
	a.mu.Lock()
	rec, x := a.record.step(s.Name), a.execution(s.Name)
	settled := rec.settled()
	a.mu.Unlock()
	// A step that is passed over may lack what its limits are made of.
	s, untuned := tuned(s, x)
	if settled && !runsAgain(s, rec) {
		return rec, nil
	}
	fresh, wanted := rec == nil || rec.Stale || settled && s.AlwaysRun, true
	if fresh && s.If != nil {
		if err := step.Guard(func() (err error) { wanted, err = s.If(x); return err }); err != nil {
			return nil, inStep(s.Name, fmt.Errorf("if: %w", err))
		}
	}
	if wanted && untuned != nil {
		return nil, inStep(s.Name, untuned)
	}
	if wanted && rec != nil && s.StartLimit > 0 && rec.Starts >= s.StartLimit {
		return nil, inStep(s.Name, fmt.Errorf("it has been started %d times, which is its start_limit", rec.Starts))
	}
	if fresh {
		a.markStale(slices.Concat(s.Parallel...))
	}
	rec = a.begin(s.Name, fresh, wanted)
	if !wanted {
		return rec, nil
	}

	if s.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.Timeout, refuse(context.DeadlineExceeded, "it took longer than its timeout of %s", s.Timeout))
		defer cancel()
	}
	state, err := a.perform(ctx, following, s, x, rec)
	return rec, a.conclude(s, rec, state, err)
}

// tuned returns the step as it is in x, or with an error as it was declared.
func tuned(s step.Step, x *step.Execution) (step.Step, error) {
	if s.Tune == nil {
		return s, nil
	}
	var now step.Step
	err := step.Guard(func() (err error) { now, err = s.Tune(x, s); return err })
	if err == nil {
		s.AlwaysRun, s.StartLimit, s.Timeout = now.AlwaysRun, now.StartLimit, now.Timeout
	}
	return s, err
}

// runsAgain reports whether a restart enters a settled step, for its own sake or for one in its branches.
func runsAgain(s step.Step, rec *stepRecord) bool {
	if rec.Status == Abandoned || rec.Halted {
		return false
	}
	inside := slices.Collect(within(slices.Concat(s.Parallel...)))
	return s.AlwaysRun || !rec.PassedOver && slices.ContainsFunc(inside, func(s step.Step) bool { return s.AlwaysRun })
}

// begin marks a step as started or passed over. The record is stored with the next change that must last.
func (a *attempt) begin(name string, fresh, wanted bool) *stepRecord {
	a.mu.Lock()
	defer a.mu.Unlock()
	rec := a.record.step(name)
	if rec == nil {
		rec = &stepRecord{Name: name}
		a.record.Steps = append(a.record.Steps, rec)
	}
	if fresh {
		rec.renew(a.record)
	}
	if !wanted {
		rec.Status, rec.PassedOver = Completed, true
		return rec
	}
	rec.Status, rec.Outcome, rec.OutcomeMask, rec.Error, rec.Ended = Running, "", "", "", time.Time{}
	rec.Site = a.site()
	if rec.Starts++; rec.Started.IsZero() {
		rec.Started = time.Now().UTC()
	}
	return rec
}

// started stores the run with a change to the record of a step that is about to work.
func (a *attempt) started(rec *stepRecord, change func()) error {
	a.mu.Lock()
	change()
	err := a.save()
	a.mu.Unlock()
	if err != nil {
		return err
	}
	return a.emit(step.Event{Kind: step.StepStarted, Step: rec.Name})
}

func (a *attempt) perform(ctx, following context.Context, s step.Step, x *step.Execution, rec *stepRecord) (stepState, error) {
	switch {
	case len(s.Parallel) > 0:
		if err := a.started(rec, func() {}); err != nil {
			return rec.State, err
		}
		return rec.State, a.branch(ctx, following, s.Parallel)
	case (s.Partition != nil) != (rec.Partitions != nil) && rec.State.Counts.Commits > 0:
		return rec.State, errors.New("its partition setting has changed since it began: put that back, or abandon the run")
	case s.Partition != nil:
		return a.fanOut(ctx, following, s, x, rec)
	}
	s, err := s.Bind(x)
	if err != nil {
		return rec.State, err
	}
	key, cursor := a.checkpointName(s, x), s.Cursor(x)
	if err := a.started(rec, func() { rec.Key, rec.Partitions = key, nil }); err != nil {
		return rec.State, err
	}
	if cursor.Follow {
		var release func()
		ctx, release = whileFollowing(ctx, following)
		defer release()
	}
	return a.work(ctx, s, x, rec, nil)
}

// conclude records how a step ended, and returns that.
func (a *attempt) conclude(s step.Step, rec *stepRecord, state stepState, err error) error {
	a.mu.Lock()
	rec.State = state
	a.record.Context = a.record.Context.with(state.JobContext)
	x := a.execution(s.Name)
	a.mu.Unlock()

	if size := sizeOf(x.JobContext.Values()); err == nil && size > step.MaxContextBytes {
		err = fmt.Errorf("the job's context has grown to %d bytes, over its limit of %d", size, step.MaxContextBytes)
	}
	outcome, rerun := "", false
	if err == nil && s.Outcome != nil {
		x.Steps[s.Name] = rec.summary()
		if err = step.Guard(func() (err error) { outcome, err = s.Outcome(x); return err }); err != nil {
			outcome, err = "", fmt.Errorf("outcome: %w", err)
		} else if outcome == string(Failed) {
			err, rerun = errors.New("its outcome is FAILED"), true
		}
	}

	a.mu.Lock()
	rec.Status, rec.Ended, rec.Stale = statusOf(err), time.Now().UTC(), rerun
	rec.Outcome, rec.OutcomeMask = cmp.Or(outcome, string(rec.Status)), a.secrets.maskOf(outcome)
	if rec.Status == Failed {
		rec.Error = a.secrets.message(err)
	}
	ended := endOf(rec, err)
	a.mu.Unlock()
	a.announce(ended)
	return inStep(s.Name, err)
}

func endOf(rec *stepRecord, err error) step.Event {
	ended := step.Event{Kind: step.StepEnded, Step: rec.Name, Status: string(rec.Status), Outcome: cmp.Or(rec.OutcomeMask, rec.Outcome), Counts: rec.State.Counts}
	if rec.Status == Failed {
		ended.Err = err
	}
	return ended
}

func sizeOf(values step.Values) (size int) {
	for name, value := range values {
		size += len(name) + len(value)
	}
	return size
}
