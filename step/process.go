package step

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sort"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// processBatch passes a batch through the processor, and returns it as a chunk not yet encoded.
func (f *feed[I, O]) processBatch(ctx context.Context, b fetched[I]) *chunk[O] {
	if b.err != nil {
		return &chunk[O]{err: b.err}
	}
	c := &chunk[O]{
		readable: len(b.Items), unreadable: len(b.Bad), bytes: b.Bytes, skipped: b.Bad,
		end: b.End, last: b.Last, progress: b.Progress,
	}
	if b.Ack != nil {
		c.acks = append(c.acks, b.Ack)
	}
	if len(b.Items) > 0 {
		c.lastSequence = b.sequence(len(b.Items) - 1)
	}
	for i, bad := range c.skipped {
		if err := Bad(bad.Err); f.opts.classOf(err) != ClassBad {
			return &chunk[O]{err: fmt.Errorf("%s: %w", bad.Origin.Where, err)}
		}
		c.skipped[i].Phase = ReadPhase
		c.lastSequence = max(c.lastSequence, bad.Origin.Sequence)
	}

	if f.same != nil {
		c.items, c.sequences, c.origin = f.same(b.Items), b.sequencesWithout(nil, len(b.Items)), b.origin
	} else if err := f.keepPassing(f.processing.attach(ctx), &b, c); err != nil {
		return &chunk[O]{err: err}
	}
	c.changes = []contextChanges{b.changes, f.processing.takeChanges()}
	return c
}

// A span is a run of a batch's items that one goroutine processes. The results of those that pass are
// packed at the start of the same run of the chunk.
type span struct {
	from, to         int
	passed, filtered int
	skipped          []Skipped
}

// keepPassing fills c with the results of the items that the processor neither drops nor rejects.
func (f *feed[I, O]) keepPassing(ctx context.Context, b *fetched[I], c *chunk[O]) error {
	results, dropped := make([]O, len(b.Items)), make([]bool, len(b.Items))
	spans := split(len(b.Items), f.opts.Workers)
	err := inParallel(ctx, f.opts.Workers, spans, func(ctx context.Context, s *span) error {
		return f.processSpan(ctx, b, s, results[s.from:s.to], dropped[s.from:s.to])
	})
	if err != nil {
		return err
	}
	passed := 0
	for _, s := range spans {
		if passed < s.from {
			copy(results[passed:], results[s.from:s.from+s.passed])
		}
		passed, c.filtered, c.skipped = passed+s.passed, c.filtered+s.filtered, append(c.skipped, s.skipped...)
	}
	sequences := b.sequencesWithout(dropped, passed)
	c.items, c.sequences = results[:passed], sequences
	c.origin = func(i int) Origin {
		return b.origin(sort.Search(len(b.Items), func(read int) bool { return b.sequence(read) >= sequences[i] }))
	}
	return nil
}

// processSpan calls the processor on each item of a span. An error that drops no item ends the batch.
func (f *feed[I, O]) processSpan(ctx context.Context, b *fetched[I], s *span, results []O, dropped []bool) error {
	// Asking ctx about every item would cost more than a cheap processor does.
	var ended atomic.Bool
	defer context.AfterFunc(ctx, func() { ended.Store(true) })()
	process, passed := f.process, 0
	for i, item := range b.Items[s.from:s.to] {
		if ended.Load() {
			return ctx.Err()
		}
		result, err := process(ctx, item)
		if err != nil && !isFiltered(err) {
			result, err = f.retryItem(ctx, item, err)
		}
		if err == nil {
			results[passed] = result
			passed++
		} else if dropped[i] = true; !isFiltered(err) {
			if err := f.skip(b, s, s.from+i, err); err != nil {
				return err
			}
		}
	}
	s.passed, s.filtered = passed, s.to-s.from-passed-len(s.skipped)
	return nil
}

// retryItem retries an outage on the item alone, which spares the other items a second call.
func (f *feed[I, O]) retryItem(ctx context.Context, item I, err error) (result O, _ error) {
	var retry *retrier
	for err != nil && !isFiltered(err) && f.opts.classOf(err) == ClassOutage {
		if retry == nil {
			retry = f.engine.newRetrier()
		}
		if err := retry.wait(ctx, err); err != nil {
			return result, err
		}
		result, err = f.process(ctx, item)
	}
	return result, err
}

// skip adds an item to those that a span sets aside, unless the processor's error must fail the step.
func (f *feed[I, O]) skip(b *fetched[I], s *span, i int, err error) error {
	if class := f.opts.classOf(err); class != ClassBad && (class != ClassOutage || f.engine.opts.Skip.Policy == nil) {
		return Fatal(fmt.Errorf("%s: %w", b.origin(i).Where, err))
	}
	s.skipped = append(s.skipped, Skipped{Origin: b.origin(i), Sequence: b.sequence(i), Err: err, Phase: ProcessPhase})
	return nil
}

func isFiltered(err error) bool {
	return err == ErrFilter || errors.Is(err, ErrFilter) //nolint:errorlint // The comparison is the hot path.
}

// split covers 0..count with spans that are small enough for slow items to even out among the workers.
func split(count, workers int) (spans []span) {
	size := count
	if workers > 1 {
		size = max(1, count/(workers*8))
	}
	for from := 0; from < count; from += size {
		spans = append(spans, span{from: from, to: min(from+size, count)})
	}
	return spans
}

func inParallel(ctx context.Context, workers int, spans []span, do func(context.Context, *span) error) error {
	if len(spans) == 1 {
		return do(ctx, &spans[0])
	}
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(workers, len(spans)) {
		group.Go(func() error {
			for i := taken.Add(1) - 1; i < int64(len(spans)); i = taken.Add(1) - 1 {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := Guard(func() error { return do(ctx, &spans[i]) }); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// originOf describes an item whose sequence is given, or is 0 for unknown.
func (b *Batch[T]) originOf(i int, sequence uint64) Origin {
	if b.Origin != nil {
		return b.Origin(i)
	}
	origin := Origin{Where: "an item"}
	if sequence > 0 {
		origin.Where, origin.Sequence = fmt.Sprintf("item %d", sequence), sequence
	}
	var err error
	if origin.Data, err = json.Marshal(b.Items[i]); err != nil {
		origin.Data = fmt.Append(nil, b.Items[i])
	}
	return origin
}
