package job_test

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

func alwaysRun(s *step.Step) { s.AlwaysRun = true }

// atEveryWrite plays a job once for each write to the store, with a crash at that write and then a restart.
func atEveryWrite(t *testing.T, build func(r *rig) (j job.Job, check func(job.Run))) {
	for write, died := 1, true; died && !t.Failed(); write++ {
		r := newRig(t)
		j, check := build(r)
		_, died, _ = r.launch(j, crash{Write: write}, starting(j, job.Request{}))
		if run, err := r.open().Status(r.ctx, j.Name, ""); err == nil && run.Status == job.Completed {
			check(run)
		} else {
			check(r.run(j, job.Completed))
		}
		if t.Failed() {
			t.Logf("after a crash at write %d", write)
		}
	}
}

func TestRoutesPreferExactThenLongerGlobs(t *testing.T) {
	next := map[string]string{"EMPTY": "exact", "EMP*": "long", "*": "short"}
	for outcome, want := range map[string]string{"EMPTY": "exact", "EMPIRE": "long", "a/b": "short"} {
		d := &diary{}
		last := func(name string) step.Step { return routed(d.step(name, 0), "", map[string]string{"*": step.End}) }
		newRig(t).run(jobOf(routed(d.step("a", 0), outcome, next), last("following"), last("short"), last("long"), last("exact")), job.Completed)
		equal(t, "steps after "+outcome, d.all(), []string{"a", want})
	}
}

func TestGlobDoesNotMatchAFailure(t *testing.T) {
	d := &diary{}
	newRig(t).run(jobOf(routed(d.step("a", 1), "", map[string]string{"*": "b", "F*": "b"}), d.step("b", 0)), job.Failed)
	equal(t, "steps", d.all(), "[a]")
}

func TestRestartAfterFailRerunsTheStepThatChoseIt(t *testing.T) {
	r, d := newRig(t), &diary{}
	next := map[string]string{"EMPTY": step.Fail}
	r.run(jobOf(d.step("a", 0), routed(d.step("b", 0), "EMPTY", next)), job.Failed)
	r.run(jobOf(d.step("a", 0), routed(d.step("b", 0), "FULL", next)), job.Completed)
	equal(t, "steps", d.all(), "[a b b]")
}

func TestHandledFailedOutcomeIsNotRunAgain(t *testing.T) {
	r, d := newRig(t), &diary{}
	j := jobOf(routed(d.step("a", 0), "FAILED", map[string]string{"FAILED": "repair"}), d.step("repair", 1))
	r.run(j, job.Failed)
	r.run(j, job.Completed)
	equal(t, "steps", d.all(), "[a repair repair]")
}

func TestAlwaysRunRunsOnEachRestart(t *testing.T) {
	r, d := newRig(t), &diary{}
	branch := []step.Step{d.step("once", 0), changed(d.step("inner", 0), alwaysRun)}
	j := jobOf(changed(d.step("top", 0), alwaysRun), parallel(branch), d.step("last", 1))
	r.run(j, job.Failed)
	r.run(j, job.Completed)
	equal(t, "steps", d.all(), "[top once inner last top inner last]")
}

func TestStartLimitCapsTheStartsOfARun(t *testing.T) {
	r, d := newRig(t), &diary{}
	j := jobOf(changed(d.step("a", 9), func(s *step.Step) { s.StartLimit = 2 }))
	r.run(j, job.Failed)
	r.run(j, job.Failed)
	mentions(t, r.run(j, job.Failed).Error, "start_limit")
	equal(t, "steps", d.all(), "[a a]")
}

func TestFalseConditionPassesAStepOverAndIsNoStart(t *testing.T) {
	r, d := newRig(t), &diary{}
	j := jobOf(changed(d.step("first_only", 0), func(s *step.Step) {
		s.If = func(x *step.Execution) (bool, error) { return x.Attempt == 1, nil }
		s.AlwaysRun, s.StartLimit = true, 1
	}), d.step("b", 1))
	r.run(j, job.Failed)
	equal(t, "steps shown", len(r.run(j, job.Completed).Steps), 1)
	equal(t, "steps", d.all(), "[first_only b b]")
}

func TestLoopMakesEachPassOnceAcrossCrashes(t *testing.T) {
	const rounds step.Key[int] = "rounds"
	atEveryWrite(t, func(r *rig) (job.Job, func(job.Run)) {
		sink := &batchtest.Sink[int]{}
		load := step.Chunk("load", step.Range(1, 3), rejecting(2), sink, step.Options{Size: 2, Skip: step.Skip{Limit: 1}})
		count := routed(doing("count", func(_ context.Context, x *step.Execution) error {
			done, _ := rounds.Get(x.JobContext)
			return rounds.Set(x.JobContext, done+1)
		}), "", map[string]string{"*": "load", "3": step.End})
		count.Outcome = func(x *step.Execution) (string, error) {
			done, _ := rounds.Get(x.JobContext)
			return strconv.Itoa(done), nil
		}
		j := jobOf(load, count)
		return j, func(job.Run) {
			equal(t, "output", sink.Items(), "[1 3 1 3 1 3]")
			equal(t, "skipped", dataOf(r.skipped(j, job.Filter{})), "[2 2 2]")
		}
	})
}

// tens reads three numbers that begin with the partition's digit.
func tens(process func(context.Context, int) (int, error), sink step.Sink[int], limit int) step.Step {
	return step.Late("tens", func(x *step.Execution) (step.Step, error) {
		digit, err := strconv.Atoi(x.Partition.Name)
		return step.Chunk("", step.Range(10*digit+1, 10*digit+3), process, sink, step.Options{Size: 2, Skip: step.Skip{Limit: limit}}), err
	})
}

func TestBranchesAndPartitionsWriteOnceAcrossCrashes(t *testing.T) {
	atEveryWrite(t, func(r *rig) (job.Job, func(job.Run)) {
		sink := &batchtest.Sink[int]{}
		j := jobOf(parallel(
			[]step.Step{step.Copy("units", step.Range(1, 3), sink, step.Options{Size: 2})},
			[]step.Step{partitioned(tens(rejecting(12, 22), sink, 1), "1", "2")}))
		return j, func(run job.Run) {
			equal(t, "output", sorted(sink.Items()), "[1 2 3 11 13 21 23]")
			equal(t, "sums", run.Step("tens"), "[tens] COMPLETED read=6 filtered=0 written=4 commits=4 skipped=2")
			equal(t, "skipped", dataOf(r.skipped(j, job.Filter{Step: "tens"})), "[12 22]")
		}
	})
}

func TestRestartRunsOnlyTheBranchThatFailed(t *testing.T) {
	r, d := newRig(t), &diary{}
	j := jobOf(parallel([]step.Step{d.step("a", 1), d.step("b", 0)}, []step.Step{d.step("c", 0)}))
	equal(t, "error", r.run(j, job.Failed).Error, "step a: broken")
	r.run(j, job.Completed)
	equal(t, "steps", sorted(d.all()), "[a a b c]")
}

func TestRestartResumesThePartitionsThatTheStepBeganWith(t *testing.T) {
	r, sink := newRig(t), &batchtest.Sink[int]{}
	r.opts.MaxPartitions = 1
	failed := r.run(jobOf(partitioned(tens(rejecting(13), sink, 0), "1", "2")), job.Failed)
	mentions(t, failed.Error, "step tens[1]: item 3: broken")
	equal(t, "the other partition", failed.Step("tens").Partitions[1].Status, job.Completed)
	j := jobOf(partitioned(tens(rejecting(13), sink, 1), "3"))
	r.run(j, job.Completed)
	r.replay(jobOf(partitioned(tens(rejecting(), sink, 0), "3")), job.Filter{})
	equal(t, "output", sink.Items(), "[11 12 21 22 23 13]")
}

func TestPartitionListedTwiceIsRefused(t *testing.T) {
	mentions(t, newRig(t).run(jobOf(partitioned(new(diary).step("a", 0), "x", "x")), job.Failed).Error, "listed twice")
}

func TestStopReachesEveryPartition(t *testing.T) {
	g := newGate()
	j := jobOf(partitioned(g.step("a"), "x", "y"))
	p := newRig(t).open(j)
	p.start(j, job.Request{})
	<-g.entered
	for _, part := range p.ends(job.Stopped)(p.Stop(p.ctx, j.Name, "")).Step("a").Partitions {
		equal(t, part.Name, part.Status, job.Stopped)
	}
	close(g.pass)
	p.await(p.start(j, job.Request{}), job.Completed)
}

func TestFailureStopsSiblingsThatFollow(t *testing.T) {
	follower := step.Copy("follow", &queue{follow: true}, &batchtest.Sink[int]{}, step.Options{})
	for _, s := range []step.Step{follower, partitioned(follower, "x", "y")} {
		run := newRig(t).run(jobOf(parallel([]step.Step{s}, []step.Step{new(diary).step("a", 1)})), job.Failed)
		equal(t, "follower", run.Step("follow").Status, job.Stopped)
	}
}

func TestChildRunsOnceAcrossCrashes(t *testing.T) {
	atEveryWrite(t, func(r *rig) (job.Job, func(job.Run)) {
		sink := &batchtest.Sink[int]{}
		r.children = []job.Job{{Name: "child", Steps: []step.Step{routed(step.Copy("load", step.Range(1, 3), sink, step.Options{Size: 2}), "LOADED", nil)}}}
		return jobOf(job.Child("call", "child", nil)), func(run job.Run) {
			equal(t, "output and outcome", []any{sink.Items(), run.Outcome}, "[[1 2 3] LOADED]")
		}
	})
}

func TestRestartResumesTheChildThatFailed(t *testing.T) {
	r, d := newRig(t), &diary{}
	child := daily(d.step("a", 0), d.step("b", 1))
	child.Name = "child"
	r.children = []job.Job{child}
	j := jobOf(job.Child("call", "child", func(x *step.Execution) (map[string]string, error) {
		return map[string]string{"day": strconv.Itoa(x.Attempt)}, nil
	}))
	mentions(t, r.run(j, job.Failed).Error, "step b: broken")
	r.run(j, job.Completed)
	equal(t, "steps", d.all(), "[a b b]")
}

func TestChildThatCompletedEarlierIsNoted(t *testing.T) {
	r, d, notes := newRig(t), &diary{}, &diary{}
	r.opts.Hook = func(e step.Event) { notes.add(e.Note) }
	child := daily(d.step("a", 0))
	child.Name = "child"
	r.children = []job.Job{child}
	j := jobOf(job.Child("call", "child", func(*step.Execution) (map[string]string, error) { return with("day=1").Params, nil }))
	r.run(j, job.Completed)
	equal(t, "notes of the first run", strings.Join(notes.all(), ""), "")
	r.run(j, job.Completed)
	equal(t, "steps", d.all(), "[a]")
	mentions(t, strings.Join(notes.all(), ""), "did not run again")
}

func TestRetryOfAChildStepLimitsTheWaitForItsQueue(t *testing.T) {
	r, child := newRig(t), job.Job{Name: "child", Steps: []step.Step{new(diary).step("a", 0)}}
	j := jobOf(job.Child("call", "child", nil, step.Options{Retry: quickly(2)}))
	full, err := json.Marshal(map[string]any{"job": "child", "tickets": slices.Repeat([]any{map[string]string{"identity": "other", "status": "STOPPED"}}, 1000)})
	r.must(err)
	_, err = r.store.Put(r.ctx, "ledger.child", full, kv.Any)
	r.must(err)
	r.children = []job.Job{child}
	mentions(t, r.run(j, job.Failed).Error, "runs waiting: try again later (gave up after 2 tries")
}

func TestStoppingTheParentStopsTheChild(t *testing.T) {
	g := newGate()
	j, child := jobOf(job.Child("call", "child", nil)), job.Job{Name: "child", Steps: []step.Step{g.step("a")}}
	p := newRig(t).open(j, child)
	p.start(j, job.Request{})
	<-g.entered
	p.ends(job.Stopped)(p.Stop(p.ctx, j.Name, ""))
	p.ends(job.Stopped)(p.Status(p.ctx, "child", ""))
}

func TestJobsThatStartEachOtherFail(t *testing.T) {
	call := job.Child("call", "child", nil)
	for _, s := range []step.Step{call, partitioned(call, "x")} {
		r := newRig(t)
		r.children = []job.Job{{Name: "child", Steps: []step.Step{job.Child("back", "test", nil)}}}
		mentions(t, r.run(jobOf(s), job.Failed).Error, "would wait for itself")
	}
}

func TestOnFailureRunsAfterEachFailedAttempt(t *testing.T) {
	r, d := newRig(t), &diary{}
	j := jobOf(d.step("a", 2))
	j.OnFailure = []step.Step{doing("alert", func(_ context.Context, x *step.Execution) error { d.add(x.RunError); return nil })}
	r.run(j, job.Failed)
	r.run(j, job.Failed)
	r.run(j, job.Completed)
	equal(t, "steps", d.all(), slices.Concat(slices.Repeat([]string{"a", "step a: broken"}, 2), []string{"a"}))
}

func TestShutdownDoesNotSwallowOnFailure(t *testing.T) {
	r, g := newRig(t), newGate()
	j := jobOf(new(diary).step("a", 9))
	j.OnFailure = []step.Step{g.step("alert")}
	p := r.open(j)
	run := p.start(j, job.Request{})
	<-g.entered
	p.Close()
	close(g.pass)
	p = r.open(j)
	p.must(p.Serve(p.ctx))
	equal(t, "alert", p.await(run, job.Failed).Step("alert").Status, job.Completed)
}

func TestTimeoutFailsTheStep(t *testing.T) {
	follower := step.Copy("a", &queue{follow: true}, &batchtest.Sink[int]{}, step.Options{})
	for _, s := range []step.Step{newGate().step("a"), follower, partitioned(follower, "x"), parallel([]step.Step{follower})} {
		s.Timeout = 5 * time.Millisecond
		mentions(t, newRig(t).run(jobOf(s), job.Failed).Error, "timeout of 5ms")
	}
}
