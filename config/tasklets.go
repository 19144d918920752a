package config

import (
	"context"
	"fmt"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// setTasklet stores values in the job's context. Each expression sees the context as it was before.
type setTasklet struct{ assignments }

func (s setTasklet) Call(_ context.Context, x *step.Execution) (step.Repeat, error) {
	values := make([]item.Value, len(s.assignments))
	for i, a := range s.assignments {
		var err error
		if values[i], err = a.Expr.Value(x); err != nil {
			return step.Finished, fmt.Errorf("set %s: %w", a.Name, err)
		}
	}
	for i, a := range s.assignments {
		if err := step.Key[item.Value](a.Name).Set(x.JobContext, values[i]); err != nil {
			return step.Finished, err
		}
	}
	return step.Finished, nil
}

type childSpec struct {
	Name   string            `yaml:"name" short:"true" required:"true" doc:"The job. Its file is in the same folder."`
	Params map[string]string `yaml:"params" doc:"Its parameters, as text that may hold ${…}."`
}
