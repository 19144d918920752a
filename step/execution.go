package step

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"time"
)

// An Execution is one start of one step, as its connectors and user code see it.
type Execution struct {
	Namespace string
	JobName   string
	StepName  string
	// Dir is where the job's relative paths start.
	Dir     string
	RunID   string
	Attempt int
	// RunStarted is when the first attempt began.
	RunStarted time.Time
	// RunError is the failure that an on_failure step is reacting to.
	RunError string
	Params   Params
	// Site names this host and Dir, where replicas share the state. Local files may differ between sites.
	Site string
	// Partition is set in each partition of a partitioned step.
	Partition *Partition
	// Steps holds the steps of this run that have ended.
	Steps map[string]Summary

	// Context is private to the step, JobContext is shared with later steps, and Result is what the
	// step reports. All three are saved with each checkpoint.
	Context, JobContext, Result *Context

	// Appends says that the step adds to the output of earlier runs: it reads a stream, or is a replay.
	Appends bool
	// Replaying says that the items are those which earlier runs set aside, and so never the whole output.
	Replaying bool
	// Follows says that the input never ends.
	Follows bool
	// Preview tells a source to leave no trace: nothing that it reads will be written or acked.
	Preview bool

	// Owner is a random token for this start of the step, with which a sink fences out earlier ones.
	Owner string
	// Reopening says that this start has had its sink open before, so that a sink which now holds
	// another Owner has been taken over.
	Reopening bool

	emit      func(Event)
	classOf   func(error) Class
	replacing func(context.Context, string) error
	// copies says that the step has no processor, so that the writer is given the reader's own slices.
	copies bool
}

// A Partition is one value of a partitioned step.
type Partition struct {
	// Name is the value as text, and is unique in the step.
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value,omitempty"`
	// Literal says that the job's author wrote the value, so that it did not come from data.
	Literal bool `json:"literal,omitempty"`
}

// A Summary is how a step ended.
type Summary struct {
	Counts
	Outcome      string
	Result       Values
	LastSequence uint64
	// Context lets a connector see what its own kind noted in an earlier step.
	Context Values
	// Site is that of the [Execution] in which it ended.
	Site string
	// Partitions is set for a partitioned step.
	Partitions []Summary
}

// Path resolves a path of the job against its folder.
func (x *Execution) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(x.Dir, path)
}

// Notef tells the operator of something that does not fail the step. Secrets are concealed.
func (x *Execution) Notef(format string, args ...any) {
	x.event(Event{Kind: Noted, Note: fmt.Sprintf(format, args...)})
}

// Replacing is for a sink that replaces an output whole, such as a file, to call before it writes to it. It fails
// if a partition or branch beside this one replaces the same. In a replay it gives a bad item if a later run does.
func (x *Execution) Replacing(ctx context.Context, output string) error {
	if x.replacing == nil {
		return nil
	}
	return x.replacing(ctx, output)
}

func (x *Execution) event(e Event) {
	if x.emit != nil {
		x.emit(e)
	}
}

type executionKey struct{}

// From returns the execution that a processor or a plain writer is called in, or nil outside one.
func From(ctx context.Context) *Execution {
	x, _ := ctx.Value(executionKey{}).(*Execution)
	return x
}

func (x *Execution) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, executionKey{}, x)
}
