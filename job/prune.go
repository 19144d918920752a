package job

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// identityAge is the least time for which a finished run still turns a repeated start away.
const identityAge = 400 * 24 * time.Hour

// Retention says how much history each job keeps. The defaults are 30 days and 1,000 runs.
type Retention struct {
	Age  time.Duration
	Runs int
}

// Prune deletes the finished runs that are beyond either limit, and returns their number. It keeps each
// job's newest run, every unfinished run, and every run that has an unresolved skipped item.
func (r *Runner) Prune(ctx context.Context, keep Retention) (pruned int, _ error) {
	keep = Retention{Age: cmp.Or(keep.Age, 30*24*time.Hour), Runs: cmp.Or(keep.Runs, 1000)}
	names, err := r.Names(ctx)
	if err != nil {
		return 0, err
	}
	for _, name := range names {
		count, err := r.pruneRuns(ctx, name, keep)
		if pruned += count; err != nil {
			return pruned, err
		}
	}
	forgotten := func(at time.Time) bool { return !at.IsZero() && time.Since(at) > max(keep.Age, identityAge) }
	return pruned, errors.Join(
		sweep(ctx, r.store, "identity", func(last identityRecord) bool { return last.Status.Finished() && forgotten(last.Ended) }),
		sweep(ctx, r.store, "replaced", func(last replacer) bool { return forgotten(last.At) }),
		sweep(ctx, r.store, "checkpoint", func(c checkpointRecord) bool { return forgotten(c.Buried) }))
}

func (r *Runner) pruneRuns(ctx context.Context, name string, keep Retention) (pruned int, _ error) {
	l, err := load[ledger](ctx, r.store, ledgerKey(name))
	if err != nil {
		return 0, err
	}
	newer := 0
	for run, err := range list[runRecord](ctx, r.store, kv.Range{Prefix: kv.Key("run", name), Reverse: true}) {
		if err != nil {
			return pruned, err
		}
		expired := newer >= keep.Runs || newer > 0 && time.Since(run.value.Ended) > keep.Age
		if newer++; !expired || !run.value.Status.Finished() || l.value.ticket(run.value.ID) != nil {
			continue
		}
		unresolved, err := r.Skipped(ctx, name, Filter{Run: run.value.ID}, Page{Limit: 1})
		if err == nil && len(unresolved) == 0 {
			err = r.erase(ctx, run)
			pruned++
		}
		if err != nil {
			return pruned, err
		}
	}
	return pruned, nil
}

// erase deletes the record last, so that the next prune finishes what a crash cut short.
func (r *Runner) erase(ctx context.Context, run stored[runRecord]) error {
	job, id := run.value.Job, run.value.ID
	prefixes := []string{kv.Key("replay", job, id)}
	for _, s := range run.value.Steps {
		prefixes = append(prefixes, kv.Key(unresolvedShelf, job, s.Name, id), kv.Key(resolvedShelf, job, s.Name, id))
	}
	for _, prefix := range prefixes {
		if err := deleteAll(ctx, r.store, prefix); err != nil {
			return err
		}
	}
	for _, s := range run.value.Steps {
		for _, w := range s.workers() {
			if w.Key == "" {
				continue
			}
			// The checkpoint of a step that did not finish is what keeps a new run from taking up its work.
			found, err := load[checkpointRecord](ctx, r.store, checkpointKey(w.Key))
			if cp := found.value.Checkpoint; err == nil && cp.Run == run.value.ID && cp.Done && !cp.Continuous {
				err = r.bury(ctx, found)
			}
			if err != nil {
				return err
			}
		}
	}
	return deleteUnchanged(ctx, r.store, run)
}

// bury leaves only the generation of a finished checkpoint. A sink may hold one from just before the end,
// and without the generation a new run would take that for work to finish.
func (r *Runner) bury(ctx context.Context, found stored[checkpointRecord]) error {
	last := found.value.Checkpoint
	tombstone := checkpointRecord{Checkpoint: step.Checkpoint{Format: last.Format, Generation: last.Generation}, Buried: time.Now().UTC()}
	if _, err := put(ctx, r.store, found.key, tombstone, found.revision); !errors.Is(err, kv.ErrConflict) {
		return err
	}
	return nil
}

// sweep deletes the entries under a prefix that have expired.
func sweep[T any](ctx context.Context, store kv.Store, prefix string, expired func(T) bool) error {
	for found, err := range list[T](ctx, store, kv.Range{Prefix: prefix}) {
		if err == nil && expired(found.value) {
			err = deleteUnchanged(ctx, store, found)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
