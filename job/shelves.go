package job

import (
	"context"
	"iter"
	"maps"
	"regexp"
	"strings"

	"github.com/batchd/batchd/kv"
)

type skippedItems = iter.Seq2[stored[skippedRecord], error]

// skipped yields the items that a filter selects. An item shows only once its chunk has committed, which
// is when its index is below the count in its step's checkpoint.
func (r *Runner) skipped(ctx context.Context, name string, filter Filter, after string) skippedItems {
	return func(yield func(stored[skippedRecord], error) bool) {
		var run string
		var committed map[string]int64
		for found, err := range r.shelved(ctx, name, filter, after) {
			if err == nil && !filter.matches(found.value.SkippedItem) {
				continue
			}
			if err == nil && found.value.Run != run {
				run = found.value.Run
				committed, err = r.committedSkips(ctx, name, run)
			}
			if err == nil && found.value.ResolvedBy == "" {
				if prefix, _, _ := strings.CutLast(found.key, "."); found.value.Index >= committed[prefix] {
					continue
				}
				// The listing may have read what an aborted chunk left, before the count passed it.
				found, err = reload(ctx, r.store, found)
				if err == nil && (!found.exists() || !filter.matches(found.value.SkippedItem)) {
					continue
				}
			}
			if !yield(found, err) || err != nil {
				return
			}
		}
	}
}

// committedSkips returns the skip counts of a run's steps, by the prefix of their items.
func (r *Runner) committedSkips(ctx context.Context, name, id string) (map[string]int64, error) {
	run, err := load[runRecord](ctx, r.store, runKey(name, id))
	if err == nil {
		err = r.catchUp(ctx, &run.value)
	}
	counts := map[string]int64{}
	for _, s := range run.value.Steps {
		maps.Copy(counts, s.EarlierSkips)
		for _, w := range s.workers() {
			counts[skippedPrefix(&run.value, w)] = w.State.Counts.Skipped
		}
	}
	return counts, err
}

// shelved yields the stored items in the order of their ids, and reads no others than those of the filter's
// step, run and shelves.
func (r *Runner) shelved(ctx context.Context, name string, filter Filter, after string) skippedItems {
	steps, err := load[[]string](ctx, r.store, skippingKey(name))
	all := skippedItems(func(yield func(stored[skippedRecord], error) bool) {
		if err != nil {
			yield(stored[skippedRecord]{}, err)
		}
	})
	shelves := []string{unresolvedShelf}
	if filter.Resolved {
		shelves = append(shelves, resolvedShelf)
	}
	for _, shelf := range shelves {
		for _, stepName := range steps.value {
			if filter.Step == "" || filter.Step == stepName {
				all = mergeByID(all, r.onShelf(ctx, kv.Key(shelf, name, stepName), filter, after))
			}
		}
	}
	return all
}

func (r *Runner) onShelf(ctx context.Context, shelf string, filter Filter, after string) skippedItems {
	if filter.ID != "" {
		return func(yield func(stored[skippedRecord], error) bool) {
			if !itemID.MatchString(filter.ID) || filter.ID <= after {
				return
			}
			found, err := load[skippedRecord](ctx, r.store, shelf+"."+filter.ID)
			if err != nil || found.exists() && (filter.Run == "" || filter.Run == found.value.Run) {
				yield(found, err)
			}
		}
	}
	within := kv.Range{Prefix: shelf}
	if filter.Run != "" {
		within.Prefix += "." + kv.Key(filter.Run)
	}
	if after != "" {
		within.After = shelf + "." + after
	}
	return decodeAll[skippedRecord](mayContain(r.store.List(ctx, within), filter.Match))
}

// itemID keeps what is no key, such as a wildcard, away from the store.
var itemID = regexp.MustCompile(`^[\w=-]+(\.[\w=-]+){3}$`)

// mergeByID merges two ordered lists. Of an item that is in both it yields the first's.
func mergeByID(first, second skippedItems) skippedItems {
	return func(yield func(stored[skippedRecord], error) bool) {
		next, stop := iter.Pull2(first)
		defer stop()
		ahead, aheadErr, more := next()
		for found, err := range second {
			repeated := false
			for ; more && (aheadErr != nil || ahead.value.ID <= found.value.ID); ahead, aheadErr, more = next() {
				if repeated = aheadErr == nil && ahead.value.ID == found.value.ID; !yield(ahead, aheadErr) {
					return
				}
			}
			if !repeated && !yield(found, err) {
				return
			}
		}
		for more && yield(ahead, aheadErr) {
			ahead, aheadErr, more = next()
		}
	}
}
