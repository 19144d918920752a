package step

import "time"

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
}

// A skipBucket counts the skips of one slice of a window, which keeps checkpoints small at any limit.
type skipBucket struct {
	Until time.Time `json:"until"`
	Count int64     `json:"count"`
}
