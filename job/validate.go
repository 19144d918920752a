package job

import (
	"errors"
	"fmt"
	"path"
	"regexp"

	"github.com/batchd/batchd/step"
)

var (
	jobName  = regexp.MustCompile(`^[A-Za-z0-9_-]{1,100}$`)
	stepName = regexp.MustCompile(`^[A-Za-z0-9_]{1,100}$`)
)

// A StepError is the failure of one step, or a fault in its definition.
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
		return fmt.Errorf("job name %q must be 1 to 100 ASCII letters, digits, _ and -", j.Name)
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
		return errors.New("a name must be 1 to 100 ASCII letters, digits and _")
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
