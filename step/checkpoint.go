package step

import (
	"encoding/json"
	"fmt"
	"time"
)

// checkpointFormat is the version of a checkpoint's JSON, in the state store and in every sink.
const checkpointFormat = 1

// A Checkpoint is all that a step needs to go on after a commit. Sinks store it as JSON.
type Checkpoint struct {
	Format int `json:"format"`
	// Key names the checkpoint among all that share a sink: by cursor if the source has one, else by
	// job, step and identifying parameters.
	Key string `json:"key"`
	// Run and Pass say which start of the step the counts and contexts belong to.
	Run  string `json:"run"`
	Pass int    `json:"pass"`
	// Generation names one way through the input. It rises with a seek, and with each new start of a
	// step that has no cursor. An item's generation and sequence name its output for ever.
	Generation uint64 `json:"generation"`
	// Serial counts the commits of the generation, the empty ones too.
	Serial uint64 `json:"serial"`
	// Continuous says that the position outlives runs.
	Continuous bool     `json:"continuous,omitempty"`
	Position   Position `json:"position,omitempty"`
	// Sought says that a seek began the generation.
	Sought bool `json:"sought,omitempty"`
	// Done says that the step reached the end of its input.
	Done bool `json:"done,omitempty"`
	// Stopped marks the commit that a step makes, in a sink that keeps checkpoints, as it is stopped.
	Stopped bool `json:"stopped,omitempty"`

	// Target is set by a sink that keeps checkpoints, to know its own again. Sink is that sink's state.
	Target string          `json:"target,omitempty"`
	Sink   json.RawMessage `json:"sink,omitempty"`

	Counts       Counts `json:"counts"`
	LastSequence uint64 `json:"last_sequence,omitempty"`
	Context      Values `json:"context,omitempty"`
	// JobContext holds this step's writes to the job's context.
	JobContext Values `json:"job_context,omitempty"`
	Result     Values `json:"result,omitempty"`
	// Revision rises with each chunk that writes to those three, for a sink that keeps a checkpoint without them.
	Revision uint64 `json:"revision,omitempty"`
	// Window counts the recent skips of a step whose limit is a rate.
	Window []skipBucket `json:"window,omitempty"`
	// Extra counts the skips beyond the limit that an operator allowed.
	Extra extraSkips `json:"extra,omitzero"`
	// Sending is the number of items read for the chunk that a Resender may have sent.
	Sending int `json:"sending,omitempty"`

	// Rewound tells a source that the sink has lost commits, so it is asked for items a second time.
	Rewound bool `json:"-"`

	// unsaved marks a generation that the state store has not seen; known is the last one that it has.
	unsaved bool
	known   uint64
}

// Counts cover committed chunks only, so Read = Written + Filtered + Skipped.
type Counts struct {
	Read           int64 `json:"read"`
	Filtered       int64 `json:"filtered"`
	Written        int64 `json:"written"`
	Skipped        int64 `json:"skipped"`
	ReadSkipped    int64 `json:"read_skipped,omitempty"`
	ProcessSkipped int64 `json:"process_skipped,omitempty"`
	WriteSkipped   int64 `json:"write_skipped,omitempty"`
	Commits        int64 `json:"commits"`
}

// Plus returns the sum of two counts.
func (c Counts) Plus(o Counts) Counts { return c.add(o, 1) }

func (c Counts) minus(o Counts) Counts { return c.add(o, -1) }

func (c Counts) add(o Counts, sign int64) Counts {
	return Counts{
		Read:           c.Read + sign*o.Read,
		Filtered:       c.Filtered + sign*o.Filtered,
		Written:        c.Written + sign*o.Written,
		Skipped:        c.Skipped + sign*o.Skipped,
		ReadSkipped:    c.ReadSkipped + sign*o.ReadSkipped,
		ProcessSkipped: c.ProcessSkipped + sign*o.ProcessSkipped,
		WriteSkipped:   c.WriteSkipped + sign*o.WriteSkipped,
		Commits:        c.Commits + sign*o.Commits,
	}
}

// UnmarshalJSON refuses a checkpoint that a later release wrote.
func (c *Checkpoint) UnmarshalJSON(data []byte) error {
	type fields Checkpoint
	if err := json.Unmarshal(data, (*fields)(c)); err != nil {
		return err
	}
	if c.Format > checkpointFormat {
		return fmt.Errorf("checkpoint %s has format %d and this batchd reads up to %d: upgrade batchd",
			c.Key, c.Format, checkpointFormat)
	}
	return nil
}

// Reconcile returns the checkpoint to go on from, given the one that the sink kept. The sink's is the
// truth, unless a seek or a new start of the step has left it behind. The result has kept's Generation
// exactly when the step goes on from kept.
func (c Checkpoint) Reconcile(kept Checkpoint) Checkpoint {
	if c.supersedes(kept) {
		c.Generation = max(c.Generation, kept.Generation+1)
		return c
	}
	next := kept
	switch {
	case kept.Run == c.Run && kept.Pass == c.Pass:
		if kept.Serial == c.Serial {
			// The store also has what was noted during the last commit and since.
			next.Context, next.JobContext, next.Result, next.Sending = c.Context, c.JobContext, c.Result, c.Sending
		}
	case c.Continuous && kept.Generation == c.Generation && kept.Serial >= c.Serial:
		// A run of another state store has gone on from here. What this one counted and set aside stands.
		next = c
		next.follow(kept)
	case c.Continuous:
		next = c.restarted()
		next.Context = c.Context
		next.follow(kept)
	default:
		// The run that began this work was lost with its state store: finish the work for it.
		next.Run, next.Pass = c.Run, c.Pass
	}
	next.Rewound = !c.unsaved && kept.Generation == c.Generation && kept.Serial < c.Serial
	return next
}

func (c Checkpoint) supersedes(kept Checkpoint) bool {
	switch {
	case c.unsaved:
		return kept.Generation <= c.known || kept.Done && !c.Continuous
	case c.Continuous && !c.Sought && c.Serial == 0:
		return false // It has committed nothing, and another state store has since begun the same cursor.
	}
	return kept.Generation < c.Generation
}

// MovedTo returns the checkpoint after a seek. Its new generation supersedes what any sink has kept.
func (c Checkpoint) MovedTo(position Position) Checkpoint {
	c.follow(Checkpoint{Generation: nextGeneration(c.Generation), Position: position, Sought: true})
	c.Format, c.Continuous, c.Done = checkpointFormat, true, false
	return c
}

// restarted returns the checkpoint of the same run and pass with nothing done yet.
func (c Checkpoint) restarted() Checkpoint {
	return Checkpoint{Format: checkpointFormat, Key: c.Key, Run: c.Run, Pass: c.Pass, Continuous: c.Continuous}
}

// follow takes over what outlives the run that wrote earlier.
func (c *Checkpoint) follow(earlier Checkpoint) {
	c.Generation, c.Serial, c.Position, c.Sought = earlier.Generation, earlier.Serial, earlier.Position, earlier.Sought
	c.Target, c.Sink, c.Sending = earlier.Target, earlier.Sink, earlier.Sending
}

// startingFrom returns where the start that c names begins, given what the state store holds.
func (c Checkpoint) startingFrom(stored Checkpoint) Checkpoint {
	switch {
	case stored.Run == c.Run && stored.Pass == c.Pass:
		return stored
	case c.Continuous && stored.Generation != 0:
		c.follow(stored)
	default:
		c.unsaved, c.known = true, stored.Generation
		c.Generation = nextGeneration(stored.Generation)
	}
	return c
}

// nextGeneration draws on the clock so that it also passes generations lost with a state store.
func nextGeneration(last uint64) uint64 {
	return max(last+1, uint64(time.Now().UnixMilli()))
}
