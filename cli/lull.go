package cli

import (
	"context"
	"sync"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// A lull holds the jobs of this process still while a backup copies the streams, one after another.
//
// During it the state does not change, so nothing more is acked, and no batch that is read goes on to its
// sink. All that a sink can yet be given was in its source before the lull. Whenever each stream is copied,
// the copies and the state are therefore what a crash at the start of the lull could have left.
type lull struct{ mu sync.RWMutex }

func (l *lull) during(f func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return f()
}

// over returns a store whose writes wait for the end of a lull.
func (l *lull) over(store kv.Store) kv.Store { return lulledStore{store, l} }

// before returns a hook that makes each batch wait for the end of a lull, and then calls next, if that is set.
func (l *lull) before(next func(step.Event)) func(step.Event) {
	return func(e step.Event) {
		if e.Kind == step.ChunkRead {
			l.wait()
		}
		if next != nil {
			next(e)
		}
	}
}

func (l *lull) wait() {
	l.mu.RLock()
	defer l.mu.RUnlock()
}

type lulledStore struct {
	kv.Store
	lull *lull
}

func (s lulledStore) Put(ctx context.Context, key string, value []byte, expected kv.Revision) (kv.Revision, error) {
	s.lull.mu.RLock()
	defer s.lull.mu.RUnlock()
	return s.Store.Put(ctx, key, value, expected)
}

func (s lulledStore) Delete(ctx context.Context, key string, expected kv.Revision) error {
	s.lull.mu.RLock()
	defer s.lull.mu.RUnlock()
	return s.Store.Delete(ctx, key, expected)
}
