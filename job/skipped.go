package job

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// A SkippedItem is an item that a step set aside, with its original bytes.
type SkippedItem struct {
	ID   string `json:"id"`
	Run  string `json:"run"`
	Step string `json:"step"`
	// Partition is set for an item of a partitioned step.
	Partition *step.Partition `json:"partition,omitempty"`
	Phase     step.Phase      `json:"phase"`
	Error     string          `json:"error"`
	At        time.Time       `json:"at"`
	Origin    step.Origin     `json:"origin"`
	// ResolvedBy is the replay that the item passed in, or "dismissed".
	ResolvedBy string `json:"resolved_by,omitempty"`
}

type skippedRecord struct {
	SkippedItem
	Index int64 `json:"index"`
	// Sequence is the item's place in the list of a replay, from 1.
	Sequence uint64 `json:"sequence,omitempty"`
}

// A Filter selects skipped items. The zero value selects all that are unresolved.
type Filter struct {
	Run  string `json:"run,omitempty"`
	Step string `json:"step,omitempty"`
	// ID selects one item.
	ID string `json:"id,omitempty"`
	// Match is text that the item's error, position or bytes must contain.
	Match string `json:"match,omitempty"`
	// Resolved also lists the items that are resolved. They are never replayed.
	Resolved bool `json:"resolved,omitempty"`
}

func (f Filter) selects(item SkippedItem) bool {
	return (f.Resolved || item.ResolvedBy == "") && (f.Step == "" || f.Step == item.Step) && (f.ID == "" || f.ID == item.ID) &&
		(strings.Contains(item.Error, f.Match) || strings.Contains(item.Origin.Where, f.Match) || bytes.Contains(item.Origin.Data, []byte(f.Match)))
}

// skippedPrefix returns what the keys of the items of one pass of a step or partition begin with.
func skippedPrefix(run *runRecord, s *stepRecord) string {
	if run.Kind == ReplayKind {
		return replayPrefix(run, s) + ".failed"
	}
	return kv.Key("skipped", run.Job, run.ID, s.Name, ordinal(s.Pass))
}

func (s *stepStore) SaveSkipped(ctx context.Context, items []step.Skipped) error {
	// These writes are unconditional, so an owner that has lost its place must not make them.
	if err := s.owns(ctx); err != nil {
		return err
	}
	prefix, now := skippedPrefix(s.record, s.rec), time.Now().UTC()
	group, ctx := writers(ctx)
	for _, item := range items {
		key := prefix + "." + ordinal(item.Index)
		item.Origin.Where = s.secrets.text(item.Origin.Where)
		record := skippedRecord{Index: item.Index, Sequence: item.Sequence, SkippedItem: SkippedItem{
			ID: strings.TrimPrefix(key, kv.Key("skipped", s.job.Name)+"."), Run: s.record.ID, Step: s.x.StepName, Partition: s.x.Partition,
			Phase: item.Phase, Error: s.secrets.message(item.Err), At: now, Origin: item.Origin,
		}}
		group.Go(func() error { _, err := put(ctx, s.store, key, record, kv.Any); return err })
	}
	return group.Wait()
}

// Skipped returns a page of the items that a job has set aside, oldest run first.
func (r *Runner) Skipped(ctx context.Context, name string, filter Filter, page Page) ([]SkippedItem, error) {
	items := []SkippedItem{}
	for found, err := range r.skipped(ctx, name, filter, page.After) {
		if err != nil {
			return nil, err
		}
		if items = append(items, found.value.SkippedItem); len(items) == page.limit() {
			break
		}
	}
	return items, nil
}

// Dismiss marks skipped items as resolved without sending them anywhere, and returns their number.
func (r *Runner) Dismiss(ctx context.Context, name string, filter Filter) (count int, _ error) {
	filter.Resolved = false
	group, ctx := writers(ctx)
	for found, err := range r.skipped(ctx, name, filter, "") {
		if err != nil {
			return count, errors.Join(group.Wait(), err)
		}
		count++
		group.Go(func() error {
			return r.amend(ctx, found.key, func(item *SkippedItem) { item.ResolvedBy = "dismissed" })
		})
	}
	return count, group.Wait()
}

func (r *Runner) amend(ctx context.Context, key string, change func(*SkippedItem)) error {
	_, err := update(ctx, r.store, key, func(record *skippedRecord) error {
		if record.ID != "" {
			change(&record.SkippedItem)
		}
		return nil
	})
	return err
}

// skipped yields the items that a filter selects. An item shows only once its chunk has committed, which
// is when its index is below the count in its step's checkpoint.
func (r *Runner) skipped(ctx context.Context, name string, filter Filter, after string) iter.Seq2[stored[skippedRecord], error] {
	all := kv.Key("skipped", name)
	within := kv.Range{Prefix: all}
	if filter.Run != "" {
		within.Prefix = kv.Key("skipped", name, filter.Run)
	} else if last := strings.LastIndexByte(filter.ID, '.'); last > 0 {
		within.Prefix = all + "." + filter.ID[:last]
	}
	if after != "" {
		within.After = all + "." + after
	}
	return func(yield func(stored[skippedRecord], error) bool) {
		var run string
		var committed map[string]int64
		for found, err := range list[skippedRecord](ctx, r.store, within) {
			if err == nil && !filter.selects(found.value.SkippedItem) {
				continue
			}
			if err == nil && found.value.Run != run {
				run = found.value.Run
				committed, err = r.committedSkips(ctx, name, run)
			}
			if err != nil {
				yield(found, err)
				return
			}
			count := committed[found.key[:strings.LastIndexByte(found.key, '.')]]
			if found.value.Index >= count {
				continue
			}
			// The listing may have read what an aborted chunk left, before the count passed it.
			if found, err = load[skippedRecord](ctx, r.store, found.key); err == nil && !filter.selects(found.value.SkippedItem) {
				continue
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
		for prefix, count := range s.EarlierSkips {
			counts[prefix] = count
		}
		for _, w := range s.workers() {
			counts[skippedPrefix(&run.value, w)] = w.State.Counts.Skipped
		}
	}
	return counts, err
}
