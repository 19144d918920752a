package job

import (
	"context"
	"testing"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// BenchmarkHistory looks things up in Pebble among 100,000 runs, each of which has skipped an item in the
// step "busy". The last also has one in the step "rare".
func BenchmarkHistory(b *testing.B) {
	check := func(err error) {
		if b.Helper(); err != nil {
			b.Fatal(err)
		}
	}
	ctx := b.Context()
	store, err := kv.Open(b.TempDir())
	check(err)
	defer store.Close()
	r, err := NewRunner(ctx, store, Options{})
	check(err)
	defer r.Close()

	const runs = 100_000
	group, _ := writers(ctx)
	for i := range runs {
		id, steps := r.newRunID(), []string{"busy"}
		if i == runs-1 {
			steps = append(steps, "rare")
		}
		group.Go(func() error { return r.storeSkippingRun(ctx, id, steps) })
	}
	check(group.Wait())

	measure := func(name string, want int, count func() (int, error)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if got, err := count(); got != want || err != nil {
					b.Fatalf("got %d entries, want %d: %v", got, want, err)
				}
			}
		})
	}
	skipped := func(filter Filter) func() (int, error) {
		return func() (int, error) { items, err := r.Skipped(ctx, "orders", filter, Page{}); return len(items), err }
	}
	measure("Status", 2, func() (int, error) { run, err := r.Status(ctx, "orders", ""); return len(run.Steps), err })
	measure("Runs", 50, func() (int, error) { page, err := r.Runs(ctx, "orders", Page{}); return len(page), err })
	measure("Skipped", 50, skipped(Filter{}))
	measure("SkippedInOtherStep", 1, skipped(Filter{Step: "rare"}))
	_, err = r.Dismiss(ctx, "orders", Filter{Step: "busy"})
	check(err)
	measure("SkippedAmongResolved", 1, skipped(Filter{}))
	measure("SkippedWithResolved", 50, skipped(Filter{Resolved: true}))
}

func (r *Runner) storeSkippingRun(ctx context.Context, id string, steps []string) error {
	run := &runRecord{ID: id, Job: "orders", Status: Completed}
	w := r.newWorker(Job{Name: run.Job}, run, 0)
	w.owns = func(context.Context) error { return nil }
	for _, name := range steps {
		rec := &stepRecord{Name: name, Status: Completed, Pass: 1, State: stepState{Counts: step.Counts{Read: 1, Skipped: 1}}}
		run.Steps = append(run.Steps, rec)
		item := step.Skipped{Origin: step.Origin{Where: "ORDERS sequence 1", Data: []byte(`{"id":1,"quantity":"many"}`)}, Err: ErrInvalid}
		if err := (&stepStore{worker: w, x: w.execution(name), rec: rec}).SaveSkipped(ctx, []step.Skipped{item}); err != nil {
			return err
		}
	}
	_, err := put(ctx, r.store, runKey(run.Job, id), run, kv.Absent)
	return err
}
