// Package step is batchd's engine: the contracts of readers, writers and tasklets, and the loop that
// moves a chunk from one to the other exactly once. It knows no NATS, Pebble, SQL or YAML.
package step

import (
	"context"
	"time"
)

// A Step is a piece of work, made by [Chunk], [Tasklet], [Transactional] or [Late], or a set of
// Parallel branches. Its fields place it in the flow of a job.
type Step struct {
	Name string
	// If passes the step over when it returns false.
	If func(*Execution) (bool, error)
	// Outcome labels a step that succeeded; the default is COMPLETED. It finds the step's own counts and
	// result in Steps.
	Outcome func(*Execution) (string, error)
	// Next maps an outcome, or a glob, to where the job goes. Exact beats glob, and a longer glob a
	// shorter. Only FAILED itself matches a failure. With no match, a failure ends the run and success
	// goes on to the following step.
	Next map[string]Route
	// AlwaysRun makes a restart run the step again although it completed.
	AlwaysRun bool
	// StartLimit is the most starts in one run; 0 is no limit.
	StartLimit int
	// Timeout is the longest that one start may take; 0 is no limit.
	Timeout time.Duration
	// Tune returns the step with the AlwaysRun, StartLimit and Timeout that it has in a run. It is called
	// each time that the flow reaches the step.
	Tune func(x *Execution, declared Step) (Step, error)
	// Parallel is a list of branches, each a list of steps, in place of any work of the step's own.
	Parallel [][]Step
	// Partition makes the work run once for each value, each with a checkpoint of its own.
	Partition func(*Execution) ([]Partition, error)

	work work
	late func(*Execution) (Step, error)
}

// work is a chunk step or a tasklet, with its item types erased.
type work interface {
	options() Options
	// session opens the work, takes it as far as it goes without an error, and closes it.
	session(ctx context.Context, e *engine) error
}

// Chunk returns a step that reads items, processes each, and writes them a chunk at a time. process
// returns [ErrFilter] to drop an item.
func Chunk[I, O any](name string, source Source[I], process func(context.Context, I) (O, error), sink Sink[O], options Options) Step {
	return Step{Name: name, work: &chunkWork[I, O]{source: source, process: process, sink: sink, opts: options.withDefaults()}}
}

// Copy returns a chunk step with no processor.
func Copy[T any](name string, source Source[T], sink Sink[T], options Options) Step {
	same := func(items []T) []T { return items }
	return Step{Name: name, work: &chunkWork[T, T]{source: source, same: same, sink: sink, opts: options.withDefaults()}}
}

// Tasklet returns a step that calls a function until it is finished. At most one Options is used.
func Tasklet(name string, call TaskletFunc, options ...Options) Step {
	return Transactional(name, plainTask(call), options...)
}

// Transactional returns a step that calls a task until it is finished. At most one Options is used.
func Transactional(name string, task Task, options ...Options) Step {
	var opts Options
	if len(options) > 0 {
		opts = options[0]
	}
	return Step{Name: name, work: &taskWork{task: task, opts: opts.withDefaults()}}
}

// Late returns a step whose work depends on its run. build makes that work, without I/O, whenever it is
// needed; the name and flow of the step that it returns are ignored.
func Late(name string, build func(*Execution) (Step, error)) Step {
	return Step{Name: name, late: build}
}

// HasWork reports whether the step was made by one of the constructors.
func (s Step) HasWork() bool { return s.work != nil || s.late != nil }

// Bind returns the step with the work that it has in x.
func (s Step) Bind(x *Execution) (Step, error) {
	for s.late != nil {
		var built Step
		if err := Guard(func() (err error) { built, err = s.late(x); return err }); err != nil {
			return s, err
		}
		s.work, s.late = built.work, built.late
	}
	// Those who ask for the cursor later have no way to report that the source panics.
	return s, Guard(func() error { s.Cursor(x); return nil })
}

// ReadsItems reports whether a bound step is a chunk step.
func (s Step) ReadsItems() bool {
	_, ok := s.work.(chunked)
	return ok
}

// Streaming returns the source of a bound step, if its position outlives runs.
func (s Step) Streaming() (Streaming, bool) {
	if chunks, ok := s.work.(chunked); ok {
		return chunks.streaming()
	}
	return nil, false
}

// Cursor returns the cursor that a bound step has in x, or the zero Cursor.
func (s Step) Cursor(x *Execution) Cursor {
	if source, ok := s.Streaming(); ok {
		return source.Cursor(x)
	}
	return Cursor{}
}

// A Route is where a job goes after a step.
type Route struct {
	// To is the name of a step, or End, Fail or Stop.
	To string
	// Outcome replaces the run's outcome, with End.
	Outcome string
	// Resume is the step that a restart goes on with, with Stop. The default is the following one.
	Resume string
}

// The targets of a Route that are not steps.
const (
	End  = "end"  // The run completes.
	Fail = "fail" // The run fails, and a restart runs the step again.
	Stop = "stop" // The run stops, and a restart goes on after the step.
)
