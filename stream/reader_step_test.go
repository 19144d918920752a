package stream_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/internal/clustertest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

func readerNumber(it item.Item) int {
	n, _ := strconv.Atoi(it.Value().String())
	return n
}

// readerJob loads the numbers that a rig sends, with the consumer orders-load.
func readerJob(r *readerRig, sink step.Sink[int], size int) job.Job {
	number := func(_ context.Context, it item.Item) (int, error) { return readerNumber(it), nil }
	options := step.Options{Size: size, Retry: step.Retry{Backoff: time.Millisecond, MaxBackoff: 50 * time.Millisecond}}
	return job.Job{Name: "orders", Steps: []step.Step{step.Chunk("load", r.source, number, sink, options)}}
}

func wantReaderLoaded(t *testing.T, run job.Run, sink *batchtest.Sink[int], count int) {
	t.Helper()
	got := sink.Items()
	inOrder := len(got) == count
	for i, n := range got {
		inOrder = inOrder && n == i+1
	}
	if run.Status != job.Completed || !inOrder {
		t.Fatalf("%s (%s) with %d items, want 1 to %d once each", run.Status, run.Error, len(got), count)
	}
}

func TestReaderConforms(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ retention, from string }{
		"Limits": {"limits", ""}, "Interest": {"interest", ""}, "WorkQueue": {"workqueue", ""},
		"Range": {"limits", "first"}, "RangeOfAWorkQueue": {"workqueue", "first"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			batchtest.TestSource(t, batchtest.SourceCase[item.Item]{
				Number: readerNumber,
				New: func(t *testing.T, kit *batchtest.Kit, count int) step.Source[item.Item] {
					source := stream.Reader{NATS: kit.NATS, Subject: []string{"orders.new"}, From: c.from}
					err := errors.Join(
						stream.Declare(t.Context(), kit.NATS, "ORDERS", stream.Spec{Subjects: []string{"orders.>"}, Retention: c.retention}),
						source.Prepare(t.Context(), &step.Execution{JobName: "test", StepName: "read"}))
					if err != nil {
						t.Fatal(err)
					}
					for n := range count {
						kit.Publish("orders.new", strconv.Itoa(n+1))
						kit.Publish("orders.old", "0")
					}
					return source
				},
			})
		})
	}
}

func TestCrashesAtEveryPointReadOnceAndAckAll(t *testing.T) {
	eachRetention(t, func(t *testing.T, r *readerRig) {
		kit, sink := batchtest.New(t), &batchtest.Sink[int]{}
		load := readerJob(r, sink, 10)
		r.prepare()
		for _, point := range batchtest.Points() {
			r.send("orders.new", 95)
			if !kit.Crash(load, point, 1) || !kit.Crash(load, point, 3) {
				t.Fatalf("the run ended before %s", point)
			}
			wantReaderLoaded(t, kit.Run(load), sink, r.published)

			r.send("orders.new", 5) // Now the chunk that crashes is the last.
			kit.Crash(load, point, 1)
			wantReaderLoaded(t, kit.Run(load), sink, r.published)
			if info := r.consumer(); info.NumAckPending != 0 || info.NumPending != 0 {
				t.Fatalf("after %s, %d are unacked and %d unread", point, info.NumAckPending, info.NumPending)
			}
		}
		if r.orders.CachedInfo().Config.Retention != jetstream.LimitsPolicy {
			testenv.Eventually(t, "the stream to empty", func() bool { return r.state().Msgs == 0 })
		}
	})
}

func TestNothingIsAckedOrRedeliveredWhileTheSinkIsBlocked(t *testing.T) {
	eachRetention(t, func(t *testing.T, r *readerRig) {
		const ackWait = 20 * time.Millisecond
		r.createConsumer(jetstream.ConsumerConfig{AckWait: ackWait, MaxDeliver: 3, MaxAckPending: 10})
		r.send("orders.new", 500)
		var writes atomic.Int64
		var blocked *jetstream.ConsumerInfo
		sink := &batchtest.Sink[int]{Check: func([]int) error {
			switch n := writes.Add(1); {
			case n <= 5: // More often than max_deliver allows.
				return step.Outage(errors.New("the sink is down"))
			case n == 6:
				time.Sleep(10 * ackWait)
				blocked = r.consumer()
			}
			return nil
		}}
		wantReaderLoaded(t, batchtest.New(t).Run(readerJob(r, sink, 100)), sink, 500)
		if blocked.AckFloor.Stream != 0 || blocked.NumRedelivered != 0 || blocked.NumAckPending < 100 {
			t.Fatalf("ack floor %d, %d redelivered, %d pending", blocked.AckFloor.Stream, blocked.NumRedelivered, blocked.NumAckPending)
		}
	})
}

func TestDrainOutlastsItsServerAndItsNetwork(t *testing.T) {
	t.Parallel()
	for _, kind := range []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy, jetstream.WorkQueuePolicy} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			r := newReaderRig(t, jetstream.StreamConfig{Retention: kind}, func(o *server.Options) {
				o.LameDuckGracePeriod, o.LameDuckDuration = -time.Millisecond, 10*time.Millisecond
			})
			proxy := r.server.Proxy(0)
			r.source.NATS = readerClient(t, proxy.URL())
			r.prepare()
			r.send("orders.new", 20_000)
			faults := []func(){r.server.LameDuck, proxy.Cut, r.server.LameDuck, r.server.Stop, r.server.LameDuck, proxy.Cut}
			sink := &batchtest.Sink[int]{Check: func(items []int) error {
				if len(faults) > 0 && items[0] > 1000*(7-len(faults)) {
					faults[0]()
					if faults = faults[1:]; len(faults)%4 != 0 {
						r.server.Restart()
					}
				}
				return nil
			}}
			wantReaderLoaded(t, batchtest.New(t).Run(readerJob(r, sink, 500)), sink, 20_000)
			if len(faults) > 0 {
				t.Fatalf("%d faults did not happen", len(faults))
			}
		})
	}
}

func TestDrainOutlastsAChangeOfLeader(t *testing.T) {
	t.Parallel()
	r := readerRigOn(t, clustertest.Start(t)["n0"], jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy, Replicas: 3})
	js := r.server.JetStream()
	r.send("orders.new", 5000)
	changed := false
	sink := &batchtest.Sink[int]{Check: func(items []int) (err error) {
		if !changed && items[0] > 500 {
			_, err = js.Conn().Request("$JS.API.CONSUMER.LEADER.STEPDOWN.ORDERS.orders-load", nil, 5*time.Second)
			changed = err == nil
		}
		return step.Outage(err)
	}}
	wantReaderLoaded(t, batchtest.New(t).Run(readerJob(r, sink, 500)), sink, 5000)
}

func TestFollowerGoesOnAfterAStopAndAfterASeek(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.source.Follow = true
	kit, sink := batchtest.New(t), &batchtest.Sink[int]{}
	followUntil := func(items int, before func(*job.Runner)) {
		runner := kit.Runner(readerJob(r, sink, 1000))
		defer runner.Close()
		before(runner)
		run, err := runner.Start(r.ctx(), "orders", job.Request{})
		r.must(err)
		testenv.Eventually(t, "the items", func() bool { return len(sink.Items()) >= items })
		_, err = runner.Stop(r.ctx(), "orders", run.ID)
		r.must(err)
		_, err = runner.Wait(r.ctx(), "orders", run.ID)
		r.must(err)
	}
	followUntil(100, func(*job.Runner) { r.send("orders.new", 100) })
	followUntil(150, func(*job.Runner) { r.send("orders.new", 50) })
	followUntil(153, func(runner *job.Runner) {
		_, err := runner.Seek(r.ctx(), "orders", job.Seek{To: "148"})
		r.must(err)
	})
	if got := sink.Items(); len(got) != 153 || !slices.Equal(got[148:], []int{149, 150, 148, 149, 150}) {
		t.Fatalf("%d items, ending %v", len(got), got[148:])
	}
}
