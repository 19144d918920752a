package step

import (
	"context"
	"time"
)

// A Backlog is what waits for a step: the items that it has not committed.
type Backlog struct {
	Items int64 `json:"items"`
	// Oldest is when the first of them entered the source.
	Oldest time.Time `json:"oldest,omitzero"`
}

// Plus returns the two backlogs as one.
func (b Backlog) Plus(other Backlog) Backlog {
	if b.Oldest.IsZero() || !other.Oldest.IsZero() && other.Oldest.Before(b.Oldest) {
		b.Oldest = other.Oldest
	}
	b.Items += other.Items
	return b
}

// A Gauge is a [Streaming] source that can tell its backlog whether or not it is being read. Asking changes nothing.
type Gauge interface {
	Backlog(ctx context.Context, x *Execution) (Backlog, error)
}
