// Command library is batchd with a job and a kind of its own. It has all of batchd's commands:
//
//	go run . run squares
//	go run . run greet.yaml
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/config"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := cli.Main(ctx, os.Args[1:], cli.Options{
		Name: "library",
		Jobs: func(*stream.Client) []job.Job { return []job.Job{squares()} },
		Kinds: func(*stream.Client) []config.Kind {
			return []config.Kind{config.Tasklet("greet", Greet{Greeting: "Hello"}, "Greets someone. Result: said.")}
		},
	})
	stop()
	os.Exit(status)
}

// squares is a job in Go: it prints the squares of the multiples of 3.
func squares() job.Job {
	square := func(_ context.Context, n int) (int, error) {
		if n%3 != 0 {
			return 0, step.ErrFilter
		}
		return n * n, nil
	}
	show := func(_ context.Context, chunk []int) error {
		_, err := fmt.Println(chunk)
		return err
	}
	return job.Job{Name: "squares", Steps: []step.Step{
		step.Chunk("square", step.Range(1, 20), square, step.WriteFunc(show), step.Options{Size: 10}),
	}}
}

// Greet is a tasklet for job files. Its tags give it its keys, their checks and its part of the schema.
type Greet struct {
	Who      string `yaml:"who" required:"true" doc:"The one to greet."`
	Greeting string `yaml:"greeting" default:"Hello" doc:"The words to begin with."`
}

const said step.Key[string] = "said"

// Call does the work. A tasklet with more to do returns [step.Continuable], and is called after a checkpoint.
func (g Greet) Call(_ context.Context, x *step.Execution) (step.Repeat, error) {
	return step.Finished, said.Set(x.Result, g.Greeting+", "+g.Who+"!")
}
