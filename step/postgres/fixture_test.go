package postgres_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// A run is one run of a step, with its state in memory. Each start is a new attempt.
type run struct {
	t       testing.TB
	id, key string
	// onEvent is called in the step's own goroutines.
	onEvent func(step.Event)

	mu      sync.Mutex
	saved   step.Checkpoint
	skipped []step.Skipped
	notes   []string
}

func newRun(t testing.TB) *run { return &run{t: t, id: rand.Text(), key: rand.Text()} }

func (r *run) Load(context.Context) (step.Checkpoint, error) { return r.saved, nil }

func (r *run) Save(_ context.Context, cp step.Checkpoint) error {
	r.saved = cp
	return nil
}

func (r *run) SaveSkipped(_ context.Context, items []step.Skipped) error {
	if len(items) > 0 {
		r.skipped = append(r.skipped[:items[0].Index], items...)
	}
	return nil
}

func (r *run) emit(e step.Event) {
	if e.Kind == step.Noted {
		r.mu.Lock()
		r.notes = append(r.notes, e.Note)
		r.mu.Unlock()
	}
	if r.onEvent != nil {
		r.onEvent(e)
	}
}

func execution(owner string) *step.Execution {
	return &step.Execution{
		JobName: "job", StepName: "load", RunID: owner, Owner: owner,
		Context: step.NewContext(nil), JobContext: step.NewContext(nil), Result: step.NewContext(nil),
	}
}

func (r *run) start(s step.Step) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Minute)
	defer cancel()
	_, err := s.Run(ctx, execution(r.id), step.Start{Store: r, Key: r.key, Emit: r.emit})
	return err
}

func (r *run) complete(s step.Step) *run {
	r.t.Helper()
	must(r.t, r.start(s))
	return r
}

// reasons returns the errors of the skipped items, one a line.
func (r *run) reasons() string {
	var lines []string
	for _, s := range r.skipped {
		lines = append(lines, s.Err.Error())
	}
	return strings.Join(lines, "\n")
}

var (
	skipAll    = step.Options{Skip: step.Skip{Limit: 1 << 30}}
	quickRetry = step.Retry{Backoff: 10 * time.Millisecond, MaxBackoff: 50 * time.Millisecond}
)

func load(sink step.Sink[item.Item], opts step.Options, items ...item.Item) step.Step {
	return step.Copy("load", step.List(items...), sink, opts)
}

// write loads JSON documents in a new run that skips every bad item.
func write(t testing.TB, sink step.Sink[item.Item], documents ...string) *run {
	t.Helper()
	return newRun(t).complete(load(sink, skipAll, parse(t, documents...)...))
}

func parse(t testing.TB, documents ...string) []item.Item {
	t.Helper()
	items := make([]item.Item, len(documents))
	for i, document := range documents {
		var err error
		items[i], err = item.FromJSON([]byte(document), nil)
		must(t, err)
	}
	return items
}

// numbered returns the documents that format makes of 1 to count.
func numbered(count int, format string) []string {
	documents := make([]string, count)
	for i := range documents {
		documents[i] = fmt.Sprintf(format, i+1)
	}
	return documents
}

func database(t testing.TB, schema string) pgtest.DB {
	t.Helper()
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	db := pgtest.New(t)
	db.Exec(schema)
	return db
}

// asRole makes a role that may log in, and returns its name and URL.
func asRole(db pgtest.DB) (role, url string) {
	role = db.Text("select current_database() || '_user'")
	db.Exec("create role " + role + " login")
	return role, strings.Replace(db.URL, "postgres@", role+"@", 1)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got\n%v\nwant\n%v", got, want)
	}
}

func says(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q does not say %q", got, part)
		}
	}
}

func fails(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", parts)
	}
	says(t, err.Error(), parts...)
}
