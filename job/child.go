package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/batchd/batchd/step"
)

type (
	runnerKey  struct{}
	parentsKey struct{}
)

// withParents tells the steps of a job which jobs would wait for a child of theirs.
func withParents(ctx context.Context, parents []string, job string) context.Context {
	return context.WithValue(ctx, parentsKey{}, append(slices.Clip(parents), job))
}

const (
	childRun     step.Key[string] = "run"
	childOutcome step.Key[string] = "outcome"
)

// Child returns a step that runs another job of the same runner, and ends as that does, with its outcome.
// A restart resumes the same child run. params may be nil. Of options, Retry says how long to wait for
// room in the child's queue; the child's steps wait out their own outages.
func Child(name, job string, params func(*step.Execution) (map[string]string, error), options ...step.Options) step.Step {
	s := step.Tasklet(name, func(ctx context.Context, x *step.Execution) (step.Repeat, error) {
		r, _ := ctx.Value(runnerKey{}).(*Runner)
		parents, _ := ctx.Value(parentsKey{}).([]string)
		switch {
		case r == nil:
			return step.Finished, errors.New("a child job needs a runner")
		case job == x.JobName || slices.Contains(parents, job):
			return step.Finished, fmt.Errorf("job %s would wait for itself: %s > %[1]s", job, strings.Join(parents, " > "))
		}
		id, chosen := childRun.Get(x.Context)
		if !chosen {
			// The id is saved before the run exists, so that no crash makes a second run.
			return step.Continuable, childRun.Set(x.Context, r.newRunID())
		}
		run, err := r.startChild(ctx, x, job, params, Request{id: id, parents: parents, By: "job " + x.JobName})
		if err != nil && !errors.Is(err, ErrFinished) {
			return step.Finished, err
		}
		if run.ID != id && run.Status == Completed && err != nil {
			x.Notef("%s, so it did not run again: batchd start %s --again does that", run.summary(), job)
		}
		if run.ID != id && run.Status.Going() {
			return step.Continuable, childRun.Set(x.Context, run.ID)
		}
		return step.Finished, r.awaitChild(ctx, x, run)
	}, options...)
	s.Outcome = ChildOutcome
	return s
}

// ChildOutcome is the Outcome of a step made by [Child].
func ChildOutcome(x *step.Execution) (outcome string, _ error) {
	err := json.Unmarshal(x.Steps[x.StepName].Result[string(childOutcome)], &outcome)
	return outcome, err
}

func (r *Runner) startChild(ctx context.Context, x *step.Execution, job string, params func(*step.Execution) (map[string]string, error), req Request) (Run, error) {
	switch _, err := r.loadRun(ctx, job, req.id); {
	case err == nil:
		req.Run = req.id
	case !errors.Is(err, ErrNotFound):
		return Run{}, err
	case params != nil:
		if req.Params, err = params(x); err != nil {
			return Run{}, err
		}
	}
	parent, err := r.loadRun(ctx, x.JobName, x.RunID)
	if err != nil {
		return Run{}, err
	}
	definition, _ := r.Job(x.JobName) // One that was removed meanwhile leaves the secrets in its parameters.
	req.inherited = definition.secretsWith(parent.Params)
	return r.Start(ctx, job, req)
}

func (r *Runner) awaitChild(ctx context.Context, x *step.Execution, run Run) (err error) {
	if name, id := run.Job, run.ID; run.Status.Going() {
		if run, err = r.Wait(ctx, name, id); err != nil {
			// After an interruption both runs go on by themselves; any other end of the step is the child's too.
			if ctx.Err() != nil && !errors.Is(context.Cause(ctx), errInterrupted) {
				_, err = r.Stop(r.life, name, id)
			}
			return errors.Join(err, context.Cause(ctx))
		}
	}
	switch run.Status {
	case Completed:
		record, err := r.loadRun(ctx, run.Job, run.ID) // It has the outcome as routes need it, with nothing concealed.
		if errors.Is(err, ErrNotFound) {
			record.Outcome, err = string(Completed), nil // It was pruned.
		}
		return errors.Join(err, childRun.Set(x.Result, run.ID), childOutcome.Set(x.Result, record.Outcome))
	case Stopped:
		return errStopped
	}
	return errors.New(run.summary())
}
