package step

import (
	"context"
	"encoding/json"
	"time"
)

// A Source opens a reader. It holds settings and no run state: the engine opens it at the start of
// every attempt, and again after every outage.
type Source[T any] interface {
	// Open returns a reader of the items after from.Position, which is empty at the first start. It is
	// called after the sink has been opened, and refuses input that no longer fits the position.
	// What it puts in x.Context is saved before the first Read. ctx lasts until the reader is closed.
	Open(ctx context.Context, x *Execution, from Checkpoint) (Reader[T], error)
}

// A Reader is used by one goroutine, while earlier batches are still being written and acked.
type Reader[T any] interface {
	// Read blocks until it has an item, a new position or the end of the input. The batch, and all
	// that it points to, belongs to the engine afterwards. After an error only Close is called.
	Read(ctx context.Context, limit Limit) (Batch[T], error)
	// Close is called once, after the last Ack.
	Close() error
}

// A Limit says when a batch is complete.
type Limit struct {
	Items int
	Bytes int
	// Wait runs from the first item of the batch, and applies only while the source has nothing ready.
	Wait time.Duration
}

// maxUnreadable bounds a batch of nothing but unreadable items, which do not use up Limit.Items.
const maxUnreadable = 10_000

// Reached reports whether a batch of this many items, unreadable items and bytes is complete.
func (l Limit) Reached(items, unreadable, bytes int) bool {
	return items >= l.Items || bytes >= l.Bytes || unreadable >= maxUnreadable
}

// A Batch is the result of one Read.
type Batch[T any] struct {
	Items []T
	// Bad holds the unreadable items, each with its Origin and Err.
	Bad []Skipped
	// Sequences numbers Items, in rising order and the same way on every attempt. When it is nil the
	// engine numbers the items by counting those of the run, so a Streaming source must set it.
	Sequences []uint64
	// Origin describes Items[i] as it was read. When it is nil, the item's JSON is kept for replay, so
	// the processor must not change what the item points to.
	Origin func(i int) Origin
	// Bytes is the size of the batch as it counts towards Limit.Bytes.
	Bytes int
	// End is where to resume after this batch. It may advance with no items.
	End Position
	// Last says that the input ends with this batch.
	Last     bool
	Progress Progress
	// Ack, if set, is called in batch order once the batch is durable in the sink, and may overlap Read.
	// It can be held for many batches, so it should not keep their data alive. A lost ack is harmless:
	// the next Open moves the source to the checkpoint.
	Ack func(context.Context) error
}

// A Position is a source's own record of where it is, as JSON.
type Position = json.RawMessage

// Progress is a source's estimate of what lies beyond a batch. Zero values mean unknown.
type Progress struct {
	// At is the position for people, such as "ORDERS sequence 4012".
	At string `json:"position,omitempty"`
	// Lag is the number of items left to read.
	Lag int64 `json:"lag,omitempty"`
	// Fraction is the share of the input that has been read, from 0 to 1.
	Fraction float64 `json:"fraction,omitempty"`
	// Oldest is when the first item of the batch entered the source.
	Oldest time.Time `json:"oldest,omitzero"`
}

// An Origin is an item as its source held it: enough to find it, and to read it again.
type Origin struct {
	// Where names the item in errors, such as "ORDERS sequence 4012" or "orders.csv line 7".
	Where    string              `json:"where"`
	Data     []byte              `json:"data"`
	Sequence uint64              `json:"sequence,omitempty"`
	Subject  string              `json:"subject,omitempty"`
	Headers  map[string][]string `json:"headers,omitempty"`
	Time     time.Time           `json:"time,omitzero"`
	File     string              `json:"file,omitempty"`
	Line     int64               `json:"line,omitempty"`
	// Layout is what else the source needs to decode Data, such as a CSV header.
	Layout json.RawMessage `json:"layout,omitempty"`
}

// A Decoder is a Source that can read an item again from its Origin, for replay. Without one, the
// origin's data is decoded as JSON.
type Decoder[T any] interface {
	Decode(Origin) (T, error)
}

// A Streaming source has a position that outlives runs: each run goes on where the last one ended.
type Streaming interface {
	// Cursor does no I/O.
	Cursor(x *Execution) Cursor
	// Prepare makes the source hold on to items from now on, ahead of the first Open.
	Prepare(ctx context.Context, x *Execution) error
	// Seek returns the position just before "first", a sequence or a time, or just after "last". It
	// moves nothing: the next Open does.
	Seek(ctx context.Context, x *Execution, to string) (Position, error)
}

// A Cursor names a position that outlives runs.
type Cursor struct {
	// Name is empty when the source reads a fixed range and keeps no such position.
	Name string
	// Follow says that the input never ends.
	Follow bool
}

// A Sink opens a writer. Like a Source, it holds settings and no run state.
type Sink[T any] interface {
	// Open recovers from whatever the last attempt left, and returns the checkpoint to go on from.
	// A sink that keeps no checkpoint returns saved. One that does fences out earlier owners, stores
	// it under saved.Key, and returns saved.Reconcile(kept). ctx lasts until the writer is closed.
	Open(ctx context.Context, x *Execution, saved Checkpoint) (Writer[T], Checkpoint, error)
}

// A Writer is given each chunk in order: Encode, then its Write, then Commit.
type Writer[T any] interface {
	// Encode prepares items, whose places in the source are sequences. It does no I/O and runs on
	// another goroutine than the other methods, overlapping the commit of the chunk before. It is
	// never given an empty slice, and may keep sequences only until their Commit. An item that cannot be
	// written is reported with [BadAt].
	Encode(items []T, sequences []uint64) (Write, error)
	// Commit makes all that was staged durable, together with the checkpoint if the sink keeps one. It
	// may set cp.Sink first. It is also called with nothing staged, and with cp.Done at the end.
	Commit(ctx context.Context, cp *Checkpoint) error
	// Close discards what is not committed.
	Close() error
}

// A Write stages items[from:to] of one Encode, all or nothing. After a [Bad] error the engine calls it
// again on smaller ranges, in order; [BadAt], with an index into items, shortens that search.
type Write func(ctx context.Context, from, to int) error

// A Holder is a Writer that commits less often than once a chunk. Its input stays unacked until then.
type Holder interface {
	// Due returns when the staged items must be committed. A time that has passed means now. The engine
	// also commits when the input ends and when the step is stopped.
	Due() time.Time
}

// A Resender is a Writer whose target knows a repeated chunk only if it has the same items. The engine
// saves the extent of each chunk before writing it, and after a crash forms that chunk again.
type Resender interface {
	Resends()
}

// A Releaser is a Writer or a Transaction that can drop what it keeps for recovery. Release is called before
// Close, once the state store knows that a step without a cursor is done. Its error is only noted. After a
// crash the sink may still be opened again, with that Done checkpoint.
type Releaser interface {
	Release(context.Context) error
}

// Repeat is a tasklet's answer to whether it must be called again.
type Repeat bool

// The answers of a tasklet.
const (
	Finished    Repeat = false
	Continuable Repeat = true
)

// A TaskletFunc is called until it is Finished, and its contexts are saved after each call. A call cut
// off by a crash is made again. ctx is cancelled when the step is stopped.
type TaskletFunc func(ctx context.Context, x *Execution) (Repeat, error)

// A Task is a tasklet whose effect commits together with its checkpoint, and so happens exactly once.
type Task interface {
	// Open has the duties of [Sink.Open].
	Open(ctx context.Context, x *Execution, saved Checkpoint) (Transaction, Checkpoint, error)
}

// A Transaction is an open Task. Each round is one Call and then one Commit.
type Transaction interface {
	Call(ctx context.Context) (Repeat, error)
	Commit(ctx context.Context, cp *Checkpoint) error
	// Close discards what is not committed.
	Close() error
}
