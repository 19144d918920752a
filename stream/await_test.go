package stream_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

// awaitUntilCutOff starts a run's wait, and ends it as a crash would: with nothing saved.
func awaitUntilCutOff(r *readerRig, await stream.Await, run string, consumers int) {
	ctx, crash := context.WithCancel(r.ctx())
	ended := make(chan error)
	go func() {
		x := readerExecution()
		x.RunID = run
		_, err := await.Call(ctx, x)
		ended <- err
	}()
	js := r.server.JetStream()
	testenv.Eventually(r.t, "the wait to begin", func() bool {
		account, err := js.AccountInfo(ctx)
		return err == nil && account.Consumers == consumers
	})
	crash()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		r.t.Fatalf("the wait ended with %v", err)
	}
}

// awaitMessage calls the tasklet to its end, and once more as if the last checkpoint was lost.
func awaitMessage(r *readerRig, await stream.Await, run string) string {
	x := readerExecution()
	x.RunID = run
	for _, want := range []step.Repeat{step.Continuable, step.Finished, step.Finished} {
		if repeat, err := await.Call(r.ctx(), x); err != nil || repeat != want {
			r.t.Fatalf("got %v, %v", repeat, err)
		}
	}
	return string(x.Result.Values()["message"])
}

func TestAwaitGetsAMessageSentWhileItWasDown(t *testing.T) {
	eachRetention(t, func(t *testing.T, r *readerRig) {
		queue := r.orders.CachedInfo().Config.Retention == jetstream.WorkQueuePolicy
		if !queue {
			r.server.Publish("orders.approved", `"stale"`)
		}
		await := stream.Await{NATS: r.source.NATS, Subject: "orders.approved"}
		awaitUntilCutOff(r, await, "run1", 1)
		r.server.Publish("orders.new", "other")
		r.server.Publish("orders.approved", `{"total":1.10}`, "second")
		if got := awaitMessage(r, await, "run1"); got != `{"total":1.10}` {
			t.Fatalf("message %s", got)
		}
		if state := r.state(); state.Consumers != 0 || queue && state.Msgs != 2 {
			t.Fatalf("left %d consumers and %d messages", state.Consumers, state.Msgs)
		}
	})
}

func TestAwaitKeepsAStreamOfItsOwnWhileAnyRunWaits(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	await := stream.Await{NATS: r.source.NATS, Subject: "go.*"}
	awaitUntilCutOff(r, await, "run1", 1)
	awaitUntilCutOff(r, await, "run2", 2)
	r.server.Publish("go.ahead", "not JSON")
	for _, run := range []string{"run1", "run2"} {
		if got := awaitMessage(r, await, run); got != `"not JSON"` {
			t.Fatalf("%s got %s", run, got)
		}
	}
	if _, err := r.server.JetStream().StreamNameBySubject(r.ctx(), "go.ahead"); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Fatalf("the stream is left: %v", err)
	}
}

func TestCoverRefusesWhatOneStreamCannotStore(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	if name, err := r.source.NATS.Cover(r.ctx(), "batchd", "orders.*.eu"); name != "ORDERS" || err != nil {
		t.Fatalf("got %q, %v", name, err)
	}
	for subject, want := range map[string]string{"*.new": "only a part", "batchd.>": "control subjects"} {
		_, err := r.source.NATS.Cover(r.ctx(), "batchd", subject)
		wantReaderFailure(t, err, want)
	}
}

func TestAwaitTakesEachMessageSinceTheRunBeganOnce(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	await := stream.Await{NATS: r.source.NATS, Subject: "orders.approved"}
	r.server.Publish("orders.approved", "1")
	r.x.RunStarted = time.Now()
	r.server.Publish("orders.approved", "2", "3")
	for _, want := range []string{"2", "3"} {
		r.x.Context = step.NewContext(nil)
		for repeat := step.Continuable; repeat == step.Continuable; {
			var err error
			repeat, err = await.Call(r.ctx(), r.x)
			r.must(err)
		}
		if got := string(r.x.Result.Values()["message"]); got != want {
			t.Fatalf("got message %s, want %s", got, want)
		}
	}
}
