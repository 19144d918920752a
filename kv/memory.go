package kv

import (
	"context"
	"iter"
	"slices"
	"sync"
)

// Memory returns a store that lasts as long as the process, for tests and for jobs that need no restart.
func Memory() Store { return &memoryStore{entries: map[string]Entry{}} }

type memoryStore struct {
	mu       sync.Mutex
	entries  map[string]Entry
	revision Revision
}

func (s *memoryStore) Get(_ context.Context, key string) (Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry, ok := s.entries[key]
	if !ok {
		return Entry{}, ErrNotFound
	}
	entry.Value = slices.Clone(entry.Value)
	return entry, nil
}

func (s *memoryStore) Put(_ context.Context, key string, value []byte, expected Revision) (Revision, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if expected != Any && s.entries[key].Revision != expected {
		return 0, ErrConflict
	}
	s.revision++
	s.entries[key] = Entry{Key: key, Value: slices.Clone(value), Revision: s.revision}
	return s.revision, nil
}

func (s *memoryStore) Delete(_ context.Context, key string, expected Revision) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if expected != Any && s.entries[key].Revision != expected {
		return ErrConflict
	}
	delete(s.entries, key)
	return nil
}

func (s *memoryStore) List(ctx context.Context, r Range) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for _, key := range s.keysIn(r) {
			if entry, err := s.Get(ctx, key); err == nil && !yield(entry, nil) {
				return
			}
		}
	}
}

func (s *memoryStore) keysIn(r Range) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	low, high := r.bounds()
	var keys []string
	for key := range s.entries {
		if low <= key && key < high {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	if r.Reverse {
		slices.Reverse(keys)
	}
	return keys
}

func (s *memoryStore) Close() error { return nil }
