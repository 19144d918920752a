// Package batchtest runs jobs and steps in tests, on a real embedded NATS server, and crashes them at a
// chosen point. It also has the conformance suites for connectors.
package batchtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
	"github.com/batchd/batchd/stream/embedded"
)

// runTimeout turns a run that hangs into a failed test.
const runTimeout = 2 * time.Minute

// A Kit is a state store and a NATS server that last for one test. Its methods fail the test on an error.
type Kit struct {
	// NATS reaches the embedded server, which starts on first use.
	NATS *stream.Client
	// Hook, if set, is told of the events of later runs.
	Hook func(step.Event)
	// Children are the jobs that the job under test may start with [job.Child].
	Children []job.Job

	t     testing.TB
	store kv.Store
}

// New returns a kit with no state.
func New(t testing.TB) *Kit {
	dir := t.TempDir()
	var started atomic.Pointer[embedded.Server]
	start := sync.OnceValue(func() error {
		server, err := embedded.Start(embedded.Options{Dir: dir, Sync: time.Minute})
		started.Store(server)
		return err
	})
	k := &Kit{t: t, store: kv.Memory()}
	k.NATS = stream.NewClient(func(context.Context) (*nats.Conn, error) {
		if err := start(); err != nil {
			return nil, err
		}
		return started.Load().Connect(stream.ConnOptions()...)
	})
	t.Cleanup(func() {
		k.check(k.NATS.Close())
		if server := started.Load(); server != nil {
			k.check(server.Close())
		}
	})
	return k
}

func (k *Kit) check(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

// Runner returns a runner of the jobs on the kit's state, for what the other methods do not cover. A store
// has one runner at a time: close it before the kit runs anything else.
func (k *Kit) Runner(jobs ...job.Job) *job.Runner {
	k.t.Helper()
	runner := k.newRunner(k.store, k.Hook, jobs...)
	k.t.Cleanup(runner.Close)
	return runner
}

func (k *Kit) newRunner(store kv.Store, hook func(step.Event), jobs ...job.Job) *job.Runner {
	k.t.Helper()
	runner, err := job.NewRunner(k.t.Context(), store, job.Options{Hook: hook})
	k.check(err)
	k.check(runner.Add(slices.Concat(k.Children, jobs)...))
	return runner
}

// Run starts or resumes a job with parameters written "name=value", and returns the run however it ended.
func (k *Kit) Run(j job.Job, params ...string) job.Run {
	k.t.Helper()
	run, err := k.attempt(k.store, k.Hook, j, params)
	k.check(err)
	return run
}

// RunStep runs a step as the job that [Only] makes of it.
func (k *Kit) RunStep(s step.Step) job.StepRun {
	k.t.Helper()
	return k.Run(Only(s)).Step(s.Name)
}

// Only returns a job named "test" with one step.
func Only(s step.Step) job.Job { return job.Job{Name: "test", Steps: []step.Step{s}} }

func (k *Kit) attempt(store kv.Store, hook func(step.Event), j job.Job, params []string) (job.Run, error) {
	k.t.Helper()
	req := job.Request{Params: map[string]string{}}
	for _, param := range params {
		name, value, _ := strings.Cut(param, "=")
		req.Params[name] = value
	}
	runner := k.newRunner(store, hook, j)
	defer runner.Close()
	ctx, cancel := context.WithTimeout(k.t.Context(), runTimeout)
	defer cancel()
	run, err := runner.Start(ctx, j.Name, req)
	if err != nil {
		return run, err
	}
	return runner.Wait(ctx, j.Name, run.ID)
}

// Points are those of the commit rule, at which a crash is worth trying.
func Points() []step.EventKind {
	return []step.EventKind{
		step.ChunkRead, step.ChunkProcessed, step.ChunkWritten, step.SinkCommitted, step.CheckpointSaved, step.ChunkAcked,
	}
}

// Crash runs a job as far as the nth event of a kind, counting from 1, and lets nothing more be done or
// stored, as if the process had been killed. It reports whether the run got that far.
func (k *Kit) Crash(j job.Job, at step.EventKind, nth int, params ...string) bool {
	k.t.Helper()
	store := &mortalStore{Store: k.store}
	var seen atomic.Int64
	_, err := k.attempt(store, func(e step.Event) {
		if k.Hook != nil && !store.dead.Load() {
			k.Hook(e)
		}
		if e.Kind == at && seen.Add(1) == int64(nth) {
			store.dead.Store(true)
		}
		if store.dead.Load() {
			panic(errCrashed)
		}
	}, j, params)
	if !store.dead.Load() {
		k.check(err)
	}
	return store.dead.Load()
}

// LoseState empties the state store, as if the data folder had been deleted. Streams stay.
func (k *Kit) LoseState() { k.store = kv.Memory() }

var errCrashed = errors.New("crashed by the test")

type mortalStore struct {
	kv.Store
	dead atomic.Bool
}

func (s *mortalStore) Put(ctx context.Context, key string, value []byte, expected kv.Revision) (kv.Revision, error) {
	if s.dead.Load() {
		return 0, errCrashed
	}
	return s.Store.Put(ctx, key, value, expected)
}

func (s *mortalStore) Delete(ctx context.Context, key string, expected kv.Revision) error {
	if s.dead.Load() {
		return errCrashed
	}
	return s.Store.Delete(ctx, key, expected)
}
