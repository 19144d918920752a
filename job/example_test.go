package job_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

func discard[T any](context.Context, []T) error { return nil }

func ExampleJob_Run() {
	greet := job.Job{Name: "greet", Params: []job.Param{{Name: "who"}}, Steps: []step.Step{
		step.Tasklet("hello", func(_ context.Context, x *step.Execution) (step.Repeat, error) {
			fmt.Println("Hello,", x.Params["who"].Text)
			return step.Finished, nil
		}),
	}}
	run, err := greet.Run(context.Background(), map[string]string{"who": "world"})
	fmt.Println(run.Status, err)
	// Output:
	// Hello, world
	// COMPLETED <nil>
}

func Example_resume() {
	const done step.Key[int] = "done"
	var killed atomic.Bool
	pages := job.Job{Name: "pages", Steps: []step.Step{
		step.Tasklet("fetch", func(_ context.Context, x *step.Execution) (step.Repeat, error) {
			page, _ := done.Get(x.Context)
			page++
			fmt.Println("attempt", x.Attempt, "fetches page", page)
			killed.Store(page == 3)
			return step.Repeat(page < 4), done.Set(x.Context, page)
		}),
	}}
	// The first runner stands for a process that is killed: from then on it stores nothing.
	state := kv.Memory()
	for _, store := range []kv.Store{&guardedStore{state, killed.Load}, state} {
		runner, _ := job.NewRunner(context.Background(), store, job.Options{})
		_ = runner.Add(pages)
		if run, err := runner.Run(context.Background(), "pages", job.Request{}); err == nil {
			fmt.Println(run.Status)
		}
		runner.Close()
	}
	// Output:
	// attempt 1 fetches page 1
	// attempt 1 fetches page 2
	// attempt 1 fetches page 3
	// attempt 2 fetches page 3
	// attempt 2 fetches page 4
	// COMPLETED
}

func Example_hook() {
	runner, _ := job.NewRunner(context.Background(), kv.Memory(), job.Options{Hook: func(e step.Event) {
		switch e.Kind {
		case step.ItemSkipped:
			fmt.Println("skipped", e.Skipped.Origin.Where+":", e.Skipped.Err)
		case step.RunEnded:
			fmt.Println(e.Job, e.Status)
		}
	}})
	defer runner.Close()

	errNegative := errors.New("negative amount")
	check := func(_ context.Context, amount int) (int, error) {
		if amount < 0 {
			return 0, errNegative
		}
		return amount, nil
	}
	_ = runner.Add(job.Job{Name: "payments", Steps: []step.Step{
		step.Chunk("check", step.List(5, -2, 7), check, step.WriteFunc(discard[int]), step.Options{
			Skip:     step.Skip{Limit: 10},
			Classify: step.Rules{Bad: []step.Matcher{step.Is(errNegative)}}.Classify,
		}),
	}})
	_, _ = runner.Run(context.Background(), "payments", job.Request{})
	// Output:
	// skipped item 2: negative amount
	// payments COMPLETED
}
