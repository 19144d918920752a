package job_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/batchd/batchd/step"
)

var errBroken = errors.New("broken")

func doing(name string, do func(context.Context, *step.Execution) error) step.Step {
	return step.Tasklet(name, func(ctx context.Context, x *step.Execution) (step.Repeat, error) { return step.Finished, do(ctx, x) })
}

// step returns a tasklet that writes its name in the diary, and fails the first so many times.
func (d *diary) step(name string, failures int) step.Step {
	return doing(name, func(context.Context, *step.Execution) error {
		if d.add(name); d.count(name) <= failures {
			return errBroken
		}
		return nil
	})
}

// A gate is a tasklet that waits until the test lets it pass.
type gate struct{ entered, pass chan struct{} }

func newGate() gate { return gate{make(chan struct{}, 100), make(chan struct{})} }

func (g gate) wait(ctx context.Context, _ *step.Execution) error {
	g.entered <- struct{}{}
	select {
	case <-g.pass:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) step(name string) step.Step { return doing(name, g.wait) }

func changed(s step.Step, change func(*step.Step)) step.Step {
	change(&s)
	return s
}

func routed(s step.Step, outcome string, next map[string]string) step.Step {
	s.Outcome, s.Next = func(*step.Execution) (string, error) { return outcome, nil }, map[string]step.Route{}
	for pattern, target := range next {
		s.Next[pattern] = step.Route{To: target}
	}
	return s
}

func parallel(branches ...[]step.Step) step.Step {
	return step.Step{Name: "both", Parallel: branches}
}

func partitioned(s step.Step, names ...string) step.Step {
	s.Partition = func(*step.Execution) (partitions []step.Partition, _ error) {
		for _, name := range names {
			partitions = append(partitions, step.Partition{Name: name})
		}
		return partitions, nil
	}
	return s
}

// failing returns a processor that returns err for some numbers.
func failing(err error, numbers ...int) func(context.Context, int) (int, error) {
	return func(_ context.Context, n int) (int, error) {
		if slices.Contains(numbers, n) {
			return 0, err
		}
		return n, nil
	}
}

func rejecting(numbers ...int) func(context.Context, int) (int, error) {
	return failing(step.Bad(errBroken), numbers...)
}

// A queue is a stream of the numbers from 1.
type queue struct {
	unseekable
	follow bool
	mu     sync.Mutex
	length int
}

func (q *queue) grow(more int) (length int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.length += more
	return q.length
}

func (q *queue) Cursor(x *step.Execution) step.Cursor {
	name := x.JobName + "-" + x.StepName
	if x.Partition != nil {
		name += "-" + x.Partition.Name
	}
	return step.Cursor{Name: name, Follow: q.follow}
}

func (q *queue) Seek(_ context.Context, _ *step.Execution, to string) (step.Position, error) {
	sequence, err := strconv.Atoi(to)
	return step.Position(strconv.Itoa(sequence - 1)), err
}

func (q *queue) Open(_ context.Context, _ *step.Execution, from step.Checkpoint) (step.Reader[int], error) {
	read, _ := strconv.Atoi(string(from.Position))
	return &queueReader{q, read}, nil
}

type queueReader struct {
	*queue
	read int
}

func (r *queueReader) Read(ctx context.Context, limit step.Limit) (b step.Batch[int], _ error) {
	for r.follow && r.grow(0) == r.read && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	length := r.grow(0)
	for r.read < length && len(b.Items) < limit.Items {
		r.read++
		b.Items, b.Sequences = append(b.Items, r.read), append(b.Sequences, uint64(r.read))
	}
	b.End, b.Last, b.Progress.Lag = step.Position(strconv.Itoa(r.read)), !r.follow && r.read == length, int64(length-r.read)
	return b, ctx.Err()
}

func (*queueReader) Close() error { return nil }
