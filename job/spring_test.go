package job_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// A difference is a way in which batchd departs from Spring Batch on purpose. Each is recognised by the
// situation that a case brings about, is logged, and has batchd's own behaviour asserted.
type difference string

const (
	committedOnly   difference = "counts cover committed chunks only"
	countsAddUp     difference = "counts, and so the skip limit, add up over attempts"
	atomicChunk     difference = "a chunk is atomic"
	outageNotBad    difference = "an outage is skipped only by a custom policy"
	readRetried     difference = "a read that meets an outage is retried from the checkpoint"
	defaultRoute    difference = "an outcome with no matching rule takes the default"
	onlyFailed      difference = "only FAILED itself matches a failure"
	longerGlobWins  difference = "a longer glob beats a shorter"
	noNoop          difference = "there is no outcome NOOP, and a job with no steps is refused"
	failReruns      difference = "a restart after fail reruns the step that chose it"
	alwaysRunsAgain difference = "a job with no identifying parameters can always run again"
	noRecover       difference = "a crashed run needs no recover"
	likeSpring5     difference = "where the versions disagree: unreadable items do not use up a chunk, as in Spring 5"
	likeSpring6     difference = "where the versions disagree: no empty commit and no reprocessing, as in Spring 6"
)

func differs(t *testing.T, d difference) {
	t.Helper()
	t.Logf("differs from Spring: %s", d)
}

type springCase struct {
	ID, Kind string
	HoldsIn  []string `json:"holds_in"`
	springChunks
	Job    *springJob
	Expect springExpect
	Runs   []springAction
}

type springAction struct {
	Action string
	Params []struct {
		Name        string
		Value       json.RawMessage
		Identifying *bool
	}
	Expect springExpect
}

// A springExpect holds Spring's values. Each is taken out as it is checked, so that none goes unchecked.
type springExpect map[string]json.RawMessage

func peek[T any](t *testing.T, e springExpect, key string) (value T, present bool) {
	t.Helper()
	raw, present := e[key]
	if present {
		if err := json.Unmarshal(raw, &value); err != nil {
			t.Fatalf("expect.%s: %v", key, err)
		}
	}
	return value, present
}

func take[T any](t *testing.T, e springExpect, key string) (T, bool) {
	t.Helper()
	defer delete(e, key)
	return peek[T](t, e, key)
}

func expect[T any](t *testing.T, e springExpect, key string, got T) {
	t.Helper()
	if want, ok := take[T](t, e, key); ok {
		equal(t, key, got, want)
	}
}

func TestSpringCases(t *testing.T) {
	playSpringCases(t, cmp.Or(os.Getenv("BATCHD_CASES"), "testdata/cases.json"))
}

func TestFurtherSpringCases(t *testing.T) { playSpringCases(t, "testdata/further-cases.json") }

func playSpringCases(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var cases []springCase
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("got %d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.ID, func(t *testing.T) {
			switch c.Kind {
			case "chunk", "flow":
				c.Runs = []springAction{{Action: "start", Expect: c.Expect}}
			case "restart":
			default:
				t.Fatalf("unknown kind %q", c.Kind)
			}
			playSpringCase(t, c)
		})
	}
}

// A springSubject is the job of a case.
type springSubject interface {
	// prepare returns the job for an action, and the skip allowance to start it with.
	prepare(r *rig, index int) (_ job.Job, skip int)
	// check compares a launch with what Spring expects of it, and takes those values out of e.
	check(w *springWorld, index int, e springExpect)
}

// A springWorld is one state store, on which the actions of a case are played.
type springWorld struct {
	*rig
	t       *testing.T
	c       springCase
	subject springSubject
	job     job.Job
	request job.Request
	// latest is the run that the last action left, and runs has each run as it was before that.
	latest job.Run
	runs   map[string]job.Run
	played []int
	// anonymous is the id of the latest run with no identifying parameters.
	anonymous string
}

func newSpringWorld(t *testing.T, c springCase) *springWorld {
	w := &springWorld{rig: newRig(t), t: t, c: c, runs: map[string]job.Run{}}
	if w.subject = newChunkSubject(t, c); c.Job != nil {
		w.subject = newFlowSubject(t, c)
	}
	return w
}

// fork returns another world in which the same has happened, to try there what Spring would not do.
func (w *springWorld) fork() *springWorld {
	other := newSpringWorld(w.t, w.c)
	for _, index := range w.played {
		w.must(other.act(index))
	}
	return other
}

func (w *springWorld) act(index int) (err error) {
	w.runs[w.latest.ID] = w.latest
	switch action := w.c.Runs[index]; action.Action {
	case "start":
		err = w.start(index)
	case "abandon":
		_, err = w.open().Abandon(w.ctx, w.job.Name, w.latest.ID)
	case "recover":
	default:
		w.t.Fatalf("unknown action %q", action.Action)
	}
	if err == nil {
		w.latest, w.played = w.status(w.job, w.latest.ID), append(w.played, index)
	}
	return err
}

func (w *springWorld) start(index int) error {
	w.request = with()
	w.job, w.request.Skip = w.subject.prepare(w.rig, index)
	for _, p := range w.c.Runs[index].Params {
		param, text := job.Param{Name: p.Name, NonIdentifying: p.Identifying != nil && !*p.Identifying}, string(p.Value)
		if json.Unmarshal(p.Value, &text) != nil {
			if param.Type = step.NumberParam; text == "true" || text == "false" {
				param.Type = step.BoolParam
			}
		}
		w.job.Params, w.request.Params[p.Name] = append(w.job.Params, param), text
	}
	var id string
	_, died, err := w.launch(w.job, crash{At: step.Noted, Nth: 1}, func(p *process) (job.Run, error) {
		run, err := p.Start(p.ctx, w.job.Name, w.request)
		id = run.ID
		return run, err
	})
	if err != nil && !died {
		return err
	}
	if w.latest = w.status(w.job, id); w.c.Runs[index].anonymous() {
		w.anonymous = w.latest.ID
	}
	return nil
}

func (a springAction) anonymous() bool {
	for _, p := range a.Params {
		if p.Identifying == nil || *p.Identifying {
			return false
		}
	}
	return true
}

func playSpringCase(t *testing.T, c springCase) {
	if c.Job != nil && len(c.Job.Nodes) == 0 {
		differs(t, noNoop)
		refused(t, newRig(t).open().Add(jobOf()), job.ErrInvalid)
		return
	}
	w := newSpringWorld(t, c)
	for index, action := range c.Runs {
		e := maps.Clone(action.Expect)
		rejected, _ := take[string](t, e, "rejected")
		if w.goesAheadUnlikeSpring(index, rejected) {
			continue
		}
		if err := w.act(index); err != nil || rejected != "" {
			w.checkRejection(err, rejected)
		} else if action.Action == "start" {
			w.subject.check(w, index, e)
		}
		w.checkRun(e)
		if len(e) > 0 {
			t.Errorf("action %d: cannot check %v", index, slices.Sorted(maps.Keys(e)))
		}
	}
	if chunks, ok := w.subject.(*chunkSubject); ok && w.latest.Status == job.Failed {
		chunks.checkRepair(w)
	}
}

// goesAheadUnlikeSpring asserts, in a fork, an action that has no effect in Spring and has one in batchd.
func (w *springWorld) goesAheadUnlikeSpring(index int, rejected string) bool {
	action := w.c.Runs[index]
	switch {
	case w.latest.Interrupted && rejected == "already_running":
		differs(w.t, noRecover)
		other := w.fork()
		crashed := other.latest
		if w.must(other.act(index)); action.Action == "abandon" {
			equal(w.t, "status", other.latest.Status, job.Abandoned)
		} else {
			equal(w.t, "run", other.latest.ID, crashed.ID)
			equal(w.t, "attempts", other.latest.Attempts, crashed.Attempts+1)
		}
	case action.Action == "start" && action.anonymous() && w.anonymous != "" && w.status(w.job, w.anonymous).Status.Finished():
		differs(w.t, alwaysRunsAgain)
		if rejected == "already_running" || rejected == "not_restartable" && !w.job.NoRestart || rejected == "" && slices.Contains(w.c.HoldsIn, "6") {
			w.t.Errorf("Spring 6 refuses a finished instance, but the case expects %q", rejected)
		}
		other := w.fork()
		finished := other.anonymous
		if w.must(other.act(index)); other.latest.ID == finished || other.latest.Attempts != 1 {
			w.t.Errorf("got attempt %d of run %s, want a new run", other.latest.Attempts, other.latest.ID)
		}
	default:
		return false
	}
	return true
}

func (w *springWorld) checkRejection(err error, want string) {
	kinds := map[string]error{"already_complete": job.ErrFinished, "already_running": job.ErrConflict, "not_restartable": job.ErrNotRestartable}
	// Both reasons hold for a finished run of a job that may not restart.
	if finished := w.job.NoRestart && errors.Is(err, job.ErrFinished); !finished || want != "not_restartable" {
		if err == nil || !errors.Is(err, kinds[want]) {
			w.t.Fatalf("got the error %v, want the rejection %q", err, want)
		}
	}
}

func (w *springWorld) checkRun(e springExpect) {
	if flow, ok := w.subject.(*flowSubject); ok {
		flow.checkRecord(w, e)
	}
	if !w.latest.Interrupted {
		expect(w.t, e, "status", w.latest.Status)
		expect(w.t, e, "exit_code", w.latest.Outcome)
		return
	}
	differs(w.t, noRecover)
	for _, key := range []string{"status", "exit_code"} {
		if want, ok := take[string](w.t, e, key); ok {
			w.checkCrashed(key, w.latest.Status, want)
		}
	}
}

// checkCrashed compares work that a crash has stopped with Spring's, which runs on until it is recovered.
func (w *springWorld) checkCrashed(what string, got job.Status, want string) {
	equal(w.t, what, got, job.Stopped)
	inSpring := []string{"STARTED", "EXECUTING", "UNKNOWN"}
	if w.c.Runs[w.played[len(w.played)-1]].Action == "recover" {
		inSpring = []string{"FAILED", "UNKNOWN"}
	}
	if !slices.Contains(inSpring, want) {
		w.t.Errorf("%s: the run has crashed, but the case expects %s", what, want)
	}
}
