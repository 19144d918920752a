package step

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// Range reads the integers from first to last, both included.
func Range(first, last int) Source[int] {
	return indexed[int]{count: max(last-first+1, 0), at: func(i int) int { return first + i }}
}

// List reads the given items, which must be the same on every attempt of a run.
func List[T any](items ...T) Source[T] {
	return indexed[T]{count: len(items), at: func(i int) T { return items[i] }}
}

type indexed[T any] struct {
	count, next int
	at          func(int) T
}

func (s indexed[T]) Open(_ context.Context, _ *Execution, from Checkpoint) (_ Reader[T], err error) {
	s.next, err = countAt(from.Position)
	return &s, err
}

func (s *indexed[T]) Read(_ context.Context, limit Limit) (Batch[T], error) {
	items := make([]T, max(min(limit.Items, s.count-s.next), 0))
	for i := range items {
		items[i] = s.at(s.next + i)
	}
	s.next += len(items)
	progress := Progress{Lag: int64(max(s.count-s.next, 0)), Fraction: float64(s.next) / float64(max(s.count, 1))}
	return Batch[T]{Items: items, End: positionOf(s.next), Last: s.next >= s.count, Progress: progress}, nil
}

func (s *indexed[T]) Close() error { return nil }

func positionOf(count int) Position { return strconv.AppendInt(nil, int64(count), 10) }

func countAt(position Position) (count int, _ error) {
	if len(position) > 0 && json.Unmarshal(position, &count) != nil {
		return 0, errors.New("the step began with another kind of reader: put it back, or abandon the run")
	}
	return count, nil
}

// An ItemReader reads one item a call. It returns [io.EOF] after the last, and a [Bad] error for an
// item that is unreadable, which it has then passed.
type ItemReader[T any] interface {
	Read(ctx context.Context) (T, error)
	Close() error
}

// OneByOne makes a source of an ItemReader, which must give the same items each time it is opened. To
// resume, it reads past the items that are committed.
func OneByOne[T any](open func(ctx context.Context, x *Execution) (ItemReader[T], error)) Source[T] {
	return oneByOne[T](open)
}

type oneByOne[T any] func(context.Context, *Execution) (ItemReader[T], error)

func (open oneByOne[T]) Open(ctx context.Context, x *Execution, from Checkpoint) (Reader[T], error) {
	committed, err := countAt(from.Position)
	if err != nil {
		return nil, err
	}
	reader, err := open(ctx, x)
	if err != nil {
		return nil, err
	}
	r := &itemBatcher[T]{ItemReader: reader, x: x, committed: committed, spare: make(chan Batch[T], chunksInFlight)}
	for range chunksInFlight {
		r.spare <- Batch[T]{}
	}
	return r, nil
}

type itemBatcher[T any] struct {
	ItemReader[T]
	x               *Execution
	committed, read int
	// spare holds the batches that are acked. Allocating each anew costs more than reading cheap items does.
	spare chan Batch[T]
}

// chunksInFlight is one for each stage of the pipeline.
const chunksInFlight = 4

// emptyBatch returns a batch with room for so many items, which its Ack hands back if it is a spare.
func (r *itemBatcher[T]) emptyBatch(room int) (b Batch[T]) {
	spare := false
	select {
	case b, spare = <-r.spare:
	default:
	}
	if r.x.copies {
		b.Items = nil // The writer may have kept them.
	}
	b = Batch[T]{Items: slices.Grow(b.Items[:0], room), Sequences: slices.Grow(b.Sequences[:0], room)}
	if used := b; spare {
		b.Ack = func(context.Context) error { r.spare <- used; return nil }
	}
	return b
}

func (r *itemBatcher[T]) Read(ctx context.Context, limit Limit) (Batch[T], error) {
	if err := r.passCommitted(ctx); err != nil {
		return Batch[T]{}, err
	}
	b := r.emptyBatch(min(limit.Items, 1<<16))
	items, sequences := b.Items, b.Sequences
	var bad []Skipped
	reader, read, last := r.ItemReader, r.read, false
	for !last && len(items) < limit.Items && len(bad) < maxUnreadable {
		item, err := reader.Read(ctx)
		switch {
		case err == nil:
			read++
			items, sequences = append(items, item), append(sequences, uint64(read))
		case errors.Is(err, io.EOF):
			last = true
		case r.x.classOf(err) == ClassBad:
			read++
			bad = append(bad, Skipped{Origin: Origin{Where: fmt.Sprintf("item %d", read), Sequence: uint64(read)}, Err: err})
		default:
			return Batch[T]{}, fmt.Errorf("item %d: %w", read+1, err)
		}
	}
	r.read = read
	return Batch[T]{Items: items, Sequences: sequences, Bad: bad, End: positionOf(read), Last: last, Ack: b.Ack}, nil
}

func (r *itemBatcher[T]) passCommitted(ctx context.Context) error {
	if r.read >= r.committed {
		return nil
	}
	// What the reader writes to the contexts on its way is in the checkpoint already.
	defer r.x.keepContexts()()
	for ; r.read < r.committed; r.read++ {
		_, err := r.ItemReader.Read(ctx)
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("the input ends after %d items, but %d are committed: restore it, or abandon the run", r.read, r.committed)
		}
		if err != nil && r.x.classOf(err) != ClassBad {
			return err
		}
	}
	return nil
}

// WriteFunc makes a sink of a function that writes a slice, all of it or none. After a [Bad] error it is
// called with smaller slices. It is at least once: a chunk whose checkpoint was not saved comes again.
func WriteFunc[T any](write func(ctx context.Context, items []T) error) Sink[T] {
	return plainSink[T]{write: write}
}

type plainSink[T any] struct {
	nothingToCommit
	write func(context.Context, []T) error
}

func (s plainSink[T]) Open(_ context.Context, _ *Execution, saved Checkpoint) (Writer[T], Checkpoint, error) {
	return s, saved, nil
}

func (s plainSink[T]) Encode(items []T, _ []uint64) (Write, error) {
	return func(ctx context.Context, from, to int) error {
		return shiftBlame(s.write(ctx, items[from:to]), from)
	}, nil
}
