package job_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

func TestTwoStoresThatBeganACursorWriteItOnce(t *testing.T) {
	first, second, q, sink := newRig(t), newRig(t), &queue{length: 4}, &batchtest.Sink[int]{}
	broken, mended := jobOf(draining("load", q, sink, 1)), jobOf(draining("load", q, sink))
	first.run(broken, job.Failed)
	began := time.Now().UnixMilli()
	testenv.Eventually(t, "a later generation", func() bool { return time.Now().UnixMilli() > began })
	second.run(broken, job.Failed)
	first.run(mended, job.Completed)
	second.run(mended, job.Completed)
	equal(t, "output", sink.Items(), upTo(4))
}

func TestRunKeepsItsSkippedItemsWhenAnotherStoreMovesItsCursor(t *testing.T) {
	first, second, q, sink := newRig(t), newRig(t), &queue{length: 6}, &batchtest.Sink[int]{}
	j := jobOf(step.Chunk("load", q, rejecting(1, 3), sink, step.Options{Size: 2, Skip: step.Skip{Limit: 1}}))
	first.run(j, job.Failed)
	second.run(j, job.Completed)
	equal(t, "skipped", first.run(j, job.Completed).Steps[0].Skipped, 1)
	equal(t, "items set aside", dataOf(first.skipped(j, job.Filter{})), "[1]")
	equal(t, "output", sink.Items(), "[2 4 5 6]")
}

// An editedInput refuses every position, as a file does that has changed since it was begun.
type editedInput struct{ step.Source[int] }

func (s editedInput) Open(ctx context.Context, x *step.Execution, from step.Checkpoint) (step.Reader[int], error) {
	if len(from.Position) > 0 {
		return nil, errors.New("the input has changed")
	}
	return s.Source.Open(ctx, x, from)
}

func TestAbandonGivesUpTheWorkOfALostStore(t *testing.T) {
	sink, options := &batchtest.Sink[int]{}, step.Options{Size: 2}
	newRig(t).run(jobOf(step.Chunk("load", step.Range(1, 4), rejecting(3), sink, options)), job.Failed)
	r, j := newRig(t), jobOf(step.Copy("load", editedInput{step.Range(7, 9)}, sink, options))
	refusal := r.run(j, job.Failed)
	r.ends(job.Abandoned)(r.open().Abandon(r.ctx, j.Name, refusal.ID))
	r.run(j, job.Completed)
	equal(t, "output", sink.Items(), "[1 2 7 8 9]")
}

func TestForwardedItemsHoldNoSecret(t *testing.T) {
	const secret = "hunter2"
	var forwarded string
	skip := step.Skip{Limit: 1, Forward: func(_ context.Context, _ *step.Execution, _ step.Checkpoint, items []step.Skipped) error {
		forwarded = fmt.Sprint(items[0].Origin.Where, ": ", items[0].Err)
		return nil
	}}
	refuse := failing(step.Bad(errors.New("cannot use "+secret)), 1)
	j := jobOf(step.Chunk("load", leakySource{secret: secret}, refuse, &batchtest.Sink[int]{}, step.Options{Skip: skip}))
	j.Secrets = map[string]string{secret: "${env.KEY}"}
	newRig(t).run(j, job.Completed)
	equal(t, "forwarded", forwarded, "${env.KEY}: cannot use ${env.KEY}")
}
