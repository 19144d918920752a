// Package job runs steps as jobs: it gives each run an identity, an owner and a history, follows the flow
// between its steps, and resumes it after any crash.
package job

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// A Job is named steps and the flow between them. It holds no run state, so runs may share it.
type Job struct {
	Name string
	// Description says what the job is for, to those who operate it.
	Description string
	Params      []Param
	Steps       []step.Step
	// OnFailure runs after each attempt that fails. The run stays failed.
	OnFailure []step.Step
	// Triggers start the job under the service.
	Triggers []Trigger
	// Concurrency is how many runs may go at once; the default is 1.
	Concurrency int
	// NoRestart makes a run that failed, stopped or crashed final.
	NoRestart bool
	// CheckParams may refuse a run whose parameters do not fit together.
	CheckParams func(step.Params) error
	// Setup creates what the steps expect to exist. It is called before each attempt, and retried
	// through outages.
	Setup func(context.Context) error
	// Dir is where the job's relative paths start.
	Dir string
	// Secrets maps each value that must not be shown to the text that stands for it.
	Secrets map[string]string
}

// Run runs the job once on state that is kept in memory. A run that does not complete is also an error.
func (j Job) Run(ctx context.Context, params map[string]string) (Run, error) {
	runner, err := NewRunner(ctx, kv.Memory(), Options{})
	if err != nil {
		return Run{}, err
	}
	defer runner.Close()
	if err := runner.Add(j); err != nil {
		return Run{}, err
	}
	run, err := runner.Run(ctx, j.Name, Request{Params: params})
	if err == nil && run.Status != Completed {
		err = errors.New(run.summary())
	}
	return run, err
}

func indexOf(steps []step.Step, name string) int {
	return slices.IndexFunc(steps, func(s step.Step) bool { return s.Name == name })
}

// within yields the steps of a list, and all those in their branches.
func within(steps []step.Step) iter.Seq[step.Step] {
	return func(yield func(step.Step) bool) {
		for _, s := range steps {
			if !yield(s) {
				return
			}
			for inner := range within(slices.Concat(s.Parallel...)) {
				if !yield(inner) {
					return
				}
			}
		}
	}
}

func (j Job) setUp(ctx context.Context) error {
	if j.Setup == nil {
		return nil
	}
	return j.Setup(ctx)
}

func (j Job) allSteps() iter.Seq[step.Step] { return within(slices.Concat(j.Steps, j.OnFailure)) }

func (j Job) step(name string) (step.Step, bool) {
	for s := range j.allSteps() {
		if s.Name == name {
			return s, true
		}
	}
	return step.Step{}, false
}
