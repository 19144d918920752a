package job

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/batchd/batchd/kv"
)

// The stored state. Every value is JSON, and every change is one conditional write of one key.
//
//	format.job                                 the version of this layout
//	ledger.JOB                                 the job's runs that are going, and their owners
//	run.JOB.RUN                                a run and its steps
//	identity.JOB.IDENTITY                      the latest run with those identifying parameters
//	checkpoint.KEY                             a step's checkpoint
//	skipping.JOB                               the names of the steps that have set items aside
//	skipped.JOB.STEP.RUN.WORKER.PASS.INDEX     an item that the step, or a partition of it, set aside
//	resolved.JOB.STEP.RUN.WORKER.PASS.INDEX    such an item once it is resolved, out of the way of the others
//	replay.JOB.RUN.PASS.list.PAGE              the keys of the items that a replay is to send
//	replay.JOB.RUN.PASS.failed.INDEX           those of them that failed again
//	replaced.JOB.OUTPUT                        the step that last replaced a file, by a hash of its path
//	fanout.JOB.RUN.STEP                        the owners of a running step's partitions
//	replica.ID                                 the heartbeat of a process that shares the store
const stateFormat = 1

func ledgerKey(job string) string             { return kv.Key("ledger", job) }
func runKey(job, id string) string            { return kv.Key("run", job, id) }
func identityKey(job, identity string) string { return kv.Key("identity", job, identity) }
func checkpointKey(key string) string         { return "checkpoint." + key }

// ordinal writes a number so that keys sort by it.
func ordinal[N int | int64](n N) string { return fmt.Sprintf("%010d", n) }

func checkFormat(ctx context.Context, store kv.Store) error {
	_, err := update(ctx, store, "format.job", func(format *int) error {
		if *format > stateFormat {
			return errors.New("the state has format " + strconv.Itoa(*format) + ", which a later batchd wrote: upgrade batchd")
		}
		*format = stateFormat
		return nil
	})
	return err
}

// A stored is a decoded entry. One that does not exist has the zero value and the revision kv.Absent.
type stored[T any] struct {
	key      string
	value    T
	revision kv.Revision
}

func (s stored[T]) exists() bool { return s.revision != kv.Absent }

func decode[T any](entry kv.Entry) (stored[T], error) {
	s := stored[T]{key: entry.Key, revision: entry.Revision}
	if err := json.Unmarshal(entry.Value, &s.value); err != nil {
		return s, fmt.Errorf("stored state %s: %w", entry.Key, err)
	}
	return s, nil
}

func load[T any](ctx context.Context, store kv.Store, key string) (stored[T], error) {
	entry, err := store.Get(ctx, key)
	switch {
	case errors.Is(err, kv.ErrNotFound):
		return stored[T]{key: key}, nil
	case err != nil:
		return stored[T]{}, err
	}
	return decode[T](entry)
}

// reload is load that spares decoding an entry which has not changed.
func reload[T any](ctx context.Context, store kv.Store, known stored[T]) (stored[T], error) {
	if entry, err := store.Get(ctx, known.key); err == nil && entry.Revision == known.revision {
		return known, nil
	}
	return load[T](ctx, store, known.key)
}

func put[T any](ctx context.Context, store kv.Store, key string, value T, expected kv.Revision) (kv.Revision, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return 0, err
	}
	return store.Put(ctx, key, data, expected)
}

// update applies change to a value until no other writer comes between. It writes only what changed.
func update[T any](ctx context.Context, store kv.Store, key string, change func(*T) error) (T, error) {
	for {
		s, err := load[T](ctx, store, key)
		if err != nil {
			return s.value, err
		}
		before, _ := json.Marshal(s.value) // It came from JSON.
		if err := change(&s.value); err != nil {
			return s.value, err
		}
		after, err := json.Marshal(s.value)
		if err != nil || bytes.Equal(before, after) {
			return s.value, err
		}
		if _, err := store.Put(ctx, key, after, s.revision); !errors.Is(err, kv.ErrConflict) {
			return s.value, err
		}
	}
}

func list[T any](ctx context.Context, store kv.Store, r kv.Range) iter.Seq2[stored[T], error] {
	return decodeAll[T](store.List(ctx, r))
}

func decodeAll[T any](entries iter.Seq2[kv.Entry, error]) iter.Seq2[stored[T], error] {
	return func(yield func(stored[T], error) bool) {
		for entry, err := range entries {
			var s stored[T]
			if err == nil {
				s, err = decode[T](entry)
			}
			if !yield(s, err) || err != nil {
				return
			}
		}
	}
}

func listAll[T any](ctx context.Context, store kv.Store, prefix string) (all []stored[T], _ error) {
	for s, err := range list[T](ctx, store, kv.Range{Prefix: prefix}) {
		if err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

// writers returns a group for writes of many keys, which share their syncs when they overlap.
func writers(ctx context.Context) (*errgroup.Group, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	return group, ctx
}

func deleteAll(ctx context.Context, store kv.Store, prefix string) error {
	group, ctx := writers(ctx)
	for entry, err := range store.List(ctx, kv.Range{Prefix: prefix}) {
		if err != nil {
			return errors.Join(group.Wait(), err)
		}
		group.Go(func() error { return store.Delete(ctx, entry.Key, kv.Any) })
	}
	return group.Wait()
}

// deleteUnchanged removes an entry unless someone has written it since it was read.
func deleteUnchanged[T any](ctx context.Context, store kv.Store, s stored[T]) error {
	if err := store.Delete(ctx, s.key, s.revision); !errors.Is(err, kv.ErrConflict) {
		return err
	}
	return nil
}
