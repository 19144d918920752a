package job_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

func draining(name string, q *queue, sink step.Sink[int], bad ...int) step.Step {
	return step.Chunk(name, q, rejecting(bad...), sink, step.Options{Size: 2})
}

func eventually(t *testing.T, sink *batchtest.Sink[int], want ...int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("the output ", want), func() bool { return slices.Equal(sink.Items(), want) })
}

func TestStreamStepGoesOnWhereTheLastRunEnded(t *testing.T) {
	r, q, sink := newRig(t), &queue{length: 3}, &batchtest.Sink[int]{}
	j := jobOf(draining("load", q, sink))
	r.run(j, job.Completed)
	q.grow(2)
	equal(t, "read in the second run", r.run(j, job.Completed).Steps[0].Read, 2)
	equal(t, "output", sink.Items(), upTo(5))
}

func TestUnfinishedRunHoldsItsCursor(t *testing.T) {
	r, q, sink := newRig(t), &queue{length: 4}, &batchtest.Sink[int]{}
	holder, j := r.run(daily(draining("load", q, sink, 3)), job.Failed, "day=1"), daily(draining("load", q, sink))
	_, err := r.try(j, with("day=2"))
	refused(t, err, job.ErrConflict)
	mentions(t, err.Error(), holder.ID)
	r.ends(job.Abandoned)(r.open().Abandon(r.ctx, j.Name, holder.ID))
	r.run(j, job.Completed, "day=2")
	equal(t, "output", sink.Items(), upTo(4))
}

func TestRunsThatShareACursorTakeTurns(t *testing.T) {
	g, sink := newGate(), &batchtest.Sink[int]{}
	j := daily(g.step("wait"), draining("load", &queue{length: 3}, sink))
	j.Concurrency = 2
	p := newRig(t).open(j)
	p.start(j, with("day=1"))
	second := p.start(j, with("day=2"))
	equal(t, "second run", second.Status, job.Queued)
	close(g.pass)
	p.await(second, job.Completed)
	equal(t, "output", sink.Items(), upTo(3))
}

func TestFailedRunStaysCurrentWhileTheQueueWaitsForIt(t *testing.T) {
	r, sink := newRig(t), &batchtest.Sink[int]{}
	j := daily(new(diary).step("first", 1), draining("load", &queue{length: 3}, sink))
	failed := r.run(j, job.Failed, "day=1")
	p := r.open(j)
	queued := p.start(j, job.Request{Params: with("day=2").Params, Firing: &job.Firing{Distinct: true}})
	equal(t, "abandoned run", p.ends(job.Abandoned)(p.Abandon(p.ctx, j.Name, "")).ID, failed.ID)
	p.await(queued, job.Completed)
}

func TestQueuedRunIsRefusedWhileNothingRunsTheOneAhead(t *testing.T) {
	r, sink := newRig(t), &batchtest.Sink[int]{}
	j := daily(new(diary).step("first", 1), draining("load", &queue{length: 3}, sink))
	failed := r.run(j, job.Failed, "day=1")
	r.open(j).start(j, job.Request{Params: with("day=2").Params, Firing: &job.Firing{Distinct: true}})
	_, err := r.open(j).Start(r.ctx, j.Name, with("day=2"))
	refused(t, err, job.ErrConflict)
	mentions(t, err.Error(), failed.ID)
}

func TestRenamedStreamStepNeedsASeek(t *testing.T) {
	r, q, sink := newRig(t), &queue{length: 3}, &batchtest.Sink[int]{}
	r.run(jobOf(draining("old", q, sink)), job.Completed)
	j := jobOf(draining("new", q, sink))
	mentions(t, r.run(j, job.Failed).Error, "batchd seek test --step new")
	r.ends(job.Completed)(r.open(j).Seek(r.ctx, j.Name, job.Seek{To: "3"}))
	r.run(j, job.Completed)
	equal(t, "output", sink.Items(), "[1 2 3 3]")
}

func TestSeekMovesAStepThatIsNotRunning(t *testing.T) {
	sink := &batchtest.Sink[int]{}
	j := jobOf(draining("load", &queue{length: 3, follow: true}, sink))
	p := newRig(t).open(j)
	p.start(j, job.Request{})
	eventually(t, sink, 1, 2, 3)
	_, err := p.Seek(p.ctx, j.Name, job.Seek{To: "2"})
	refused(t, err, job.ErrConflict)
	p.ends(job.Stopped)(p.Stop(p.ctx, j.Name, ""))
	equal(t, "kind", p.ends(job.Completed)(p.Seek(p.ctx, j.Name, job.Seek{To: "2"})).Kind, job.SeekKind)
	p.start(j, job.Request{})
	eventually(t, sink, 1, 2, 3, 2, 3)
}

func TestChunkSizedByItemsWrittenDoesNotWaitOnAnIdleStream(t *testing.T) {
	sink := &batchtest.Sink[int]{}
	j := jobOf(step.Chunk("load", &queue{length: 3, follow: true}, failing(step.ErrFilter, 2), sink, step.Options{Size: 3, CountWritten: true}))
	newRig(t).open(j).start(j, job.Request{})
	eventually(t, sink, 1, 3)
}

func TestRunThatFollowsTakesUpANewDefinition(t *testing.T) {
	for _, shape := range []func(step.Step) step.Step{
		func(s step.Step) step.Step { return s },
		func(s step.Step) step.Step { return partitioned(s, "x") },
	} {
		q, sink, ended := &queue{length: 1, follow: true}, &batchtest.Sink[int]{}, make(chan struct{}, 10)
		times := func(factor int) job.Job {
			multiply := func(_ context.Context, n int) (int, error) { return n * factor, nil }
			return jobOf(shape(step.Chunk("load", q, multiply, sink, step.Options{AtEnd: func(*step.Execution) { ended <- struct{}{} }})))
		}
		p := newRig(t).open(times(1))
		p.must(p.Serve(p.ctx))
		p.start(times(1), job.Request{})
		eventually(t, sink, 1)
		p.must(p.Add(times(10)))
		<-ended
		q.grow(1)
		eventually(t, sink, 1, 20)
		p.Remove("test")
		<-ended
		q.grow(1)
		p.must(p.Add(times(100)))
		eventually(t, sink, 1, 20, 300)
	}
}

func TestPartitionsThatFollowLeaveRoomForOthers(t *testing.T) {
	var names []string
	for _, n := range upTo(20) {
		names = append(names, fmt.Sprint(n))
	}
	sink := &batchtest.Sink[int]{}
	endless := job.Job{Name: "endless", Steps: []step.Step{partitioned(draining("load", &queue{length: 1, follow: true}, sink), names...)}}
	j := jobOf(partitioned(new(diary).step("a", 0), "x"))
	p := newRig(t).open(endless, j)
	p.start(endless, job.Request{})
	eventually(t, sink, slices.Repeat([]int{1}, len(names))...)
	p.await(p.start(j, job.Request{}), job.Completed)
}

func TestPreviewShowsTheNextItemsAndMovesNothing(t *testing.T) {
	r, q, sink := newRig(t), &queue{length: 1}, &batchtest.Sink[int]{}
	j := jobOf(new(diary).step("first", 0), step.Chunk("load", q, failing(step.ErrFilter, 3), sink, step.Options{}))
	r.run(j, job.Completed)
	q.grow(3)
	previews, err := r.open(j).Preview(r.ctx, j.Name, nil, 2)
	r.must(err)
	samples := previews[0].Samples
	equal(t, "preview", []any{len(previews), len(samples), string(samples[0].After), samples[1].Where, samples[1].Filtered}, "[1 2 2 item 3 true]")
	r.run(j, job.Completed)
	equal(t, "output", sink.Items(), "[1 2 4]")
}
