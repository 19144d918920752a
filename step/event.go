package step

import "time"

// An EventKind names what happened.
type EventKind string

// The events of runs and steps.
const (
	RunStarted  EventKind = "run_started"
	RunEnded    EventKind = "run_ended"
	StepStarted EventKind = "step_started"
	StepEnded   EventKind = "step_ended"
	StepOpened  EventKind = "step_opened"  // At the start, and each time that an outage has passed.
	ItemSkipped EventKind = "item_skipped" // Once its chunk has committed.
	Retrying    EventKind = "retrying"
	Noted       EventKind = "noted"
)

// The points of the commit rule, in the order that each chunk passes them. A tasklet's call passes
// ChunkWritten, SinkCommitted and CheckpointSaved.
const (
	ChunkRead       EventKind = "chunk_read"
	ChunkProcessed  EventKind = "chunk_processed"
	ChunkWritten    EventKind = "chunk_written"
	SinkCommitted   EventKind = "sink_committed"
	CheckpointSaved EventKind = "checkpoint_saved"
	ChunkAcked      EventKind = "chunk_acked"
)

// An Event is passed to the event hook on the goroutine where it happens, which waits for the hook.
type Event struct {
	Kind EventKind
	// Job, Run and Step say where. A partition's Step is "name[value]".
	Job, Run, Step string
	// Status and Outcome are set for RunEnded and StepEnded.
	Status, Outcome string
	// Counts are the step's totals, for StepOpened, CheckpointSaved and StepEnded.
	Counts Counts
	// Added is what the commit added to Counts, for CheckpointSaved.
	Added Counts
	// Progress is set for ChunkRead and CheckpointSaved.
	Progress Progress
	// Duration is the time spent writing and committing for CheckpointSaved, and the pause for Retrying.
	Duration time.Duration
	// Skipped is set for ItemSkipped.
	Skipped *Skipped
	// Err is set for Retrying, and for a run or step that failed.
	Err  error
	Note string
}
