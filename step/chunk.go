package step

import (
	"cmp"
	"context"
)

// A chunk is the items of one commit, with all that the commit adds to the checkpoint.
type chunk[O any] struct {
	items     []O
	sequences []uint64
	origin    func(i int) Origin
	encoded   []encoded
	skipped   []Skipped

	// readable counts the items that were read, without the unreadable ones.
	readable, unreadable, filtered, bytes int

	end          Position
	lastSequence uint64
	last         bool
	progress     Progress
	changes      []contextChanges
	acks         []func(context.Context) error
	// err takes the place of all the rest.
	err error
}

// An encoded is a run of a chunk's items that the writer has prepared.
type encoded struct {
	first, count int
	write        Write
}

func (c *chunk[O]) extend(part *chunk[O]) {
	if before, earlier := len(c.items), c.origin; len(part.items) > 0 {
		c.origin = func(i int) Origin {
			if i < before {
				return earlier(i)
			}
			return part.origin(i - before)
		}
	}
	c.items, c.sequences = append(c.items, part.items...), append(c.sequences, part.sequences...)
	c.skipped = append(c.skipped, part.skipped...)
	c.changes, c.acks = append(c.changes, part.changes...), append(c.acks, part.acks...)
	c.readable, c.unreadable = c.readable+part.readable, c.unreadable+part.unreadable
	c.filtered, c.bytes = c.filtered+part.filtered, c.bytes+part.bytes
	c.lastSequence = max(c.lastSequence, part.lastSequence)
	if part.end != nil {
		c.end = part.end
	}
	c.last, c.progress, c.err = part.last, part.progress, part.err
}

// encode has the writer prepare the items, around those that it cannot write.
func (c *chunk[O]) encode(writer Writer[O], opts Options, x *Execution) error {
	err := isolate(len(c.items), func(err error) bool { return opts.classOf(err) == ClassBad },
		func(from, to int) error {
			write, err := writer.Encode(c.items[from:to], c.sequences[from:to])
			if err == nil {
				c.encoded = append(c.encoded, encoded{first: from, count: to - from, write: write})
			}
			return shiftBlame(err, from)
		},
		func(i int, err error) error { c.reject(i, err); return nil })
	if err == nil {
		x.event(Event{Kind: ChunkProcessed})
	}
	return err
}

// reject records that the writer cannot take an item.
func (c *chunk[O]) reject(i int, err error) *Skipped {
	c.skipped = append(c.skipped, Skipped{Origin: c.origin(i), Sequence: c.sequences[i], Err: err, Phase: WritePhase})
	return &c.skipped[len(c.skipped)-1]
}

// applyTo moves cp past the chunk, whose skipped items have been counted into it already.
func (c *chunk[O]) applyTo(cp *Checkpoint) {
	read := c.readable + c.unreadable
	cp.Counts = cp.Counts.Plus(Counts{
		Read: int64(read), Filtered: int64(c.filtered), Written: int64(read - c.filtered - len(c.skipped)),
	})
	if c.end != nil {
		cp.Position = c.end
	}
	cp.LastSequence, cp.Done = cmp.Or(c.lastSequence, cp.LastSequence), c.last
	cp.Sending, cp.Stopped = 0, false
	for _, changes := range c.changes {
		if len(changes.step)+len(changes.job)+len(changes.result) > 0 {
			changes.applyTo(cp)
			cp.Revision++
		}
	}
}
