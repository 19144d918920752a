package batchtest

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// The suites move this many items, in chunks that do not divide them.
const (
	suiteItems = 23
	suiteChunk = 5
)

var suiteOptions = step.Options{Size: suiteChunk, Retry: step.Retry{Backoff: time.Millisecond}}

// A SourceCase describes a source to [TestSource].
type SourceCase[T any] struct {
	// New returns a source of its own items, numbered 1 to count, which then ends.
	New func(t *testing.T, kit *Kit, count int) step.Source[T]
	// Number returns the number of an item.
	Number func(T) int
}

// TestSource checks that a source gives every item once and in order, whatever interrupts the step.
func TestSource[T any](t *testing.T, c SourceCase[T]) {
	type fixture struct {
		*Kit
		sink *Sink[int]
		job  job.Job
		// fault, if set, is asked about each item.
		fault func(n int) error
	}
	scenario := func(name string, count int, play func(*testing.T, *fixture)) {
		t.Run(name, func(t *testing.T) {
			f := &fixture{Kit: New(t), sink: &Sink[int]{}}
			options := suiteOptions
			options.Skip.Limit = 1
			f.job = Only(step.Chunk("read", c.New(t, f.Kit, count), func(_ context.Context, item T) (int, error) {
				if f.fault != nil {
					return c.Number(item), f.fault(c.Number(item))
				}
				return c.Number(item), nil
			}, f.sink, options))
			play(t, f)
			expectItems(t, f.sink.Items(), count)
		})
	}

	scenario("ReadsInChunks", suiteItems, func(t *testing.T, f *fixture) {
		f.sink.Check = func(items []int) error {
			if len(items) > suiteChunk {
				return errors.New("the batch is larger than its limit")
			}
			return nil
		}
		expectCompleted(t, f.Run(f.job), suiteItems)
	})
	scenario("EndsOnEmptyInput", 0, func(t *testing.T, f *fixture) { expectCompleted(t, f.Run(f.job), 0) })
	for _, point := range Points() {
		scenario("ResumesAfterCrashAt_"+string(point), suiteItems, func(t *testing.T, f *fixture) {
			if !f.Crash(f.job, point, 2) {
				t.Fatal("the run ended before the crash")
			}
			expectCompleted(t, f.Run(f.job), suiteItems)
		})
	}
	scenario("ReopensAfterOutage", suiteItems, func(t *testing.T, f *fixture) {
		var writes atomic.Int64
		f.sink.Check = func([]int) error {
			if writes.Add(1)%3 == 0 {
				return step.Outage(errors.New("the sink is down"))
			}
			return nil
		}
		expectCompleted(t, f.Run(f.job), suiteItems)
	})
	scenario("GoesOnFromTheSinkAfterLostState", suiteItems, func(t *testing.T, f *fixture) {
		f.Crash(f.job, step.SinkCommitted, 2)
		f.LoseState()
		expectCompleted(t, f.Run(f.job), -1)
	})
	scenario("ReplaysASkippedItem", suiteItems, func(t *testing.T, f *fixture) {
		f.fault = func(n int) error {
			if n == suiteItems {
				return step.Bad(errors.New("not yet"))
			}
			return nil
		}
		expectCompleted(t, f.Run(f.job), suiteItems-1)
		f.fault = nil
		runner := f.Runner(f.job)
		replay, err := runner.Replay(t.Context(), f.job.Name, job.Filter{}, "")
		f.check(err)
		replay, err = runner.Wait(t.Context(), f.job.Name, replay.ID)
		f.check(err)
		expectCompleted(t, replay, 1)
	})
}

// A SinkCase describes a sink to [TestSink].
type SinkCase[T any] struct {
	// New returns a sink with an empty target of its own, and a function that lists the numbers of the
	// items in that target, in the order in which they were written.
	New func(t *testing.T, kit *Kit) (sink step.Sink[T], written func() []int)
	// Item returns the item with a number.
	Item func(n int) T
	// AtLeastOnce allows items to be repeated after a crash.
	AtLeastOnce bool
}

// TestSink checks that a sink ends up with every item once and in order, whatever interrupts the step.
func TestSink[T any](t *testing.T, c SinkCase[T]) {
	type fixture struct {
		*Kit
		job   job.Job
		sink  *unsureSink[T]
		fault func(n int) error
	}
	scenario := func(name string, count int, play func(*testing.T, *fixture)) {
		t.Run(name, func(t *testing.T) {
			f := &fixture{Kit: New(t)}
			sink, written := c.New(t, f.Kit)
			f.sink = &unsureSink[T]{Sink: sink}
			f.job = Only(step.Chunk("write", step.Range(1, count), func(_ context.Context, n int) (T, error) {
				if f.fault != nil {
					return c.Item(n), f.fault(n)
				}
				return c.Item(n), nil
			}, f.sink, suiteOptions))
			play(t, f)
			got := written()
			if c.AtLeastOnce {
				got = withoutRepeats(got)
			}
			expectItems(t, got, count)
		})
	}

	scenario("WritesInOrder", suiteItems, func(t *testing.T, f *fixture) { expectCompleted(t, f.Run(f.job), suiteItems) })
	scenario("CompletesWithNoItems", 0, func(t *testing.T, f *fixture) { expectCompleted(t, f.Run(f.job), 0) })
	for _, point := range Points() {
		scenario("SurvivesCrashesAt_"+string(point), suiteItems, func(t *testing.T, f *fixture) {
			if !f.Crash(f.job, point, 1) {
				t.Fatal("the run ended before the crash")
			}
			if f.Crash(f.job, point, 2) {
				expectCompleted(t, f.Run(f.job), suiteItems)
			}
		})
	}
	scenario("SurvivesCommitsOfUnknownOutcome", suiteItems, func(t *testing.T, f *fixture) {
		f.sink.loseAnswers = 2
		expectCompleted(t, f.Run(f.job), suiteItems)
	})
	scenario("KeepsNothingOfAFailedChunk", suiteItems, func(t *testing.T, f *fixture) {
		f.fault = func(n int) error {
			if n == 2*suiteChunk+2 {
				return errors.New("a bug")
			}
			return nil
		}
		if run := f.Run(f.job); run.Status != job.Failed {
			t.Fatalf("the run is %s, want it to fail", run.Status)
		}
		f.fault = nil
		expectCompleted(t, f.Run(f.job), suiteItems)
	})
	scenario("SurvivesLostState", suiteItems, func(t *testing.T, f *fixture) {
		f.Crash(f.job, step.ChunkWritten, 3)
		f.LoseState()
		expectCompleted(t, f.Run(f.job), -1)
	})
}

// An unsureSink reports an outage for commits that have succeeded, as when their answers are lost.
type unsureSink[T any] struct {
	step.Sink[T]
	loseAnswers int
}

func (s *unsureSink[T]) Open(ctx context.Context, x *step.Execution, saved step.Checkpoint) (step.Writer[T], step.Checkpoint, error) {
	writer, cp, err := s.Sink.Open(ctx, x, saved)
	if err != nil || s.loseAnswers == 0 {
		return writer, cp, err
	}
	s.loseAnswers--
	return unsureWriter[T]{writer}, cp, nil
}

type unsureWriter[T any] struct{ step.Writer[T] }

func (w unsureWriter[T]) Commit(ctx context.Context, cp *step.Checkpoint) error {
	if err := w.Writer.Commit(ctx, cp); err != nil {
		return err
	}
	return step.Outage(errors.New("the answer to the commit was lost"))
}

// expectCompleted checks the count of written items too, unless that is given as -1.
func expectCompleted(t *testing.T, run job.Run, written int64) {
	t.Helper()
	if run.Status != job.Completed {
		t.Fatalf("the run is %s: %s", run.Status, run.Error)
	}
	s := run.Steps[0]
	if written >= 0 && s.Written != written || s.Read != s.Written+s.Filtered+s.Skipped {
		t.Errorf("got %s, want %d written and counts that add up", s, written)
	}
}

func expectItems(t *testing.T, got []int, count int) {
	t.Helper()
	var want []int
	for n := range count {
		want = append(want, n+1)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the items %v, want 1 to %d", got, count)
	}
}

func withoutRepeats(numbers []int) []int {
	seen := map[int]bool{}
	return slices.DeleteFunc(slices.Clone(numbers), func(n int) bool {
		repeated := seen[n]
		seen[n] = true
		return repeated
	})
}
