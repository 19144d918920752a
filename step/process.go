package step

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
		c.lastSequence = b.Sequences[len(b.Items)-1]
	}
	for i := range c.skipped {
		c.skipped[i].Phase = ReadPhase
		c.lastSequence = max(c.lastSequence, c.skipped[i].Origin.Sequence)
	}

	if f.same != nil {
		c.items, c.sequences, c.origin = f.same(b.Items), b.Sequences, b.origin
	} else if err := f.keepPassing(f.processing.attach(ctx), b.Batch, c); err != nil {
		return &chunk[O]{err: err}
	}
	c.changes = []contextChanges{b.changes, f.processing.takeChanges()}
	return c
}

// keepPassing fills c with the results of the items that the processor neither drops nor rejects.
func (f *feed[I, O]) keepPassing(ctx context.Context, b Batch[I], c *chunk[O]) error {
	results, errs, err := f.processAll(ctx, b)
	if err != nil {
		return err
	}
	c.items, c.sequences, c.origin = results, b.Sequences, b.origin
	if errs == nil {
		return nil
	}
	kept, sequences := make([]int32, 0, len(results)), make([]uint64, 0, len(results))
	for i, err := range errs {
		switch {
		case err == nil:
			results[len(kept)] = results[i]
			kept, sequences = append(kept, int32(i)), append(sequences, b.Sequences[i])
		case isFiltered(err):
			c.filtered++
		default:
			c.skipped = append(c.skipped, Skipped{Origin: b.origin(i), Sequence: b.Sequences[i], Err: err, Phase: ProcessPhase})
		}
	}
	c.items, c.sequences = results[:len(kept)], sequences
	c.origin = func(i int) Origin { return b.origin(int(kept[i])) }
	return nil
}

// processAll calls the processor on every item. errs has the error of each that is filtered or bad, and
// may be nil if there is none; any other error ends the batch.
func (f *feed[I, O]) processAll(ctx context.Context, b Batch[I]) (results []O, errs []error, _ error) {
	results = make([]O, len(b.Items))
	span := func(ctx context.Context, from, to int) error {
		done := ctx.Done()
		for i := from; i < to; i++ {
			select {
			case <-done:
				return ctx.Err()
			default:
			}
			var err error
			if results[i], err = f.process(ctx, b.Items[i]); err == nil {
				continue
			}
			if !isFiltered(err) {
				results[i], err = f.retryItem(ctx, b.Items[i], err)
				if err != nil && !f.mayDrop(err) {
					return Fatal(fmt.Errorf("%s: %w", b.origin(i).Where, err))
				}
			}
			if errs == nil {
				errs = make([]error, len(results))
			}
			errs[i] = err
		}
		return nil
	}
	if f.opts.Workers == 1 {
		err := span(ctx, 0, len(results))
		return results, errs, err
	}
	errs = make([]error, len(results))
	return results, errs, inParallel(ctx, f.opts.Workers, len(results), span)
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

// mayDrop reports whether a processor's last word on an item leaves the rest of its chunk to go on.
func (f *feed[I, O]) mayDrop(err error) bool {
	if isFiltered(err) {
		return true
	}
	class := f.opts.classOf(err)
	return class == ClassBad || class == ClassOutage && f.engine.opts.Skip.Policy != nil
}

func isFiltered(err error) bool {
	return err == ErrFilter || errors.Is(err, ErrFilter) //nolint:errorlint // The comparison is the hot path.
}

// inParallel covers 0..count with spans that are small enough for slow items to even out.
func inParallel(ctx context.Context, workers, count int, span func(ctx context.Context, from, to int) error) error {
	size := max(1, count/(workers*8))
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(workers, count) {
		group.Go(func() error {
			for {
				from := int(taken.Add(int64(size))) - size
				if from >= count {
					return nil
				}
				if err := Guard(func() error { return span(ctx, from, min(from+size, count)) }); err != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}

func (b Batch[T]) origin(i int) Origin {
	if b.Origin != nil {
		return b.Origin(i)
	}
	origin := Origin{Where: "an item"}
	if b.Sequences != nil {
		origin.Where, origin.Sequence = fmt.Sprintf("item %d", b.Sequences[i]), b.Sequences[i]
	}
	var err error
	if origin.Data, err = json.Marshal(b.Items[i]); err != nil {
		origin.Data = fmt.Append(nil, b.Items[i])
	}
	return origin
}
