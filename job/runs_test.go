package job_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

func daily(steps ...step.Step) job.Job {
	return job.Job{Name: "test", Params: []job.Param{{Name: "day", Type: step.IntParam}}, Steps: steps}
}

func TestIdentifyingParametersNameTheRun(t *testing.T) {
	r, d := newRig(t), &diary{}
	j := daily(d.step("a", 1))
	j.Params = append(j.Params, job.Param{Name: "note", Default: new(""), NonIdentifying: true})
	first := r.run(j, job.Failed, "day=1")
	other := r.run(j, job.Completed, "day=2")
	resumed := r.run(j, job.Completed, "day=01", "note=again")
	equal(t, "resumed run", []any{resumed.ID, resumed.Attempts, string(resumed.Params["note"])}, []any{first.ID, 2, `"again"`})

	finished, err := r.try(j, with("day=2"))
	refused(t, err, job.ErrFinished)
	equal(t, "run that refuses", finished.ID, other.ID)
	again := r.ends(job.Completed)(r.try(j, job.Request{Params: with("day=2").Params, Again: true}))
	equal(t, "a new run, and the calls", []any{again.ID != other.ID, len(d.all())}, "[true 4]")
}

func TestAddedParameterDoesNotRepeatEarlierRuns(t *testing.T) {
	r, sink := newRig(t), &batchtest.Sink[int]{}
	load := func(added []job.Param, bad ...int) job.Job {
		j := daily(step.Chunk("load", step.Range(1, 4), rejecting(bad...), sink, step.Options{Size: 2}))
		j.Params = append(j.Params, added...)
		return j
	}
	r.run(load(nil), job.Completed, "day=1")
	second, third := r.run(load(nil, 3), job.Failed, "day=2"), r.run(load(nil, 3), job.Failed, "day=3")

	mended := load([]job.Param{{Name: "most", Type: step.IntParam, Default: new("9")}})
	_, err := r.try(mended, with("day=1"))
	refused(t, err, job.ErrFinished)
	equal(t, "resumed run", r.run(mended, job.Completed, "day=2").ID, second.ID)
	_, err = r.try(mended, with("day=3", "most=5"))
	refused(t, err, job.ErrConflict)
	r.ends(job.Completed)(r.try(mended, job.Request{Run: third.ID, Params: with("most=5").Params}))
	equal(t, "output", sink.Items(), "[1 2 3 4 1 2 1 2 3 4 3 4]")

	equal(t, "attempts with another value", r.run(mended, job.Completed, "day=1", "most=5").Attempts, 1)
	dated := load([]job.Param{{Name: "on", Type: step.DateParam, Default: new("today")}})
	equal(t, "attempts with a default that moves", r.run(dated, job.Completed, "day=1").Attempts, 1)
}

func TestQueuedRunGetsTheDefaultOfANewParameter(t *testing.T) {
	g := newGate()
	j := daily(g.step("a"))
	p := newRig(t).open(j)
	running, queued := p.start(j, with("day=1")), p.start(j, with("day=2"))
	<-g.entered
	current, err := p.Status(p.ctx, j.Name, "")
	p.must(err)
	equal(t, "current run", current.ID, running.ID)
	j.Params = append(j.Params, job.Param{Name: "region", Default: new("eu")})
	p.must(p.Add(j))
	close(g.pass)
	equal(t, "region", string(p.await(queued, job.Completed).Params["region"]), `"eu"`)
}

func TestRunSaysWhatItsSetupWaitsFor(t *testing.T) {
	var up atomic.Bool
	j := jobOf(new(diary).step("a", 0))
	j.Setup = func(context.Context) error {
		if up.Load() {
			return nil
		}
		return step.Outage(errors.New("no server"))
	}
	r := newRig(t)
	p := r.open(j)
	run := p.start(j, job.Request{})
	testenv.Eventually(t, "the reason", func() bool {
		now, err := p.Status(p.ctx, j.Name, "")
		return err == nil && now.Status == job.Running && !now.Started.IsZero() && now.Error == "waiting to begin: no server"
	})
	up.Store(true)
	equal(t, "error", p.await(run, job.Completed).Error, "")
}

func TestNumberParameterKeepsItsDigitsAndNamesOneRun(t *testing.T) {
	r, j := newRig(t), jobOf(new(diary).step("a", 0))
	j.Params = []job.Param{{Name: "n", Type: step.NumberParam}}
	equal(t, "parameter", string(r.run(j, job.Completed, "n=10.00").Params["n"]), "10.00")
	for _, same := range []string{"n=10", "n=1e1", "n=10.0"} {
		_, err := r.try(j, with(same))
		refused(t, err, job.ErrFinished)
	}
	r.run(j, job.Completed, "n=1")
}

func TestWrongParametersAreRefused(t *testing.T) {
	r, j := newRig(t), daily(new(diary).step("a", 0))
	for want, req := range map[string]job.Request{"day is missing": with(), "not a whole number": with("day=x"), `mean "day"`: with("day=1", "dya=1")} {
		_, err := r.try(j, req)
		refused(t, err, job.ErrInvalid)
		mentions(t, err.Error(), want)
	}
}

func TestRunsQueueBeyondTheConcurrency(t *testing.T) {
	g := newGate()
	j := daily(g.step("a"))
	j.Concurrency = 2
	p := newRig(t).open(j)
	runs := []job.Run{p.start(j, with("day=1")), p.start(j, with("day=2")), p.start(j, with("day=3"))}
	<-g.entered
	<-g.entered
	equal(t, "statuses", []job.Status{runs[0].Status, runs[1].Status, runs[2].Status}, "[RUNNING RUNNING QUEUED]")
	equal(t, "second start of a running run", p.start(j, with("day=1")).ID, runs[0].ID)
	close(g.pass)
	for _, run := range runs {
		equal(t, "attempts", p.await(run, job.Completed).Attempts, 1)
	}
}

func TestHistoryPagesThroughQueuedAndStoredRuns(t *testing.T) {
	g := newGate()
	j := daily(g.step("a"))
	p := newRig(t).open(j)
	for _, day := range []string{"day=1", "day=2", "day=3", "day=4"} {
		p.start(j, with(day))
	}
	<-g.entered
	p.ends(job.Stopped)(p.Stop(p.ctx, j.Name, p.start(j, with("day=3")).ID))
	p.start(j, with("day=5"))

	var pages [][]string
	for page := (job.Page{Limit: 2}); ; {
		runs, err := p.Runs(p.ctx, j.Name, page)
		if p.must(err); len(runs) == 0 {
			break
		}
		var shown []string
		for _, run := range runs {
			shown, page.After = append(shown, fmt.Sprintf("%s:%s", run.Params["day"], run.Status)), run.ID
		}
		pages = append(pages, shown)
	}
	equal(t, "pages", pages, "[[5:QUEUED 4:QUEUED] [3:STOPPED 2:QUEUED] [1:RUNNING]]")
	close(g.pass)
}

func TestStoppedRunWaitsForAStart(t *testing.T) {
	g := newGate()
	j := daily(g.step("a"))
	p := newRig(t).open(j)
	p.must(p.Serve(p.ctx))
	run, queued := p.start(j, with("day=1")), p.start(j, with("day=2"))
	<-g.entered
	_, err := p.Abandon(p.ctx, j.Name, run.ID)
	refused(t, err, job.ErrConflict)
	equal(t, "attempts of a run stopped in the queue", p.ends(job.Stopped)(p.Stop(p.ctx, j.Name, queued.ID)).Attempts, 0)
	p.ends(job.Stopped)(p.Stop(p.ctx, j.Name, ""))

	_, err = p.Start(p.ctx, j.Name, job.Request{Params: with("day=1").Params, Firing: &job.Firing{Trigger: "cron", Mark: 1}})
	refused(t, err, job.ErrConflict)
	close(g.pass)
	equal(t, "attempts", p.await(p.start(j, job.Request{Run: run.ID}), job.Completed).Attempts, 2)
}

func TestNewRunAfterAbandonStartsFromTheTop(t *testing.T) {
	r, sink := newRig(t), &batchtest.Sink[int]{}
	load := func(bad ...int) job.Job {
		return daily(step.Chunk("load", step.Range(1, 4), rejecting(bad...), sink, step.Options{Size: 2}))
	}
	r.run(load(3), job.Failed, "day=1")
	r.ends(job.Abandoned)(r.open().Abandon(r.ctx, "test", ""))
	_, err := r.try(load(), with("day=1"))
	refused(t, err, job.ErrFinished)
	r.ends(job.Completed)(r.try(load(), job.Request{Params: with("day=1").Params, Again: true}))
	equal(t, "output", sink.Items(), "[1 2 1 2 3 4]")
}

func TestNoRestartRefusesAFailedOrCrashedRun(t *testing.T) {
	for _, end := range []func(*rig, job.Job){
		func(r *rig, j job.Job) { r.run(j, job.Failed) },
		func(r *rig, j job.Job) { r.crash(j, step.StepEnded, 1) },
	} {
		r, j := newRig(t), jobOf(new(diary).step("a", 1))
		j.NoRestart = true
		end(r, j)
		old, err := r.try(j, job.Request{})
		refused(t, err, job.ErrNotRestartable)
		p := r.open(j)
		equal(t, "attempts", p.await(p.start(j, job.Request{Again: true}), job.Completed).Attempts, 1)
		p.await(old, job.Abandoned)
	}
}

func TestCloseCommitsTheChunkInHandAndServeResumes(t *testing.T) {
	r, busy, finish := newRig(t), make(chan struct{}, 2), make(chan struct{})
	sink := &batchtest.Sink[int]{Check: func(items []int) error {
		if items[0] == 3 {
			busy <- struct{}{}
			<-finish
		}
		return nil
	}}
	// The processor learns of the shutdown at once, and only then may the writer go on.
	process := func(ctx context.Context, n int) (int, error) {
		if n == 5 && step.From(ctx).Attempt == 1 {
			busy <- struct{}{}
			<-ctx.Done()
			close(finish)
		}
		return n, nil
	}
	j := jobOf(step.Chunk("load", step.Range(1, 9), process, sink, step.Options{Size: 2}))
	p := r.open(j)
	run := p.start(j, job.Request{})
	<-busy
	<-busy
	p.Close()
	run = p.await(run, job.Stopped)
	equal(t, "interrupted, and written", []any{run.Interrupted, run.Steps[0].Written}, "[true 4]")
	_, err := p.Start(p.ctx, j.Name, job.Request{})
	refused(t, err, job.ErrBusy)

	p = r.open(j)
	p.must(p.Serve(p.ctx))
	p.await(run, job.Completed)
	equal(t, "output", sink.Items(), upTo(9))
}

func TestKilledRunResumesOnceHoweverOftenItIsTriggered(t *testing.T) {
	r, g, sink := newRig(t), newGate(), &batchtest.Sink[int]{}
	j := jobOf(step.Copy("load", step.Range(1, 9), sink, step.Options{Size: 2}), g.step("wait"))
	r.crash(j, step.SinkCommitted, 2)
	p := r.open(j)
	p.must(p.Serve(p.ctx))
	run := p.start(j, job.Request{})
	equal(t, "run of the second trigger", p.start(j, job.Request{}).ID, run.ID)
	close(g.pass)
	equal(t, "attempts", p.await(run, job.Completed).Attempts, 2)
	equal(t, "output", sink.Items(), upTo(9))
}

func TestCrashNeverCarriesARunPastAStop(t *testing.T) {
	r, d := newRig(t), &diary{}
	j := jobOf(routed(d.step("review", 0), "", map[string]string{"*": step.Stop}), d.step("pay", 0))
	r.crash(j, step.RunEnded, 1)
	p := r.open(j)
	p.must(p.Serve(p.ctx))
	p.await(r.status(j, ""), job.Stopped)
	equal(t, "steps before the start", d.all(), "[review]")
	p.await(p.start(j, job.Request{}), job.Completed)
	equal(t, "steps", d.all(), "[review pay]")
}

func TestFiringCountsOnce(t *testing.T) {
	r, d := newRig(t), &diary{}
	j := jobOf(d.step("a", 0))
	j.Params = []job.Param{{Name: "day", Type: step.DateParam, Default: new("today")}}
	firing := job.Request{Firing: &job.Firing{Trigger: "cron", Mark: 7, At: time.Date(2026, 3, 1, 0, 30, 0, 0, time.FixedZone("Seoul", 9*3600))}}
	equal(t, "day", string(r.ends(job.Completed)(r.try(j, firing)).Params["day"]), `"2026-03-01"`)
	_, err := r.try(j, firing)
	refused(t, err, job.ErrFired)
	equal(t, "steps", d.all(), "[a]")
}

func TestDistinctFiringsEachGetARun(t *testing.T) {
	g, sink := newGate(), &batchtest.Sink[int]{}
	j := jobOf(g.step("wait"), step.Copy("load", step.Range(1, 2), sink, step.Options{}))
	p := newRig(t).open(j)
	var runs []job.Run
	for _, mark := range upTo(3) {
		runs = append(runs, p.start(j, job.Request{Firing: &job.Firing{Trigger: "subject", Mark: uint64(mark), Distinct: true}}))
	}
	close(g.pass)
	for _, run := range runs {
		p.await(run, job.Completed)
	}
	equal(t, "output", sink.Items(), "[1 2 1 2 1 2]")
}

func TestRenamedStepIsRefusedOnceItMayHaveWritten(t *testing.T) {
	r, sink := newRig(t), &batchtest.Sink[int]{}
	named := func(name string) job.Job {
		return jobOf(step.Copy(name, step.Range(1, 4), sink, step.Options{Size: 2}))
	}
	r.crash(named("old"), step.SinkCommitted, 1)
	mentions(t, r.run(named("new"), job.Failed).Error, "put its name back")
	r.run(named("old"), job.Completed)
	equal(t, "output", sink.Items(), upTo(4))
}

func TestSetupWaitsOutAnOutage(t *testing.T) {
	r, d := newRig(t), &diary{}
	j := jobOf(d.step("a", 0))
	j.Setup = func(context.Context) error {
		if d.add("setup"); len(d.all()) == 1 {
			return step.Outage(errBroken)
		}
		return nil
	}
	r.run(j, job.Completed)
	equal(t, "calls", d.all(), "[setup setup a]")
}

func TestStatusShowsTheOutageBeingWaitedOut(t *testing.T) {
	j := jobOf(doing("a", func(context.Context, *step.Execution) error { return step.Outage(errBroken) }))
	p := newRig(t).open(j)
	run := p.start(j, job.Request{})
	testenv.Eventually(t, "the outage to show", func() bool {
		run, err := p.Status(p.ctx, j.Name, run.ID)
		return err == nil && run.Step("a").Retrying == "broken"
	})
}

func TestPruneKeepsWhatIsStillNeeded(t *testing.T) {
	r := newRig(t)
	load := func(limit int, bad ...int) job.Job {
		return daily(step.Chunk("load", step.Range(1, 2), rejecting(bad...), &batchtest.Sink[int]{}, step.Options{Skip: step.Skip{Limit: limit}}))
	}
	r.run(load(0), job.Completed, "day=1")
	unfinished, skipping := r.run(load(0, 1), job.Failed, "day=2"), r.run(load(1, 1), job.Completed, "day=3")
	newest, p := r.run(load(0), job.Completed, "day=4"), r.open(load(0))
	prune := func() (ids []string) {
		_, err := p.Prune(p.ctx, job.Retention{Runs: 1})
		runs, listErr := p.Runs(p.ctx, "test", job.Page{})
		p.must(errors.Join(err, listErr))
		for _, run := range runs {
			ids = append(ids, run.ID)
		}
		return ids
	}
	equal(t, "runs kept", prune(), []string{newest.ID, skipping.ID, unfinished.ID})
	_, err := p.Dismiss(p.ctx, "test", job.Filter{})
	p.must(err)
	equal(t, "runs kept once the item is resolved", prune(), []string{newest.ID, unfinished.ID})
	for entry, err := range r.store.List(r.ctx, kv.Range{Prefix: "resolved"}) {
		t.Errorf("%s is left (%v)", entry.Key, err)
	}
	_, err = p.Start(p.ctx, "test", with("day=1"))
	refused(t, err, job.ErrFinished)
}

// A forgetfulSink keeps no checkpoint of a commit that has no items, like a stream.
type forgetfulSink struct{ *batchtest.Sink[int] }

type forgetfulWriter struct{ step.Writer[int] }

func (s forgetfulSink) Open(ctx context.Context, x *step.Execution, saved step.Checkpoint) (step.Writer[int], step.Checkpoint, error) {
	writer, cp, err := s.Sink.Open(ctx, x, saved)
	return forgetfulWriter{writer}, cp, err
}

func (w forgetfulWriter) Commit(ctx context.Context, cp *step.Checkpoint) error {
	if cp.Done {
		return nil
	}
	return w.Writer.Commit(ctx, cp)
}

func TestRunAgainAfterAPruneWritesAgain(t *testing.T) {
	r, sink := newRig(t), forgetfulSink{&batchtest.Sink[int]{}}
	j := daily(step.Chunk("load", step.Range(1, 2), failing(step.ErrFilter, 2), sink, step.Options{Size: 1}))
	r.run(j, job.Completed, "day=1")
	r.run(j, job.Completed, "day=2")
	pruned, err := r.open().Prune(r.ctx, job.Retention{Runs: 1})
	r.must(err)
	r.ends(job.Completed)(r.try(j, job.Request{Params: with("day=1").Params, Again: true}))
	equal(t, "runs pruned, and output", []any{pruned, sink.Items()}, "[1 [1 1 1]]")
}
