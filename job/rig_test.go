package job_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tester is what testing.T and rapid.T have in common.
type tester interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// A rig is a state store on which processes come and go.
type rig struct {
	t        tester
	ctx      context.Context
	store    kv.Store
	opts     job.Options
	children []job.Job
}

func newRig(t tester) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return &rig{t: t, ctx: ctx, store: kv.Memory()}
}

// A crash says when a process dies. The zero value is never.
type crash struct {
	// Write is the number of the write to the store that is not made.
	Write int
	// Nth is the number of the event of kind At that is the last.
	At  step.EventKind
	Nth int
}

// A process is a runner that can die: from then on it stores nothing, and each event panics.
type process struct {
	*job.Runner
	*rig
	dead atomic.Bool
}

var errDead = errors.New("the process is dead")

func (r *rig) open(jobs ...job.Job) *process { return r.openMortal(crash{}, jobs...) }

func (r *rig) openMortal(when crash, jobs ...job.Job) *process {
	r.t.Helper()
	p, opts := &process{rig: r}, r.opts
	var events, writes atomic.Int64
	hook := opts.Hook
	opts.Hook = func(e step.Event) {
		if hook != nil && !p.dead.Load() {
			hook(e)
		}
		if p.diesIf(e.Kind == when.At && events.Add(1) == int64(when.Nth)) {
			panic(errDead)
		}
	}
	var err error
	store := &guardedStore{Store: r.store, refuses: func() bool { return false }}
	p.Runner, err = job.NewRunner(r.ctx, store, opts)
	r.must(err)
	store.refuses = func() bool { return p.diesIf(writes.Add(1) == int64(when.Write)) }
	r.t.Cleanup(p.Close)
	r.must(p.Add(slices.Concat(r.children, jobs)...))
	return p
}

func (p *process) diesIf(now bool) (dead bool) {
	if now {
		p.dead.Store(true)
	}
	return p.dead.Load()
}

type guardedStore struct {
	kv.Store
	refuses func() bool
}

func (s *guardedStore) Put(ctx context.Context, key string, value []byte, expected kv.Revision) (kv.Revision, error) {
	if s.refuses() {
		return 0, errDead
	}
	return s.Store.Put(ctx, key, value, expected)
}

func (s *guardedStore) Delete(ctx context.Context, key string, expected kv.Revision) error {
	if s.refuses() {
		return errDead
	}
	return s.Store.Delete(ctx, key, expected)
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

// launch has a process of its own start a run and wait for it.
func (r *rig) launch(j job.Job, when crash, start func(*process) (job.Run, error)) (_ job.Run, died bool, _ error) {
	p := r.openMortal(when, j)
	run, err := start(p)
	if err == nil {
		run, err = p.Wait(r.ctx, j.Name, run.ID)
	}
	p.Close()
	return run, p.dead.Load(), err
}

func starting(j job.Job, req job.Request) func(*process) (job.Run, error) {
	return func(p *process) (job.Run, error) { return p.Start(p.ctx, j.Name, req) }
}

func replaying(j job.Job, filter job.Filter) func(*process) (job.Run, error) {
	return func(p *process) (job.Run, error) { return p.Replay(p.ctx, j.Name, filter, "") }
}

func (r *rig) try(j job.Job, req job.Request) (job.Run, error) {
	run, _, err := r.launch(j, crash{}, starting(j, req))
	return run, err
}

// run starts or resumes a job, which must end with the status.
func (r *rig) run(j job.Job, want job.Status, params ...string) job.Run {
	r.t.Helper()
	return r.ends(want)(r.try(j, with(params...)))
}

func (r *rig) replay(j job.Job, filter job.Filter) job.Run {
	r.t.Helper()
	run, _, err := r.launch(j, crash{}, replaying(j, filter))
	return r.ends(job.Completed)(run, err)
}

// ends returns a check of a call that gives a run.
func (r *rig) ends(want job.Status) func(job.Run, error) job.Run {
	return func(run job.Run, err error) job.Run {
		r.t.Helper()
		if r.must(err); run.Status != want {
			r.t.Fatalf("the run is %s (%s), want %s", run.Status, run.Error, want)
		}
		return run
	}
}

func (r *rig) crash(j job.Job, at step.EventKind, nth int) {
	r.t.Helper()
	if _, died, err := r.launch(j, crash{At: at, Nth: nth}, starting(j, job.Request{})); !died {
		r.t.Fatalf("the run ended before its crash: %v", err)
	}
}

// status and skipped look at the store as a later process would.
func (r *rig) status(j job.Job, id string) job.Run {
	r.t.Helper()
	run, err := r.open().Status(r.ctx, j.Name, id)
	r.must(err)
	return run
}

func (r *rig) skipped(j job.Job, filter job.Filter) []job.SkippedItem {
	r.t.Helper()
	items, err := r.open().Skipped(r.ctx, j.Name, filter, job.Page{Limit: 10_000})
	r.must(err)
	return items
}

func (p *process) start(j job.Job, req job.Request) job.Run {
	p.t.Helper()
	run, err := p.Start(p.ctx, j.Name, req)
	p.must(err)
	return run
}

func (p *process) await(run job.Run, want job.Status) job.Run {
	p.t.Helper()
	return p.ends(want)(p.Wait(p.ctx, run.Job, run.ID))
}

// with returns a request with parameters written "name=value".
func with(params ...string) job.Request {
	req := job.Request{Params: map[string]string{}}
	for _, param := range params {
		name, value, _ := strings.Cut(param, "=")
		req.Params[name] = value
	}
	return req
}

func jobOf(steps ...step.Step) job.Job { return job.Job{Name: "test", Steps: steps} }

// equal compares values as they print, so that a list can be written "[1 2 3]".
func equal[G, W any](t tester, what string, got G, want W) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t tester, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("got %q, want it to mention %q", text, part)
	}
}

func refused(t tester, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func dataOf(items []job.SkippedItem) (data []string) {
	for _, item := range items {
		data = append(data, string(item.Origin.Data))
	}
	return data
}

func upTo(last int) (numbers []int) {
	for n := range last {
		numbers = append(numbers, n+1)
	}
	return numbers
}

// quickly retries without making a test wait.
func quickly(attempts int) step.Retry {
	return step.Retry{Attempts: attempts, Backoff: time.Microsecond, MaxBackoff: time.Microsecond}
}

// A diary is a list that steps may add to side by side.
type diary struct {
	mu      sync.Mutex
	entries []string
}

func (d *diary) add(entry string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, entry)
}

func (d *diary) all() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.entries)
}

func (d *diary) count(entry string) int {
	return len(slices.DeleteFunc(d.all(), func(e string) bool { return e != entry }))
}
