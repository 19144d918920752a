package daemon_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/daemon"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

func TestShutdownFinishesTheChunkInHandAndTheNextStartResumes(t *testing.T) {
	s := newSite(t)
	inHand, release := make(chan struct{}), make(chan struct{})
	sink := &batchtest.Sink[int]{Check: func(items []int) error {
		if items[0] == 11 {
			close(inHand)
			<-release
		}
		return nil
	}}
	s.jobs = []job.Job{batchtest.Only(step.Copy("copy", step.Range(1, 50), sink, step.Options{Size: 10, Rate: 200}))}
	first := s.serve()
	started, err := s.client.Start(t.Context(), "test", control.StartRequest{})
	s.check(err)
	<-inHand
	go func() { _ = first.stop() }()
	first.awaitLog("shutting down")
	testenv.Eventually(t, "requests to be refused", func() bool { _, err := s.client.Jobs(t.Context()); return err != nil })
	close(release)
	s.check(first.stop())
	if got := len(sink.Items()); got < 20 || got == 50 {
		t.Fatalf("%d items were committed, want the chunk in hand and not all", got)
	}

	s.serve()
	run, err := s.client.Status(t.Context(), "test", control.RunRequest{Wait: true})
	s.check(err)
	if run.ID != started.ID || run.Status != job.Completed || run.Attempts != 2 || len(sink.Items()) != 50 || !slices.IsSorted(sink.Items()) {
		t.Errorf("got %+v with items %v", run, sink.Items())
	}
}

func TestShutdownCutsOffAWriterAfterTheGraceTime(t *testing.T) {
	s := newSite(t)
	inHand := make(chan struct{})
	stuck := step.WriteFunc(func(ctx context.Context, _ []int) error { close(inHand); <-ctx.Done(); return ctx.Err() })
	s.jobs = []job.Job{batchtest.Only(step.Copy("copy", step.Range(1, 5), stuck, step.Options{}))}
	svc := s.serve(func(o *daemon.Options) { o.Runner.Grace = 10 * time.Millisecond })
	_, err := s.client.Start(t.Context(), "test", control.StartRequest{})
	s.check(err)
	<-inHand
	s.check(svc.stop())
	svc.awaitLog(`"status":"STOPPED"`)
}

func TestWaitsForNATSAtStartAndLater(t *testing.T) {
	s := newSite(t)
	s.write("hello.yaml", "triggers: [startup]\n"+saying("hello"))
	s.server.Stop()
	svc := s.launch()
	svc.awaitLog("waiting for NATS")
	s.server.Restart()
	svc.awaitReady()
	s.expectSaid("hello", "hello")

	s.server.Stop()
	svc.awaitLog("lost the connection to NATS")
	s.server.Restart()
	svc.awaitLog("connected to NATS again")
	s.expectSaid("hello", "hello")
	s.runHello()
}

func TestSecondServiceStandsByUntilTheFirstLeaves(t *testing.T) {
	s := newSite(t)
	s.write("hello.yaml", "triggers: [startup]\n"+saying("hello"))
	first := s.serve()
	s.expectSaid("hello", "hello")
	second := s.launch(func(o *daemon.Options) { o.Store = kv.Memory() })
	second.awaitLog("--state nats")
	s.runHello()
	s.expectSaid("hello", "hello", "hello")
	if isClosed(second.ready) {
		t.Fatal("both services are ready")
	}
	s.check(first.stop())
	second.awaitReady()
	s.expectSaid("hello", "hello", "hello", "hello")
}

func TestServiceOnACopyOfTheDataFolderEndsTheOriginal(t *testing.T) {
	s := newSite(t)
	first := s.serve()
	s.serve()
	testenv.Eventually(t, "the first service to end", func() bool { return isClosed(first.done) })
	if err := first.stop(); err == nil || !strings.Contains(err.Error(), "--state nats") {
		t.Errorf("got %v, want the way out", err)
	}
}

func TestRunsAndStepsAreAnnounced(t *testing.T) {
	s := newSite(t)
	s.write("hello.yaml", saying("fail"))
	s.serve()
	conn := s.server.Conn()
	events, err := conn.SubscribeSync("batchd.events.hello.*")
	s.check(err)
	s.check(conn.Publish("batchd.start.hello", nil))
	for _, want := range []string{"run_started", "step_started", "step_ended FAILED as asked", "run_ended FAILED step speak: as asked"} {
		msg, err := events.NextMsg(time.Minute)
		s.check(err)
		var e struct{ Event, Status, Error string }
		s.check(json.Unmarshal(msg.Data, &e))
		if got := strings.TrimSpace(e.Event + " " + e.Status + " " + e.Error); got != want || !strings.HasSuffix(msg.Subject, e.Event) {
			t.Errorf("got %q on %s, want %q", got, msg.Subject, want)
		}
	}
}

func TestHistoryIsPruned(t *testing.T) {
	s := newSite(t)
	s.write("hello.yaml", saying("hello"))
	first := s.serve()
	for range 5 {
		s.runHello()
	}
	s.check(first.stop())
	s.serve(func(o *daemon.Options) { o.Retention.Runs = 2 }).awaitLog("history pruned")
	if page, err := s.client.Runs(t.Context(), "hello", job.Page{}); err != nil || len(page.Runs) != 2 {
		t.Errorf("got %d runs, %v, want 2", len(page.Runs), err)
	}
}
