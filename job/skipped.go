package job

import (
	"bytes"
	"context"
	"errors"
	"slices"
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
	// File and Subject are those of the origin before secrets were concealed in it.
	File    string `json:"file,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Sequence is the item's place in the list of a replay, from 1.
	Sequence uint64 `json:"sequence,omitempty"`
}

// origin returns the item as it was read.
func (r skippedRecord) origin() step.Origin {
	r.Origin.File, r.Origin.Subject = r.File, r.Subject
	return r.Origin
}

// A Filter selects skipped items. The zero value selects all that are unresolved.
type Filter struct {
	Run  string `json:"run,omitempty"`
	Step string `json:"step,omitempty"`
	// ID selects one item.
	ID string `json:"id,omitempty"`
	// Match is text that the item's error, position or bytes must contain.
	Match string `json:"match,omitempty"`
	// Pattern is what [SkippedItem.Pattern] must be.
	Pattern string `json:"pattern,omitempty"`
	// Resolved also lists the items that are resolved. They are never replayed.
	Resolved bool `json:"resolved,omitempty"`
}

func (f Filter) matches(item SkippedItem) bool {
	contains := strings.Contains(item.Error, f.Match) || strings.Contains(item.Origin.Where, f.Match) || bytes.Contains(item.Origin.Data, []byte(f.Match))
	return contains && (f.Pattern == "" || f.Pattern == item.Pattern())
}

// The two shelves that a skipped item's key begins with.
const (
	unresolvedShelf = "skipped"
	resolvedShelf   = "resolved"
)

func skippingKey(job string) string { return kv.Key("skipping", job) }

// resolvedKey returns where the item at an unresolved key goes once it is resolved.
func resolvedKey(key string) string { return resolvedShelf + strings.TrimPrefix(key, unresolvedShelf) }

// skippedPrefix returns what the keys of the items of one pass of a step or partition begin with.
func skippedPrefix(run *runRecord, s *stepRecord) string {
	if run.Kind == ReplayKind {
		return replayPrefix(run, s) + ".failed"
	}
	stepName, _, _ := strings.Cut(s.Name, "[")
	return kv.Key(unresolvedShelf, run.Job, stepName, run.ID, s.Name, ordinal(s.Pass))
}

func (s *stepStore) SaveSkipped(ctx context.Context, items []step.Skipped) error {
	// These writes are unconditional, so an owner that has lost its place must not make them.
	if err := s.owns(ctx); err != nil {
		return err
	}
	_, err := update(ctx, s.store, skippingKey(s.job.Name), func(steps *[]string) error {
		if !slices.Contains(*steps, s.x.StepName) {
			*steps = append(*steps, s.x.StepName)
		}
		return nil
	})
	if err != nil {
		return err
	}
	prefix, shelf := skippedPrefix(s.record, s.rec), kv.Key(unresolvedShelf, s.job.Name, s.x.StepName)
	now := time.Now().UTC()
	group, ctx := writers(ctx)
	for _, item := range items {
		key := prefix + "." + ordinal(item.Index)
		record := skippedRecord{Index: item.Index, File: item.Origin.File, Subject: item.Origin.Subject, Sequence: item.Sequence}
		record.SkippedItem = SkippedItem{
			ID: strings.TrimPrefix(key, shelf+"."), Run: s.record.ID, Step: s.x.StepName, Partition: s.x.Partition,
			Phase: item.Phase, Error: s.secrets.message(item.Err), At: now, Origin: s.secrets.origin(item.Origin),
		}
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
		group.Go(func() error { return r.resolve(ctx, found.key, "dismissed") })
	}
	return count, group.Wait()
}

// resolve moves an item to the resolved shelf. Cut short, it leaves the item unresolved and may be repeated.
func (r *Runner) resolve(ctx context.Context, key, by string) error {
	found, err := load[skippedRecord](ctx, r.store, key)
	if err != nil || !found.exists() {
		return err
	}
	found.value.ResolvedBy = by
	if _, err := put(ctx, r.store, resolvedKey(key), found.value, kv.Any); err != nil {
		return err
	}
	return r.store.Delete(ctx, key, kv.Any)
}

// failAgain gives an item that is still unresolved the error that it met in a replay.
func (r *Runner) failAgain(ctx context.Context, key string, again SkippedItem) error {
	_, err := update(ctx, r.store, key, func(record *skippedRecord) error {
		if record.ID != "" {
			record.Error, record.Phase = again.Error, again.Phase
		}
		return nil
	})
	return err
}

// loadSkipped returns the item that was set aside under a key, on whichever shelf it is now.
func loadSkipped(ctx context.Context, store kv.Store, key string) (stored[skippedRecord], error) {
	found, err := load[skippedRecord](ctx, store, key)
	if err != nil || found.exists() {
		return found, err
	}
	return load[skippedRecord](ctx, store, resolvedKey(key))
}
