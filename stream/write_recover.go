package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/batchd/batchd/step"
)

const writeStateFormat = 1

// A writeState is the writer's part of a checkpoint: where its output ends.
type writeState struct {
	Format  int       `json:"format"`
	Created time.Time `json:"created"`
	// Filter covers the subjects written to.
	Filter     string `json:"filter"`
	Generation uint64 `json:"generation"`
	// Next is the lowest source sequence of the generation that is not stored, or 0 before any is.
	Next uint64 `json:"next,omitempty"`
	// At is the stream sequence of the last message stored, or the stream's end before there is one.
	At uint64 `json:"at"`
	// Owner names a start of the step, and Opened, its first open, tells the later of two.
	Owner  string    `json:"owner"`
	Opened time.Time `json:"opened"`
}

func (s writeState) last() stamp { return stamp{s.Generation, s.Next - 1} }

func writeStateOf(cp step.Checkpoint) (state writeState, err error) {
	if err := json.Unmarshal(cp.Sink, &state); err != nil {
		return state, fmt.Errorf("checkpoint %s: %w", cp.Key, err)
	}
	if state.Format > writeStateFormat {
		return state, fmt.Errorf("checkpoint %s has a stream writer's state of format %d and this batchd reads up to %d: "+
			"upgrade batchd", cp.Key, state.Format, writeStateFormat)
	}
	return state, nil
}

func (w *writeSession) target() string { return "stream " + w.to.Config.Name }

// recover sets w.state from saved and from what the stream holds beyond it, and returns the checkpoint to
// go on from. saved may rightly be ahead of the stream's checkpoint, since a commit with no items leaves
// no message; so it is overruled only by later messages, or by the loss of its own last one.
func (w *writeSession) recover(ctx context.Context, saved step.Checkpoint, reopening bool) (cp step.Checkpoint, err error) {
	var known writeState
	search, trusted := w.search, false
	if saved.Target == w.target() {
		if known, err = writeStateOf(saved); err != nil {
			return cp, err
		}
		if trusted, err = w.intact(ctx, known); err != nil {
			return cp, err
		}
		if known.Owner == w.state.Owner {
			w.state.Opened = known.Opened
		}
		if known.Filter != search.filter {
			search.filter = ">"
		}
	}
	var floor uint64
	if trusted {
		floor = known.At
	}
	found, err := search.after(ctx, floor)
	if err != nil {
		return cp, err
	}
	if reopening {
		if err := w.yield(found); err != nil {
			return cp, err
		}
	}
	wrote := known.Generation == saved.Generation && known.Next > 0
	if wrote && !trusted && found.newest.generation < saved.Generation {
		return cp, fmt.Errorf("stream %s no longer holds what this step wrote to it: it was deleted, or restored from "+
			"an older copy. Choose where to go on with `batchd seek`, or `batchd abandon` the run if the step "+
			"does not read a stream", w.to.Config.Name)
	}

	cp = saved
	if found.at != 0 {
		cp = saved.Reconcile(found.kept(saved, trusted))
	}
	w.state.Generation, w.state.At = cp.Generation, w.to.State.LastSeq
	switch {
	case found.at != 0 && found.newest.generation == cp.Generation:
		w.state.Next, w.state.At = found.newest.sequence+1, found.at
	case wrote && cp.Generation == saved.Generation:
		w.state.Next, w.state.At = known.Next, known.At
	}
	return cp, nil
}

// kept returns the checkpoint that the tail goes on from. trusted says that it is the tail after saved.
func (t tail) kept(saved step.Checkpoint, trusted bool) step.Checkpoint {
	follows := trusted && t.newest.generation == saved.Generation
	if cp, ok := withContexts(t.checkpoint, saved, follows); ok {
		return cp
	}
	if follows {
		return saved
	}
	// The generation starts over, and the stamps keep out what is stored.
	return step.Checkpoint{
		Format: saved.Format, Key: saved.Key, Run: saved.Run, Pass: saved.Pass,
		Continuous: saved.Continuous, Generation: t.newest.generation,
	}
}

// withContexts completes the checkpoint that a message carried, and reports whether the step can go on from
// it: not if the chunks before it wrote to contexts in ways that only reading them again can repeat.
func withContexts(carried *step.Checkpoint, saved step.Checkpoint, follows bool) (cp step.Checkpoint, ok bool) {
	if carried == nil {
		return cp, false
	}
	cp = *carried
	cp.Key = saved.Key
	if cp.Run != saved.Run || cp.Pass != saved.Pass {
		return cp, cp.Revision == 0 || cp.Done || cp.Continuous // The last two pass no context on to another run.
	}
	cp.Context, cp.JobContext, cp.Result = saved.Context, saved.JobContext, saved.Result
	// A cursor cannot start over, so where the stream has gone back it keeps the later contexts.
	return cp, cp.Revision == saved.Revision || cp.Continuous && !follows
}

// yield fails if the tail's checkpoint is that of a later start of the step.
func (w *writeSession) yield(t tail) error {
	if t.checkpoint == nil {
		return nil
	}
	other, err := writeStateOf(*t.checkpoint)
	if err == nil && other.Owner != w.state.Owner && other.Opened.After(w.state.Opened) {
		return w.fenced()
	}
	return err
}

func (w *writeSession) fenced() error {
	return fmt.Errorf("stream %s: %w", w.to.Config.Name, step.ErrFenced)
}

// intact reports whether the stream is still the one that state describes. Messages that its limits or a
// purge removed do not count against it.
func (w *writeSession) intact(ctx context.Context, state writeState) (bool, error) {
	if w.to.State.LastSeq < state.At {
		return false, nil
	}
	if state.Next > 0 {
		// The message is better evidence than the time of creation, which some servers let drift.
		if same, exists, err := w.search.holds(ctx, state.At, state.last()); exists || err != nil {
			return same, err
		}
	}
	return w.to.Created.Equal(state.Created), nil
}

// catchUp reads what has reached the stream since the writer last knew its end, and fails if some of that
// is another writer's for the same step. It returns how many of the doubtful messages are stored.
func (w *writeSession) catchUp(ctx context.Context, doubtful []outgoing) (published, error) {
	began := time.Now()
	if err := w.to.load(ctx, w.to.Config.Name); err != nil {
		return published{}, step.Outage(err) // Opening again tells whether the stream is gone for good.
	}
	intact, err := w.intact(ctx, w.state)
	if err != nil {
		return published{}, err
	}
	if !intact {
		return published{}, step.Outage(fmt.Errorf("stream %s has lost messages that it had stored", w.to.Config.Name))
	}
	found, err := w.search.after(ctx, w.end)
	if err != nil {
		return published{}, err
	}
	w.end, w.assured = max(w.to.State.LastSeq, found.at), began
	if found.at == 0 || found.at == w.state.At {
		return published{}, nil
	}
	if err := w.yield(found); err != nil {
		return published{}, err
	}
	for i := range doubtful {
		if w.stampOf(doubtful[i]) == found.newest {
			return published{stored: i + 1, last: found.at}, nil
		}
	}
	if w.wrote && found.checkpoint == nil { // An earlier attempt's messages come before this one's first.
		return published{}, w.fenced()
	}
	return published{}, step.Outage(errors.New("messages of an earlier attempt are still reaching stream " + w.to.Config.Name))
}
