package job_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// atItsEnd calls act when a run's end can be seen, and a second before the run leaves the ledger. It does so
// once from the run's own process, and once from another that shares the store.
func atItsEnd(t *testing.T, newJob func() job.Job, req job.Request, want job.Status, act func(*process, job.Job, job.Run)) {
	for _, shared := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r, j := newRig(t), newJob()
			var held atomic.Bool
			r.opts.Shared, r.opts.Hook = shared, func(e step.Event) {
				if e.Kind == step.RunEnded && held.CompareAndSwap(false, true) {
					time.Sleep(time.Second)
				}
			}
			p := r.open(j)
			run := p.start(j, req)
			if shared {
				p = r.open(j)
			}
			synctest.Wait()
			act(p, j, r.ends(want)(p.Status(r.ctx, j.Name, run.ID)))
		})
	}
}

func passing() job.Job { return jobOf(new(diary).step("a", 0)) }

func failingAtThree() job.Job {
	return jobOf(draining("load", &queue{length: 4}, &batchtest.Sink[int]{}, 3))
}

func TestStartAsARunCompletesMakesANewRun(t *testing.T) {
	atItsEnd(t, passing, job.Request{}, job.Completed, func(p *process, j job.Job, first job.Run) {
		equal(p.t, "a new run", p.await(p.start(j, job.Request{}), job.Completed).ID != first.ID, true)
	})
}

func TestStartAsARunCompletesNeedsAgain(t *testing.T) {
	atItsEnd(t, func() job.Job { return daily(passing().Steps...) }, with("day=1"), job.Completed, func(p *process, j job.Job, _ job.Run) {
		_, err := p.Start(p.ctx, j.Name, with("day=1"))
		refused(p.t, err, job.ErrFinished)
	})
}

func TestStartAsARunFailsResumesIt(t *testing.T) {
	atItsEnd(t, failingAtThree, job.Request{}, job.Failed, func(p *process, j job.Job, failed job.Run) {
		p.start(j, job.Request{Skip: 1})
		run := p.await(failed, job.Completed)
		equal(p.t, "attempts and items", []any{run.Attempts, run.Steps[0].Written}, "[2 3]")
	})
}

func TestAbandonAndSeekTakeARunAsItFails(t *testing.T) {
	atItsEnd(t, failingAtThree, job.Request{}, job.Failed, func(p *process, j job.Job, failed job.Run) {
		p.ends(job.Abandoned)(p.Abandon(p.ctx, j.Name, failed.ID))
	})
	atItsEnd(t, failingAtThree, job.Request{}, job.Failed, func(p *process, j job.Job, _ job.Run) {
		p.ends(job.Completed)(p.Seek(p.ctx, j.Name, job.Seek{To: "4"}))
	})
}

func TestHookThatWaitsForItsOwnRunIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, j := newRig(t), passing()
		var p *process
		var err error
		var once sync.Once
		r.opts.Hook = func(e step.Event) {
			if e.Kind == step.RunEnded {
				once.Do(func() { _, err = p.Start(r.ctx, j.Name, job.Request{}) })
			}
		}
		p = r.open(j)
		p.await(p.start(j, job.Request{}), job.Completed)
		refused(t, err, job.ErrBusy)
	})
}

func TestEndingRunHoldsUpNoOther(t *testing.T) {
	atItsEnd(t, func() job.Job { return daily(passing().Steps...) }, with("day=1"), job.Completed, func(p *process, j job.Job, _ job.Run) {
		began := time.Now()
		equal(p.t, "status and wait", []any{p.start(j, with("day=2")).Status, time.Since(began)}, "[QUEUED 0s]")
	})
}

func TestServiceTakesAFiringAfterACrashAtTheEndOfARun(t *testing.T) {
	for _, shared := range []bool{false, true} {
		for failures := range 2 {
			synctest.Test(t, func(t *testing.T) {
				r, d := newRig(t), &diary{}
				r.opts.Shared = shared
				j := jobOf(d.step("a", failures))
				r.crash(j, step.RunEnded, 1)
				p := r.open(j)
				p.must(p.Serve(p.ctx))
				p.await(p.start(j, job.Request{Firing: &job.Firing{Trigger: "cron", Mark: 1}}), job.Completed)
				equal(t, "calls", d.count("a"), 2)
			})
		}
	}
}

func TestChildThatMayNotRestartIsDoneAfterACrashAtItsEnd(t *testing.T) {
	r, d := newRig(t), &diary{}
	r.children = []job.Job{{Name: "child", NoRestart: true, Steps: []step.Step{d.step("a", 0)}}}
	j := jobOf(job.Child("first", "child", nil))
	r.crash(j, step.RunEnded, 1)
	r.run(j, job.Completed)
	equal(t, "calls", d.count("a"), 1)
}

// A slowStore lets time pass after it has not found a run.
type slowStore struct {
	kv.Store
	meanwhile func()
}

func (s slowStore) Get(ctx context.Context, key string) (kv.Entry, error) {
	entry, err := s.Store.Get(ctx, key)
	if errors.Is(err, kv.ErrNotFound) && strings.HasPrefix(key, "run.") {
		s.meanwhile()
	}
	return entry, err
}

func TestStatusFindsARunThatEndsWhileItLooks(t *testing.T) {
	r, g := newRig(t), newGate()
	j := daily(g.step("a"))
	p := r.open(j)
	p.start(j, with("day=1"))
	queued := p.start(j, with("day=2"))
	r.store = slowStore{r.store, func() { close(g.pass); p.await(queued, job.Completed) }}
	equal(t, "status", r.status(j, queued.ID).Status, job.Completed)
}
