// Package step is batchd's engine: the contracts of readers, writers and tasklets, and the loop that
// moves a chunk from one to the other exactly once. It knows no NATS, Pebble, SQL or YAML.
package step

import "time"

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
	// Parallel is a list of branches, each a list of steps, in place of any work of the step's own.
	Parallel [][]Step
	// Partition makes the work run once for each value, each with a checkpoint of its own.
	Partition func(*Execution) ([]Partition, error)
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
