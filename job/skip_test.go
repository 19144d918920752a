package job_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

func loading(count int, process func(context.Context, int) (int, error), sink step.Sink[int], size int, skip step.Skip) job.Job {
	return jobOf(step.Chunk("load", step.Range(1, count), process, sink, step.Options{Size: size, Skip: skip, Retry: quickly(3)}))
}

func TestCountsAgreeAfterRefusedRowsARetryAndARestart(t *testing.T) {
	r, writes := newRig(t), 0
	sink := &batchtest.Sink[int]{Check: func(items []int) error {
		if writes++; writes == 2 {
			return step.Outage(errBroken)
		}
		if at := slices.IndexFunc(items, func(n int) bool { return n%3 == 0 }); at >= 0 {
			return step.BadAt(at, errors.New("violates a check"))
		}
		return nil
	}}
	j := loading(10, rejecting(), sink, 6, step.Skip{Limit: 3})
	r.crash(j, step.SinkCommitted, 1)
	equal(t, "step", r.run(j, job.Completed).Step("load"), "[load] COMPLETED read=10 filtered=0 written=7 commits=2 skipped=3")
	equal(t, "output", sink.Items(), "[1 2 4 5 7 8 10]")
}

func TestRestartWithAHigherLimitSkipsEachItemOnce(t *testing.T) {
	r, sink := newRig(t), &batchtest.Sink[int]{}
	j := loading(30, rejecting(3, 14, 15), sink, 10, step.Skip{Limit: 2})
	mentions(t, r.run(j, job.Failed).Error, "step load: item 15: broken (over the skip limit of 2")
	equal(t, "skipped after the failure", dataOf(r.skipped(j, job.Filter{})), "[3]")
	r.run(loading(30, rejecting(3, 14, 15), sink, 10, step.Skip{Limit: 3}), job.Completed)
	equal(t, "rows and skipped", []any{len(sink.Items()), dataOf(r.skipped(j, job.Filter{}))}, "[27 [3 14 15]]")
}

func TestSkipAllowanceLastsForOneAttempt(t *testing.T) {
	r := newRig(t)
	j := loading(6, rejecting(1, 2, 3, 4, 5), &batchtest.Sink[int]{}, 1, step.Skip{Limit: 1})
	for _, attempt := range []struct{ allowance, skipped int }{{0, 1}, {2, 3}, {0, 3}, {1, 4}} {
		equal(t, "skipped", r.ends(job.Failed)(r.try(j, job.Request{Skip: attempt.allowance})).Steps[0].Skipped, attempt.skipped)
	}
}

func TestSkipAllowanceIsNotSpentTwiceAfterALostAnswer(t *testing.T) {
	p := &plant{t: t, fates: []fate{rejected, rejected}, options: step.Options{Size: 1, Retry: quickly(0)}, supply: []int{1}}
	for call := range 12 {
		r := newRig(t)
		p.calls, p.outages, p.target.checkpoints = 0, []int{call}, map[string]step.Checkpoint{}
		equal(t, "skipped", r.ends(job.Failed)(r.try(p.job(0), job.Request{Params: with("day=1").Params, Skip: 1})).Steps[0].Skipped, 1)
	}
}

func TestOutageIsNeverSkipped(t *testing.T) {
	never := func(error, int64) bool { return false }
	for _, skip := range []step.Skip{{Limit: 9}, {Policy: never}} {
		r := newRig(t)
		j := loading(3, failing(step.Outage(errBroken), 2), &batchtest.Sink[int]{}, 5, skip)
		mentions(t, r.ends(job.Failed)(r.try(j, job.Request{Skip: 9})).Error, "item 2: broken (gave up after 3 tries")
	}
}

func TestSkipWindowForgetsOldItems(t *testing.T) {
	for pause, want := range map[time.Duration]job.Status{20 * time.Minute: job.Failed, 40 * time.Minute: job.Completed} {
		synctest.Test(t, func(t *testing.T) {
			slowly := func(context.Context, int) (int, error) { time.Sleep(pause); return 0, step.Bad(errBroken) }
			run, _ := loading(6, slowly, &batchtest.Sink[int]{}, 1, step.Skip{Limit: 2, Per: time.Hour}).Run(t.Context(), nil)
			equal(t, "status", run.Status, want)
		})
	}
}

func TestRateSpreadsTheItems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		run, err := jobOf(step.Copy("load", step.Range(1, 100), &batchtest.Sink[int]{}, step.Options{Rate: 10})).Run(t.Context(), nil)
		equal(t, "time, commits and error", []any{time.Since(began), run.Steps[0].Commits, err}, "[10s 10 <nil>]")
	})
}

func TestRetryGivesUpAfterItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		run, _ := jobOf(doing("a", func(context.Context, *step.Execution) error { return step.Outage(errBroken) })).Run(t.Context(), nil)
		equal(t, "time and status", []any{time.Since(began), run.Status}, "[5m0s FAILED]")
	})
}

func TestRulesClassifyErrors(t *testing.T) {
	rules := step.Rules{Bad: []step.Matcher{step.As[*fs.PathError]()}, Outage: []step.Matcher{step.Is(errBroken)}, Except: []step.Matcher{step.Is(fs.ErrPermission)}}
	options := step.Options{Classify: rules.Classify, Skip: step.Skip{Limit: 1}, Retry: quickly(2)}
	missing := fmt.Errorf("look up: %w", &fs.PathError{Err: fs.ErrNotExist})
	for err, want := range map[error]string{
		missing: "", errBroken: "gave up after 2 tries", step.Fatal(missing): "not exist", &fs.PathError{Err: fs.ErrPermission}: "denied",
	} {
		run, _ := jobOf(step.Chunk("load", step.Range(1, 3), failing(err, 2), &batchtest.Sink[int]{}, options)).Run(t.Context(), nil)
		mentions(t, run.Error, want)
		equal(t, "skipped for "+err.Error(), run.Steps[0].Skipped == 1, want == "")
	}
	unreadable := step.ConvertSource(step.Range(1, 1), func(int) (int, error) { return 0, fs.ErrPermission })
	mentions(t, newRig(t).run(jobOf(step.Copy("load", unreadable, &batchtest.Sink[int]{}, options)), job.Failed).Error, "denied")
}

func TestForwardHoldsItsChunkBack(t *testing.T) {
	r, d, sink := newRig(t), &diary{}, &batchtest.Sink[int]{}
	forward := func(_ context.Context, _ *step.Execution, _ step.Checkpoint, items []step.Skipped) error {
		if d.add(fmt.Sprintf("%s before %v", items[0].Origin.Data, sink.Items())); len(d.all()) == 1 {
			return step.Outage(errBroken)
		}
		return nil
	}
	r.run(loading(2, rejecting(2), sink, 5, step.Skip{Limit: 1, Forward: forward}), job.Completed)
	equal(t, "forwarded", d.all(), "[2 before [] 2 before []]")
}

// twoSteps skips some of 1 to 3 in the step "b", and of 4 to 6 in the step "a".
func twoSteps(sink step.Sink[int], process func(context.Context, int) (int, error)) job.Job {
	options := step.Options{Skip: step.Skip{Limit: 9}}
	return jobOf(step.Chunk("b", step.Range(1, 3), process, sink, options), step.Chunk("a", step.Range(4, 6), process, sink, options))
}

func TestSkippedItemsAreFilteredAndPaged(t *testing.T) {
	r, j := newRig(t), twoSteps(&batchtest.Sink[int]{}, rejecting(1, 2, 5))
	r.run(j, job.Completed)
	second, all, p := r.run(j, job.Completed), r.skipped(j, job.Filter{}), r.open()
	dismissed, err := p.Dismiss(p.ctx, j.Name, job.Filter{ID: all[1].ID})
	equal(t, "dismissed", []any{dismissed, err}, "[1 <nil>]")
	for filter, want := range map[job.Filter]string{
		{}: "[5 2 5 1 2]", {Resolved: true}: "[5 1 2 5 1 2]", {Step: "a"}: "[5 5]", {Run: second.ID}: "[5 1 2]",
		{Match: "item 1"}: "[1]", {ID: all[0].ID}: "[5]", {ID: all[1].ID}: "[]", {ID: "*"}: "[]", {Step: "c"}: "[]",
	} {
		var items []job.SkippedItem
		for page := (job.Page{Limit: 2}); ; page.After = items[len(items)-1].ID {
			more, err := p.Skipped(p.ctx, j.Name, filter, page)
			if p.must(err); len(more) == 0 {
				break
			}
			items = append(items, more...)
		}
		equal(t, fmt.Sprintf("%+v", filter), dataOf(items), want)
	}
}

func TestReplayResolvesWhatPassesAndUpdatesTheRest(t *testing.T) {
	r, sink := newRig(t), &batchtest.Sink[int]{}
	r.run(twoSteps(sink, rejecting(1, 2, 5)), job.Completed)
	j := twoSteps(sink, failing(step.Bad(errors.New("still wrong")), 2))
	previews, err := r.open(j).PreviewReplay(r.ctx, j.Name, job.Filter{Step: "b"}, 10)
	r.must(err)
	equal(t, "dry run", fmt.Sprintf("%s %s", previews[0].Samples[0].After, previews[0].Samples[1].Error), "1 still wrong")

	replay := r.replay(j, job.Filter{Step: "b"})
	equal(t, "output", sink.Items(), "[3 4 6 1]")
	items := r.skipped(j, job.Filter{Step: "b", Resolved: true})
	equal(t, "items", []string{items[0].ResolvedBy, items[1].ResolvedBy, items[1].Error}, []string{replay.ID, "", "still wrong"})
}

func TestAbandonedReplayResolvesWhatItCommitted(t *testing.T) {
	r, sink := newRig(t), &batchtest.Sink[int]{}
	r.run(loading(3, rejecting(1, 2, 3), sink, 1, step.Skip{Limit: 3}), job.Completed)
	j := loading(3, rejecting(), step.WriteFunc(discard[int]), 1, step.Skip{})
	_, died, _ := r.launch(j, crash{At: step.CheckpointSaved, Nth: 1}, replaying(j, job.Filter{}))
	equal(t, "crashed", died, true)
	renamed := jobOf(new(diary).step("other", 0))
	failed, _, err := r.launch(renamed, crash{}, replaying(j, job.Filter{}))
	r.ends(job.Failed)(failed, err)
	r.ends(job.Abandoned)(r.open().Abandon(r.ctx, j.Name, failed.ID))
	equal(t, "unresolved", dataOf(r.skipped(j, job.Filter{})), "[2 3]")
}

// twentyItems reads 1 to 20.
type twentyItems struct{ countingReader }

func (r *twentyItems) Read(ctx context.Context) (int, error) {
	if r.n == 20 {
		return 0, io.EOF
	}
	return r.countingReader.Read(ctx)
}

func TestWriterMayKeepTheSlicesThatItIsGiven(t *testing.T) {
	var kept [][]int
	sink := step.WriteFunc(func(_ context.Context, items []int) error { kept = append(kept, items); return nil })
	source := step.OneByOne(func(context.Context, *step.Execution) (step.ItemReader[int], error) { return &twentyItems{}, nil })
	options := step.Options{Size: 2}
	newRig(t).run(jobOf(step.Copy("copy", source, sink, options), step.Chunk("process", source, rejecting(), sink, options)), job.Completed)
	equal(t, "items", slices.Concat(kept...), slices.Repeat(upTo(20), 2))
}

func TestSkipsAreWarnedOfOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.ctx = t.Context()
		var log strings.Builder
		r.opts.Log = new(zerolog.New(&log).Level(zerolog.WarnLevel))
		slowly := func(context.Context, int) (int, error) { time.Sleep(25 * time.Second); return 0, step.Bad(errBroken) }
		r.run(loading(5, slowly, &batchtest.Sink[int]{}, 1, step.Skip{Limit: 5}), job.Completed)
		equal(t, "warnings", strings.Count(log.String(), "\n"), 2)
		mentions(t, log.String(), `"skipped":4,"at":"item 4","error":"broken"`)
	})
}
