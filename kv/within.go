package kv

import (
	"context"
	"iter"
	"strings"
)

// Within returns the part of a store under a prefix, as a store of its own. Closing it does nothing.
func Within(store Store, prefix string) Store { return within{store, prefix + "."} }

type within struct {
	store  Store
	prefix string
}

func (w within) Get(ctx context.Context, key string) (Entry, error) {
	return w.inner(w.store.Get(ctx, w.prefix+key))
}

func (w within) inner(entry Entry, err error) (Entry, error) {
	entry.Key = strings.TrimPrefix(entry.Key, w.prefix)
	return entry, err
}

func (w within) Put(ctx context.Context, key string, value []byte, expected Revision) (Revision, error) {
	return w.store.Put(ctx, w.prefix+key, value, expected)
}

func (w within) Delete(ctx context.Context, key string, expected Revision) error {
	return w.store.Delete(ctx, w.prefix+key, expected)
}

func (w within) List(ctx context.Context, r Range) iter.Seq2[Entry, error] {
	if r.Prefix = w.prefix + r.Prefix; r.After != "" {
		r.After = w.prefix + r.After
	}
	return func(yield func(Entry, error) bool) {
		for entry, err := range w.store.List(ctx, r) {
			if !yield(w.inner(entry, err)) {
				return
			}
		}
	}
}

func (within) Close() error { return nil }
