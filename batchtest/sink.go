package batchtest

import (
	"context"
	"slices"
	"sync"

	"github.com/batchd/batchd/step"
)

// A Sink collects items in memory exactly once, as a database would: it keeps its checkpoint with them.
// The zero value is ready to use.
type Sink[T any] struct {
	// Check, if set, is given each slice before it is staged, and its error fails that write.
	Check func(items []T) error

	mu          sync.Mutex
	items       []T
	checkpoints map[string]step.Checkpoint
	owners      map[string]string
}

// Items returns what has been committed.
func (s *Sink[T]) Items() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.items)
}

// Open implements [step.Sink].
func (s *Sink[T]) Open(ctx context.Context, x *step.Execution, saved step.Checkpoint) (step.Writer[T], step.Checkpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owners == nil {
		s.owners, s.checkpoints = map[string]string{}, map[string]step.Checkpoint{}
	}
	if x.Reopening && s.owners[saved.Key] != x.Owner {
		return nil, saved, step.ErrFenced
	}
	s.owners[saved.Key] = x.Owner
	if kept, ok := s.checkpoints[saved.Key]; ok {
		saved = saved.Reconcile(kept)
	}
	saved.Target = "batchtest"
	w := &sinkWriter[T]{sink: s, owner: x.Owner}
	var err error
	w.Writer, saved, err = step.WriteFunc(w.stage).Open(ctx, x, saved)
	return w, saved, err
}

type sinkWriter[T any] struct {
	step.Writer[T]
	sink   *Sink[T]
	owner  string
	staged []T
}

func (w *sinkWriter[T]) stage(_ context.Context, items []T) error {
	if check := w.sink.Check; check != nil {
		if err := check(items); err != nil {
			return err
		}
	}
	w.staged = append(w.staged, items...)
	return nil
}

func (w *sinkWriter[T]) Commit(_ context.Context, cp *step.Checkpoint) error {
	s := w.sink
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owners[cp.Key] != w.owner {
		return step.ErrFenced
	}
	s.items, s.checkpoints[cp.Key], w.staged = append(s.items, w.staged...), *cp, nil
	return nil
}
