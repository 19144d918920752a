package daemon_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/daemon"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

func TestStartupTriggerFiresAtEachStart(t *testing.T) {
	s := newSite(t)
	s.write("hello.yaml", "triggers: [startup]\n"+saying("hello"))
	first := s.serve()
	s.expectSaid("hello", "hello")
	s.check(first.stop())
	s.serve()
	s.expectSaid("hello", "hello", "hello")
}

func TestStartupTriggerFiresAgainWhenItsStreamAppears(t *testing.T) {
	s := newSite(t)
	s.write("late.yaml", "triggers: [startup]\nsteps: [{name: load, read: {stream: {subject: late.in, follow: true}}, write: {stream: {subject: late.out}}}]")
	s.serve()
	testenv.Eventually(t, "the run to fail", func() bool { return s.info("late").Status == job.Failed })
	s.server.CreateStream(jetstream.StreamConfig{Name: "LATE", Subjects: []string{"late.*"}})
	testenv.Eventually(t, "the run to go on", func() bool { return s.info("late").Status == job.Running })
}

func TestInvalidFiringIsAProblemUntilTheNextRun(t *testing.T) {
	s := newSite(t)
	s.write("load.yaml", fmt.Sprintf(onArrival, true)+saying("${params.file}"))
	s.serve()
	s.arrive(strings.Repeat("x", 5000))
	testenv.Eventually(t, "the problem", func() bool { return strings.Contains(s.info("load").Problem, "longer than 4096 bytes") })
	s.arrive("a")
	testenv.Eventually(t, "the problem to go", func() bool { return s.info("load").Problem == "" })
}

const onArrival = `
params:
  file: {type: string, identifying: %t}
triggers:
  - subject: files.arrived
    params: {file: item.name}
`

func (s *site) arrive(names ...string) {
	for _, name := range names {
		s.server.Publish("files.arrived", `{"name":"`+name+`"}`)
	}
}

func TestMessageSentWhileDownStartsItsRunLaterAndOnce(t *testing.T) {
	s := newSite(t)
	s.write("load.yaml", fmt.Sprintf(onArrival, false)+saying("${params.file}"))
	first := s.serve()
	s.arrive("a")
	s.expectSaid("load", "a")
	s.check(first.stop())

	s.arrive("b", "b", "c")
	second := s.serve()
	s.expectSaid("load", "a", "b", "b", "c")
	s.check(second.stop())

	s.serve()
	s.arrive("d")
	s.expectSaid("load", "a", "b", "b", "c", "d")
}

func TestMessageReadAgainAfterACrashStartsNothing(t *testing.T) {
	s := newSite(t)
	s.write("load.yaml", fmt.Sprintf(onArrival, false)+saying("${params.file}"))
	s.check(s.serve().stop())
	first := s.serve()
	s.arrive("a")
	s.expectSaid("load", "a")
	rewind := s.keep("trigger.checkpoint", 1)
	s.arrive("b", "c")
	s.expectSaid("load", "a", "b", "c")
	s.check(first.stop())

	rewind() // As if the process had died after starting the runs and before saving its place.
	s.serve()
	s.arrive("d")
	s.expectSaid("load", "a", "b", "c", "d")
}

func TestRepeatedMessageForTheSameIdentityDoesNothing(t *testing.T) {
	s := newSite(t)
	s.write("load.yaml", fmt.Sprintf(onArrival, true)+saying("${params.file}"))
	svc := s.serve()
	s.arrive("a", "a")
	s.server.Publish("files.arrived", "not JSON")
	s.arrive("b")
	s.expectSaid("load", "a", "b")
	svc.awaitLog("sequence 3")
}

func TestSubjectTriggerIgnoresThePastOfAUsersStream(t *testing.T) {
	s := newSite(t)
	config := jetstream.StreamConfig{Name: "FILES", Subjects: []string{"files.>"}}
	s.server.CreateStream(config)
	s.arrive("old")
	s.write("load.yaml", fmt.Sprintf(onArrival, false)+saying("${params.file}"))
	s.serve()
	s.arrive("new")
	s.expectSaid("load", "new")
}

func TestSubjectTriggerReadsARecreatedStreamFromItsStart(t *testing.T) {
	s := newSite(t)
	config := jetstream.StreamConfig{Name: "FILES", Subjects: []string{"files.>"}}
	s.server.CreateStream(config)
	s.write("load.yaml", fmt.Sprintf(onArrival, false)+saying("${params.file}"))
	first := s.serve()
	s.arrive("a", "b")
	s.expectSaid("load", "a", "b")
	s.check(first.stop())

	s.check(s.server.JetStream().DeleteStream(t.Context(), "FILES"))
	s.server.CreateStream(config)
	s.arrive("c")
	s.serve()
	s.expectSaid("load", "a", "b", "c")
}

func TestMissedScheduleIsMadeUpOnceForEachBusinessDate(t *testing.T) {
	const trigger = "cron 0 0 * * * Pacific/Kiritimati"
	zone, err := time.LoadLocation("Pacific/Kiritimati")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now().In(zone)
	day := func(back int) string { return now.AddDate(0, 0, -back).Format(time.DateOnly) }
	for rule, want := range map[string][]string{"last": {day(0)}, "all": {day(2), day(1), day(0)}} {
		t.Run(rule, func(t *testing.T) {
			s := newSite(t)
			s.write("nightly.yaml", "params:\n  day: {type: date, default: today}\n"+
				"triggers:\n  - {cron: 0 0 * * *, zone: Pacific/Kiritimati, catch_up: "+rule+"}\n"+saying("${params.day}"))
			earlier, err := job.NewRunner(t.Context(), s.store, job.Options{})
			s.check(err)
			s.check(earlier.SetFired(t.Context(), "nightly", trigger, func(uint64) uint64 { return uint64(now.AddDate(0, 0, -3).Unix()) }))
			earlier.Close()

			first := s.serve()
			s.expectSaid("nightly", want...)
			s.check(first.stop())
			s.serve()
			s.expectSaid("nightly", want...)
			if next := s.info("nightly").Next.In(zone); next.Format(time.DateTime) != day(-1)+" 00:00:00" {
				t.Errorf("the next firing is %v", next)
			}
		})
	}
}

func TestReplicasFireEachTriggerOnce(t *testing.T) {
	s := newSite(t)
	s.write("load.yaml", fmt.Sprintf(onArrival, false)+saying("${params.file}"))
	s.write("tick.yaml", "triggers:\n  - cron: '@every 1s'\nsteps:\n  - name: note\n    tasklet:\n      set: {a: 1}\n")
	for range 3 {
		s.serve(func(o *daemon.Options) { o.Runner.Shared, o.Runner.Lease = true, 2*time.Second })
	}
	s.arrive("a", "b", "c")
	s.expectSaid("load", "a", "b", "c")

	var page control.RunsPage
	testenv.Eventually(t, "three ticks", func() bool {
		var err error
		page, err = s.client.Runs(t.Context(), "tick", job.Page{})
		return err == nil && len(page.Runs) >= 3
	})
	fired := map[string]bool{}
	for _, run := range page.Runs {
		if fired[run.By] {
			t.Errorf("two runs were started by %s", run.By)
		}
		fired[run.By] = true
	}
}
