package step

import (
	"fmt"
	"slices"
	"time"
)

// A Phase is the part of a step in which an item turned out bad.
type Phase string

// The phases of a chunk step.
const (
	ReadPhase    Phase = "read"
	ProcessPhase Phase = "process"
	WritePhase   Phase = "write"
)

// Skipped is an item that was set aside. A reader sets Origin and Err; the engine sets the rest.
type Skipped struct {
	Origin Origin
	Err    error
	Phase  Phase
	// Index counts the step's skipped items from 0.
	Index int64
	// Sequence is the item's number in [Batch.Sequences], if it was read.
	Sequence uint64
}

// A skipBucket counts the skips of one slice of a window, which keeps checkpoints small at any limit.
type skipBucket struct {
	Until time.Time `json:"until"`
	Count int64     `json:"count"`
}

const bucketsPerWindow = 60

// extraSkips is how much of its allowance an attempt has used. It is part of the checkpoint so that it
// stays right after a commit of unknown outcome.
type extraSkips struct {
	Attempt int `json:"attempt"`
	Used    int `json:"used"`
}

// admit counts a bad item into cp, or returns the error that fails the step.
func (e *engine) admit(cp *Checkpoint, item *Skipped) error {
	if !e.opts.Skip.allows(cp, item.Err) {
		if cp.Extra.Attempt != e.x.Attempt {
			cp.Extra = extraSkips{Attempt: e.x.Attempt}
		}
		if cp.Extra.Used >= e.ExtraSkips || e.opts.classOf(item.Err) == ClassOutage {
			return Fatal(fmt.Errorf("%s: %w (%s)", item.Origin.Where, item.Err, e.opts.Skip.advice()))
		}
		cp.Extra.Used++
	}
	item.Index = cp.Counts.Skipped
	cp.Counts.Skipped++
	switch item.Phase {
	case ReadPhase:
		cp.Counts.ReadSkipped++
	case ProcessPhase:
		cp.Counts.ProcessSkipped++
	case WritePhase:
		cp.Counts.WriteSkipped++
	}
	return nil
}

func (s Skip) allows(cp *Checkpoint, err error) bool {
	switch {
	case s.Policy != nil:
		return s.Policy(err, cp.Counts.Skipped)
	case s.Per <= 0:
		return cp.Counts.Skipped < int64(s.Limit)
	}
	now := time.Now()
	// The clone keeps earlier checkpoints, which share the slice, as they were.
	window := slices.DeleteFunc(slices.Clone(cp.Window), func(b skipBucket) bool { return now.Sub(b.Until) >= s.Per })
	var recent int64
	for _, bucket := range window {
		recent += bucket.Count
	}
	if recent >= int64(s.Limit) {
		return false
	}
	if len(window) == 0 || now.After(window[len(window)-1].Until) {
		window = append(window, skipBucket{Until: now.Add(s.Per / bucketsPerWindow)})
	}
	window[len(window)-1].Count++
	cp.Window = window
	return true
}

func (s Skip) advice() string {
	switch {
	case s.Policy != nil:
		return "the skip policy does not set it aside"
	case s.Limit <= 0:
		return "set skip.limit to set such items aside"
	case s.Per > 0:
		return fmt.Sprintf("over the skip limit of %d per %s: raise skip.limit, or start again with --skip", s.Limit, s.Per)
	}
	return fmt.Sprintf("over the skip limit of %d: raise skip.limit, or start again with --skip", s.Limit)
}
