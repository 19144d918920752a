// Package job runs steps as jobs: it gives each run an identity, an owner and a history, follows the flow
// between its steps, and resumes it after any crash.
package job

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/batchd/batchd/item"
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

// A Trigger starts a job. Exactly one of Startup, Cron and Subject is set.
type Trigger struct {
	// Startup starts the job when the service starts.
	Startup bool
	// Cron is a schedule of five fields, read in Zone, which defaults to UTC.
	Cron string
	Zone *time.Location
	// CatchUp says what becomes of firings that were missed while the service was down.
	CatchUp CatchUp
	// Subject starts one run for each message.
	Subject string
	// Params gives the parameters of a run. It is given the message, or for a schedule an item whose
	// meta.time is the scheduled time.
	Params func(item.Item) (map[string]string, error)
}

// CatchUp is a rule for missed firings of a schedule.
type CatchUp string

// The catch-up rules. The default is CatchUpLast.
const (
	CatchUpLast CatchUp = "last"
	CatchUpAll  CatchUp = "all"
	CatchUpNone CatchUp = "none"
)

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

var (
	jobName  = regexp.MustCompile(`^[A-Za-z0-9_-]{1,100}$`)
	stepName = regexp.MustCompile(`^[A-Za-z0-9_]{1,100}$`)
)

// A StepError is a fault in the definition of one step.
type StepError struct {
	Step string
	Err  error
}

func (e *StepError) Error() string { return fmt.Sprintf("step %s: %v", e.Step, e.Err) }
func (e *StepError) Unwrap() error { return e.Err }

// Validate reports the first fault in the job's definition.
func (j Job) Validate() error {
	switch {
	case !jobName.MatchString(j.Name):
		return fmt.Errorf("job name %q must be 1 to 100 letters, digits, _ and -", j.Name)
	case len(j.Steps) == 0:
		return errors.New("a job needs at least one step")
	}
	for _, param := range j.Params {
		if err := param.Validate(); err != nil {
			return err
		}
	}
	seen := map[string]bool{}
	return errors.Join(validateSteps(j.Steps, seen), validateSteps(j.OnFailure, seen))
}

func validateSteps(steps []step.Step, seen map[string]bool) error {
	for _, s := range steps {
		if err := validateStep(s, steps, seen[s.Name]); err != nil {
			return &StepError{Step: s.Name, Err: err}
		}
		seen[s.Name] = true
		for _, branch := range s.Parallel {
			if err := validateSteps(branch, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

func validateStep(s step.Step, siblings []step.Step, taken bool) error {
	switch {
	case !stepName.MatchString(s.Name):
		return errors.New("a name must be 1 to 100 letters, digits and _")
	case endsFlow(s.Name):
		return errors.New("that name is a target of next: choose another")
	case taken:
		return errors.New("another step has the same name")
	case s.HasWork() == (len(s.Parallel) > 0):
		return errors.New("a step needs exactly one of a reader and writer, a tasklet, and parallel branches")
	case s.Partition != nil && !s.HasWork():
		return errors.New("parallel branches cannot be partitioned")
	}
	for pattern, route := range s.Next {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("next: %q is not a valid glob", pattern)
		}
		if !endsFlow(route.To) && indexOf(siblings, route.To) < 0 {
			return fmt.Errorf("next: %q is not end, fail, stop or a step of the same list", route.To)
		}
		if route.Resume != "" && indexOf(siblings, route.Resume) < 0 {
			return fmt.Errorf("next: %q is not a step of the same list", route.Resume)
		}
	}
	return nil
}

func endsFlow(target string) bool {
	return target == step.End || target == step.Fail || target == step.Stop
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
