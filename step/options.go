package step

import (
	"cmp"
	"context"
	"time"
)

// Options tune a chunk step; a tasklet uses Retry and Classify alone. The zero value is the defaults.
type Options struct {
	// Size, Bytes and Wait close a chunk, whichever comes first. They default to 5000, 8 MiB and 50 ms.
	Size  int
	Bytes int
	Wait  time.Duration
	// CountWritten makes Size count the items that passed the processor, and not those read.
	CountWritten bool
	// Workers is the number of goroutines that call the processor. Output order is kept.
	Workers int
	// Rate is the most items to read in a second; 0 is no limit.
	Rate float64

	Skip  Skip
	Retry Retry
	// Classify overrides the class of errors, but for those marked [Fatal] and where it returns
	// Unclassified.
	Classify func(error) Class
	// AtEnd is called when the step or its preview has read its last item, or is stopped. What it
	// writes to the contexts is not saved.
	AtEnd func(*Execution)
}

// Skip says how many bad items a step sets aside.
type Skip struct {
	// Limit counts over reading, processing and writing, in all attempts of a run. One more fails the step.
	Limit int
	// Per makes Limit apply to any period of this length.
	Per time.Duration
	// Policy replaces Limit. It is asked about each bad item, and about an outage of the processor or the
	// writer that has used up its retries, with the number of items skipped so far.
	Policy func(err error, skipped int64) bool
	// Forward is given the items that a chunk sets aside, before that chunk commits and again if it is
	// retried. An error from it holds the chunk back.
	Forward func(ctx context.Context, x *Execution, cp Checkpoint, items []Skipped) error
}

// Retry says how long a step waits for an outage to pass. A step that follows its source waits for
// ever, unless For or Attempts is set.
type Retry struct {
	// For defaults to 5 minutes, Backoff to 200 ms, and MaxBackoff to 30 s.
	For, Backoff, MaxBackoff time.Duration
	// Attempts caps the tries, the first included; 0 is no cap.
	Attempts int
}

func (o Options) withDefaults() Options {
	o.Size = cmp.Or(max(o.Size, 0), 5000)
	o.Bytes = cmp.Or(max(o.Bytes, 0), 8<<20)
	o.Wait = cmp.Or(max(o.Wait, 0), 50*time.Millisecond)
	o.Workers = max(o.Workers, 1)
	o.Retry.Backoff = cmp.Or(o.Retry.Backoff, 200*time.Millisecond)
	o.Retry.MaxBackoff = cmp.Or(o.Retry.MaxBackoff, max(30*time.Second, o.Retry.Backoff))
	return o
}

func (o Options) classOf(err error) Class {
	class := ClassOf(err)
	if class != ClassFatal && o.Classify != nil {
		class = cmp.Or(o.Classify(err), class)
	}
	return cmp.Or(class, ClassFatal)
}
