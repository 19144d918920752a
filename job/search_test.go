package job_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

func TestErrorsOfOneCauseShareAPattern(t *testing.T) {
	for text, want := range map[string]string{
		`column qty: "ma\"ny" is not an integer`:   `column qty: … is not an integer`,
		`-1.5 isn't in int4 at 2026-03-31, or 'x'`: `… isn't in int4 at …, or …`,
		"`item < 0` is false":                      "… is false",
	} {
		if got := (job.SkippedItem{Error: text}).Pattern(); got != want {
			t.Errorf("%s has the pattern %s, want %s", text, got, want)
		}
	}
}

// setAside returns a runner whose job "words" has skipped the items, each with the error that check gives.
func setAside(t *testing.T, items []string, check func(string) error) *job.Runner {
	t.Helper()
	runner, err := job.NewRunner(t.Context(), kv.Memory(), job.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(runner.Close)
	process := func(_ context.Context, item string) (string, error) { return item, check(item) }
	sink := step.WriteFunc[string](func(context.Context, []string) error { return nil })
	load := step.Chunk("load", step.List(items...), process, sink, step.Options{Skip: step.Skip{Limit: len(items)}})
	if err := runner.Add(job.Job{Name: "words", Steps: []step.Step{load}}); err != nil {
		t.Fatal(err)
	}
	if _, err := runner.Run(t.Context(), "words", job.Request{}); err != nil {
		t.Fatal(err)
	}
	return runner
}

func TestASearchFindsJustTheItemsThatContainItsText(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 2)), []rune(`ab<"\한`)
	word := func(length int) (text string) {
		for range length {
			text += string(letters[random.IntN(len(letters))])
		}
		return text
	}
	var items []string
	for range 100 {
		items = append(items, word(random.IntN(20)))
	}
	runner := setAside(t, items, func(string) error { return step.Bad(errors.New(word(10))) })
	all, _ := runner.Skipped(t.Context(), "words", job.Filter{}, job.Page{Limit: 1000})
	if len(all) != len(items) {
		t.Fatalf("%d items were skipped, want %d", len(all), len(items))
	}
	for range 200 {
		match, want := word(1+random.IntN(5)), 0
		for _, item := range all {
			if strings.Contains(item.Error+"\n"+item.Origin.Where+"\n"+string(item.Origin.Data), match) {
				want++
			}
		}
		if found, err := runner.Skipped(t.Context(), "words", job.Filter{Match: match}, job.Page{Limit: 1000}); len(found) != want || err != nil {
			t.Fatalf("%s is found in %d items, want %d (%v)", match, len(found), want, err)
		}
	}
}

func TestAnUnfinishedReplayIsNotResumedForOtherItems(t *testing.T) {
	var fault atomic.Pointer[error]
	fault.Store(new(step.Bad(errors.New("refused"))))
	runner := setAside(t, []string{"north", "south"}, func(string) error { return *fault.Load() })
	replay := func(filter job.Filter) (job.Run, error) {
		run, err := runner.Replay(t.Context(), "words", filter, "")
		if err != nil {
			return run, err
		}
		return runner.Wait(t.Context(), "words", run.ID)
	}
	fault.Store(new(step.Fatal(errors.New("broken"))))
	failed, err := replay(job.Filter{Step: "load"})
	if failed.Status != job.Failed {
		t.Fatalf("the replay is %s (%v)", failed.Status, err)
	}
	fault.Store(new(error))
	if _, err := replay(job.Filter{Match: "north"}); !errors.Is(err, job.ErrConflict) || !strings.Contains(err.Error(), `{"step":"load"}`) {
		t.Fatalf("a replay of other items gives %v", err)
	}
	if run, err := replay(job.Filter{Step: "load"}); run.ID != failed.ID || run.Step("load").Written != 2 {
		t.Fatalf("the same replay gives %+v (%v)", run, err)
	}
}
