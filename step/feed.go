package step

import (
	"context"
	"math"
	"sync"
	"time"
)

// A feed turns the batches of a reader into chunks that are ready to write.
type feed[I, O any] struct {
	*chunkWork[I, O]
	engine *engine
	reader Reader[I]
	limit  Limit
	// reading and processing are the two stages' handles on the contexts.
	reading, processing *Execution
	// numbered counts the items read, for a source that does not number them.
	numbered uint64
	// paced is when the items read so far are due, at the step's rate.
	paced time.Time
}

// A fetched is one Read on its way to the processor.
type fetched[I any] struct {
	Batch[I]
	// before counts the items of earlier batches.
	before  uint64
	changes contextChanges
	err     error
}

func (b *fetched[I]) sequence(i int) uint64 {
	if b.Sequences != nil {
		return b.Sequences[i]
	}
	return b.before + uint64(i) + 1
}

// sequencesWithout returns the sequences of the items that are left, count in all. dropped may be nil.
func (b *fetched[I]) sequencesWithout(dropped []bool, count int) []uint64 {
	if b.Sequences != nil && count == len(b.Items) {
		return b.Sequences
	}
	sequences := make([]uint64, 0, count)
	for i := range b.Items {
		if dropped == nil || !dropped[i] {
			sequences = append(sequences, b.sequence(i))
		}
	}
	return sequences
}

func (b *fetched[I]) origin(i int) Origin { return b.originOf(i, b.sequence(i)) }

func (w *chunkWork[I, O]) openFeed(ctx context.Context, e *engine, from Checkpoint) (*feed[I, O], error) {
	f := &feed[I, O]{
		chunkWork: w, engine: e, reading: e.x.stage(), processing: e.x.stage(),
		limit:    Limit{Items: w.opts.Size, Bytes: w.opts.Bytes, Wait: w.opts.Wait},
		numbered: uint64(from.Counts.Read - from.Counts.ReadSkipped),
	}
	f.reading.copies = w.same != nil
	if w.opts.Rate > 0 {
		// A chunk of more than a second's items would make the rate a series of bursts.
		f.limit.Items = int(min(float64(f.limit.Items), math.Ceil(w.opts.Rate)))
	}
	source := w.source
	if e.Replay != nil {
		source = ConvertSource(e.Replay, func(origin Origin) (I, error) { return decode(w.source, origin) })
	}
	var err error
	f.reader, err = source.Open(ctx, f.reading, from)
	return f, err
}

// run sends chunks until one is the last or holds an error. resend is the extent of a chunk that the
// last attempt may have sent.
func (f *feed[I, O]) run(ctx context.Context, resend int, writer Writer[O], out chan<- *chunk[O]) {
	send := func(form func() *chunk[O]) (more bool) {
		var c *chunk[O]
		err := Guard(func() error {
			if c = form(); c.err != nil {
				return c.err
			}
			return c.encode(writer, f.opts, f.processing)
		})
		if err != nil {
			c = &chunk[O]{err: err}
		}
		more = c.err == nil && !c.last
		return sendTo(ctx, out, c) && more
	}
	if resend > 0 && !send(func() *chunk[O] { return f.gatherRead(ctx, resend) }) {
		return
	}
	form := func() *chunk[O] { return f.gatherWritten(ctx) }
	if !f.opts.CountWritten {
		ahead, stop := f.readAhead(ctx)
		defer stop()
		form = func() *chunk[O] { return f.processBatch(ctx, ahead()) }
	}
	for more := true; more; {
		more = send(form)
	}
}

// readAhead reads each batch while the one before it is processed.
func (f *feed[I, O]) readAhead(ctx context.Context) (next func() fetched[I], stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	batches := make(chan fetched[I])
	var reading sync.WaitGroup
	reading.Go(func() {
		for {
			b := f.read(ctx, f.limit)
			if !sendTo(ctx, batches, b) || b.err != nil || b.Last {
				return
			}
		}
	})
	next = func() fetched[I] {
		select {
		case b := <-batches:
			return b
		case <-ctx.Done():
			return fetched[I]{err: ctx.Err()}
		}
	}
	return next, func() { cancel(); reading.Wait() }
}

// gatherWritten forms a chunk by the number of items that pass the processor.
func (f *feed[I, O]) gatherWritten(ctx context.Context) *chunk[O] {
	c := &chunk[O]{}
	for {
		limit := f.limit
		limit.Items -= len(c.items)
		limit.Bytes -= c.bytes
		part := f.processBatch(ctx, f.read(ctx, limit))
		c.extend(part)
		// Another Read of a source that has nothing ready could hold these items back for ever.
		idle := part.readable < limit.Items || f.engine.cursor.Follow && part.progress.Lag == 0
		if c.err != nil || c.last || idle || f.limit.Reached(len(c.items), len(c.skipped), c.bytes) {
			return c
		}
	}
}

// gatherRead forms a chunk of exactly so many items read, however long they take to come.
func (f *feed[I, O]) gatherRead(ctx context.Context, items int) *chunk[O] {
	c := &chunk[O]{}
	for c.err == nil && !c.last && c.readable < items {
		limit := f.limit
		limit.Items = items - c.readable
		c.extend(f.processBatch(ctx, f.read(ctx, limit)))
	}
	return c
}

func (f *feed[I, O]) read(ctx context.Context, limit Limit) (b fetched[I]) {
	b.err = Guard(func() (err error) {
		began := time.Now()
		if b.Batch, err = f.reader.Read(f.reading.attach(ctx), limit); err != nil {
			return err
		}
		b.before, f.numbered = f.numbered, f.numbered+uint64(len(b.Items))
		b.changes = f.reading.takeChanges()
		f.reading.event(Event{Kind: ChunkRead, Progress: b.Progress})
		return f.pace(ctx, began, len(b.Items)+len(b.Bad))
	})
	return b
}

// pace holds items back to the step's rate. Time spent idle earns no burst later.
func (f *feed[I, O]) pace(ctx context.Context, began time.Time, items int) error {
	if f.opts.Rate <= 0 {
		return nil
	}
	if f.paced.Before(began) {
		f.paced = began
	}
	f.paced = f.paced.Add(time.Duration(float64(items) / f.opts.Rate * float64(time.Second)))
	return sleep(ctx, time.Until(f.paced))
}

func sendTo[T any](ctx context.Context, out chan<- T, value T) bool {
	select {
	case out <- value:
		return true
	case <-ctx.Done():
		return false
	}
}
