package job_test

import (
	"errors"
	"flag"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

var crashes = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) crash {
	if rapid.Bool().Draw(t, "in a write") {
		return crash{Write: rapid.IntRange(1, 30).Draw(t, "write")}
	}
	points := append(batchtest.Points(), step.StepOpened, step.ItemSkipped, step.Retrying, step.StepEnded, step.RunEnded)
	return crash{At: rapid.SampledFrom(points).Draw(t, "point"), Nth: rapid.IntRange(1, 6).Draw(t, "nth")}
}), 0, 5)

func TestEveryItemEndsWrittenFilteredOrSkippedOnce(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		newRig(t).must(seed.Value.Set("1"))
	}
	rapid.Check(t, func(t *rapid.T) {
		r, p := newRig(t), drawPlant(t)
		run := p.runToEnd(r, crashes.Draw(t, "crashes"), rapid.IntRange(0, 20).Draw(t, "skip limit"))
		equal(t, "read", run.Steps[0].Read, len(p.fates))
		equal(t, "output", p.target.items, p.having(len(p.fates), good))

		// The first replay meets some of the faults again, and the second none.
		for _, healed := range []fate{rapid.SampledFrom(badFates).Draw(t, "healed"), ""} {
			for i, f := range p.fates {
				if f == unreadable || f == healed || healed == "" && f != filtered {
					p.fates[i] = good
				}
			}
			j := p.job(0)
			for _, when := range append(crashes.Draw(t, "crashes of the replay"), crash{}) {
				if run, died, err := r.launch(j, when, replaying(j, job.Filter{})); !died {
					r.ends(job.Completed)(run, err)
				}
			}
			equal(t, "output after a replay", sorted(p.target.items), p.having(len(p.fates), good))
			equal(t, "unresolved items", numbersOf(r.skipped(j, job.Filter{})), p.having(len(p.fates), badFates...))
			equal(t, "items ever skipped", len(r.skipped(j, job.Filter{Resolved: true})), run.Steps[0].Skipped)
		}
	})
}

// runToEnd starts the run until it completes, and checks what an operator would see after each attempt.
func (p *plant) runToEnd(r *rig, crashes []crash, limit int) job.Run {
	for {
		var when crash
		if len(crashes) > 0 {
			when, crashes = crashes[0], crashes[1:]
		}
		j := p.job(limit)
		_, died, err := r.launch(j, when, starting(j, with("day=1")))
		if !died && !errors.Is(err, job.ErrFinished) {
			r.must(err)
		}
		run, err := r.open(j).Status(r.ctx, j.Name, "")
		if died && errors.Is(err, job.ErrNotFound) {
			continue
		}
		r.must(err)
		p.checkView(r, j, run)
		switch {
		case died:
		case run.Status == job.Completed:
			return run
		case len(p.having(len(p.fates), badFates...)) <= limit:
			r.t.Fatalf("the run is %s within its skip limit: %s", run.Status, run.Error)
		default:
			mentions(r.t, run.Error, "skip")
			limit += 5
		}
		if skipped := run.Step("move").Skipped; skipped > int64(limit) {
			r.t.Fatalf("%d items are skipped, over the limit of %d", skipped, limit)
		}
	}
}

func (p *plant) checkView(r *rig, j job.Job, run job.Run) {
	s := run.Step("move")
	count := func(fates ...fate) int64 { return int64(len(p.having(int(s.Read), fates...))) }
	equal(r.t, "counts", s.Counts, step.Counts{
		Read: s.Read, Written: count(good), Filtered: count(filtered), Skipped: count(badFates...), Commits: s.Commits,
		ReadSkipped: count(unreadable), ProcessSkipped: count(rejected), WriteSkipped: count(unencodable, refusedBlindly, refusedByIndex),
	})
	equal(r.t, "skipped items", numbersOf(r.skipped(j, job.Filter{})), p.having(int(s.Read), badFates...))
	p.checkContexts("shown", s.Counts, s.Context, run.Context, s.Result)
	if want := p.having(int(s.Read), good); !slices.Equal(p.target.items[:min(len(want), len(p.target.items))], want) {
		r.t.Errorf("the output is %v, and the counts say that it begins with %v", p.target.items, want)
	}
}

func numbersOf(items []job.SkippedItem) (numbers []int) {
	for _, data := range dataOf(items) {
		n, _ := strconv.Atoi(data)
		numbers = append(numbers, n)
	}
	return sorted(numbers)
}
