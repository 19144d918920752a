package step

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// chunked is the work of a chunk step, with its item types erased.
type chunked interface {
	streaming() (Streaming, bool)
	preview(ctx context.Context, e *engine, count int) ([]Sample, error)
}

type chunkWork[I, O any] struct {
	source Source[I]
	// Either process is set, or same, which stands for no processor.
	process func(context.Context, I) (O, error)
	same    func([]I) []O
	sink    Sink[O]
	opts    Options
}

func (w *chunkWork[I, O]) options() Options { return w.opts }

func (w *chunkWork[I, O]) streaming() (Streaming, bool) { return capability[Streaming](w.source) }

// session opens the sink, which says where to go on from, then the source, and runs the pipeline.
func (w *chunkWork[I, O]) session(ctx context.Context, e *engine) (err error) {
	ctx, opened, cancel := e.sessionContext(ctx)
	defer cancel()
	saved, err := e.load(ctx)
	if err != nil {
		return err
	}
	writing := e.x.stage()
	writer, cp, err := w.sink.Open(ctx, writing, saved)
	if err != nil {
		return err
	}
	defer closeInto(&err, writer)
	defer e.release(ctx, &err, writer)
	e.x.Reopening = true
	e.resume(cp)
	// A finished stream step still opens its source, which makes up for a last ack that was lost.
	if cp.Done && !cp.Continuous {
		return e.save(ctx, cp)
	}
	if saved.unsaved && !cp.unsaved && !cp.Continuous {
		// Saved before the source can refuse it, so that abandoning this run gives that work up too.
		if err := e.save(ctx, cp); err != nil {
			return err
		}
		writing.Notef("the sink holds the work of a run that the state store does not know, and that is not marked as finished: "+
			"going on after its %d items. The next run starts from the beginning", cp.Counts.Read)
	}

	feed, err := w.openFeed(ctx, e, cp)
	if err != nil {
		return err
	}
	defer closeInto(&err, feed.reader)
	feed.reading.takeChanges().applyTo(&cp)
	if err := e.save(ctx, cp); err != nil || cp.Done {
		return err
	}
	opened()
	writing.event(Event{Kind: StepOpened, Counts: cp.Counts})

	p := &pipeline[O]{engine: e, writing: writing, writer: writer, next: e.saved, last: e.saved}
	err = p.run(ctx, func(ctx context.Context, out chan<- *chunk[O]) { feed.run(ctx, cp.Sending, writer, out) })
	if w.opts.AtEnd != nil && (err == nil || e.stopped.Err() != nil) {
		w.opts.AtEnd(writing)
	}
	return err
}

// A pipeline keeps the commit rule. Each chunk is
//
//	read, processed and encoded     by the feed, on goroutines of its own
//	written, committed in the sink  by write
//	saved in the store, acked       by settle
//
// The stages work on different chunks at once, but every chunk passes them in that order, and chunks
// pass each stage in the order of the source. A failure travels down the same way, so that all chunks
// before it commit, unless a Holder has them, and none after it does.
type pipeline[O any] struct {
	*engine
	writing *Execution
	writer  Writer[O]

	// last is the checkpoint of the latest commit, and next is that plus the chunks staged since.
	last, next Checkpoint
	staged     commit
	holding    bool
	committed  chan commit
}

// A commit is what remains to be done for the chunks of one sink commit.
type commit struct {
	checkpoint Checkpoint
	added      Counts
	skipped    []Skipped
	acks       []func(context.Context) error
	progress   Progress
	took       time.Duration
}

func (p *pipeline[O]) run(ctx context.Context, feed func(context.Context, chan<- *chunk[O])) error {
	feeding, stopFeeding := context.WithCancel(p.stopped)
	defer stopFeeding()
	chunks := make(chan *chunk[O])
	p.committed = make(chan commit)

	var stages sync.WaitGroup
	var settleErr error
	stages.Go(func() { feed(feeding, chunks) })
	stages.Go(func() {
		for c := range p.committed {
			if settleErr != nil {
				continue
			}
			if settleErr = Guard(func() error { return p.settle(ctx, c) }); settleErr != nil {
				stopFeeding()
			}
		}
	})
	err := Guard(func() error { return p.write(p.writing.attach(ctx), feeding, chunks) })
	stopFeeding()
	close(p.committed)
	stages.Wait()
	return cmp.Or(settleErr, err)
}

// write stages and commits chunks until the input ends or the feed is stopped.
func (p *pipeline[O]) write(ctx, feeding context.Context, chunks <-chan *chunk[O]) error {
	holder, holds := capability[Holder](p.writer)
	var due <-chan time.Time
	for !p.last.Done {
		if feeding.Err() != nil {
			if p.stopped.Err() != nil && p.next.Target != "" {
				p.next.Stopped, p.holding = true, true
			}
			return cmp.Or(p.commit(ctx), feeding.Err())
		}
		select {
		case <-feeding.Done():
			continue
		case <-due:
		case c := <-chunks:
			if err := p.stage(ctx, c); err != nil {
				return err
			}
			if holds && !c.last {
				if wait := time.Until(holder.Due()); wait > 0 {
					due = time.After(wait)
					continue
				}
			}
		}
		due = nil
		if err := p.commit(ctx); err != nil {
			return err
		}
	}
	return nil
}

// stage writes a chunk and stores the items that it sets aside, none of which shows until the commit.
func (p *pipeline[O]) stage(ctx context.Context, c *chunk[O]) error {
	if c.err != nil {
		return c.err
	}
	began := time.Now()
	p.holding = true
	for i := range c.skipped {
		if err := p.admit(&p.next, &c.skipped[i]); err != nil {
			return err
		}
	}
	if err := p.announce(ctx, c); err != nil {
		return err
	}
	for _, part := range c.encoded {
		err := isolate(part.count, p.blamesItem,
			func(from, to int) error { return part.write(ctx, from, to) },
			func(i int, err error) error { return p.admit(&p.next, c.reject(part.first+i, err)) })
		if err != nil {
			return err
		}
	}
	p.writing.event(Event{Kind: ChunkWritten})
	if err := p.setAside(ctx, c.skipped); err != nil {
		return err
	}

	c.changes = append(c.changes, p.writing.takeChanges())
	c.applyTo(&p.next)
	p.staged.skipped = append(p.staged.skipped, c.skipped...)
	p.staged.acks = append(p.staged.acks, c.acks...)
	p.staged.progress = c.progress
	p.staged.took += time.Since(began)
	return nil
}

// announce saves the extent of a chunk before a Resender sends it.
func (p *pipeline[O]) announce(ctx context.Context, c *chunk[O]) error {
	if _, resends := capability[Resender](p.writer); !resends || len(c.encoded) == 0 {
		return nil
	}
	cp := p.last
	cp.Sending = c.readable
	return p.save(ctx, cp)
}

func (p *pipeline[O]) blamesItem(err error) bool {
	class := p.opts.classOf(err)
	return class == ClassBad || class == ClassOutage && p.spent
}

func (p *pipeline[O]) setAside(ctx context.Context, items []Skipped) error {
	if len(items) == 0 {
		return nil
	}
	if err := p.Store.SaveSkipped(ctx, items); err != nil || p.opts.Skip.Forward == nil {
		return err
	}
	shown := slices.Clone(items)
	for i := 0; p.Conceal != nil && i < len(shown); i++ {
		shown[i] = p.Conceal(shown[i])
	}
	return p.opts.Skip.Forward(ctx, p.writing, p.next, shown)
}

// commit commits what is staged in the sink, and hands it on to be settled.
func (p *pipeline[O]) commit(ctx context.Context) error {
	if !p.holding {
		return nil
	}
	began := time.Now()
	p.next.Serial++
	if p.next.Counts.Read > p.last.Counts.Read {
		p.next.Counts.Commits++
	}
	if err := p.writer.Commit(ctx, &p.next); err != nil {
		return err
	}
	p.writing.takeChanges().applyTo(&p.next)
	p.commits++
	p.spent = false
	p.writing.event(Event{Kind: SinkCommitted})

	c := p.staged
	c.checkpoint, c.added, c.took = p.next, p.next.Counts.minus(p.last.Counts), c.took+time.Since(began)
	p.last, p.staged, p.holding = p.next, commit{}, false
	// Where the store has the only checkpoint, the next chunk waits for it: a crash then repeats one
	// chunk at most.
	if _, resends := capability[Resender](p.writer); resends || c.checkpoint.Target == "" {
		return p.settle(ctx, c)
	}
	p.committed <- c
	return nil
}

// settle saves the checkpoint of a commit, and only then acks its input.
func (p *pipeline[O]) settle(ctx context.Context, c commit) error {
	if err := p.save(ctx, c.checkpoint); err != nil {
		return err
	}
	for i := range c.skipped {
		p.writing.event(Event{Kind: ItemSkipped, Skipped: &c.skipped[i]})
	}
	p.writing.event(Event{Kind: CheckpointSaved, Counts: c.checkpoint.Counts, Added: c.added, Progress: c.progress, Duration: c.took})
	for _, ack := range c.acks {
		if err := ack(ctx); err != nil {
			return err
		}
	}
	p.writing.event(Event{Kind: ChunkAcked})
	return nil
}
