package web_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/daemon"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

func TestItemsAddUpThroughARetryAndARestart(t *testing.T) {
	var tried, failing atomic.Bool
	sink := step.WriteFunc[int](func(_ context.Context, items []int) error {
		switch {
		case failing.Load():
			return errors.New("private words")
		case !tried.Swap(true):
			return step.Outage(errors.New("private words"))
		}
		for i, n := range items {
			if n%3 == 0 {
				return step.BadAt(i, errors.New("private words"))
			}
		}
		return nil
	})
	load := step.Copy("load", step.Range(1, 10), sink, step.Options{Skip: step.Skip{Limit: 3}, Retry: step.Retry{Backoff: time.Millisecond}})
	opts := daemon.Options{Store: kv.Memory(), Jobs: []job.Job{{Name: "rows", Steps: []step.Step{load}}}}
	const success = `batchd_last_success_timestamp_seconds{job_name="rows"}`

	s := serve(t, opts)
	s.awaitMetric(success, 0)
	s.ask("POST /api/start/rows", `{"wait": true}`).expect(http.StatusOK, `"status":"COMPLETED"`)
	s.awaitMetric(`batchd_runs_total{job_name="rows",status="COMPLETED"}`, 1)
	s.awaitMetric(`batchd_items_total{job_name="rows",outcome="written",step="load"}`, 7)
	s.awaitMetric(`batchd_items_total{job_name="rows",outcome="skipped",step="load"}`, 3)
	s.awaitMetric(`batchd_retries_total{job_name="rows",step="load"}`, 1)
	succeeded := s.metric(success)
	if succeeded <= 0 {
		t.Fatalf("the last success is %v", succeeded)
	}
	s.ask("POST /api/replay/rows", `{"wait": true}`).expect(http.StatusOK, `"status":"COMPLETED"`)
	s.awaitMetric(success, succeeded)
	s.stop()

	s = serve(t, opts)
	s.awaitMetric(`batchd_run_items{job_name="rows",outcome="written",step="load"}`, 7)
	s.awaitMetric(`batchd_run_items{job_name="rows",outcome="skipped",step="load"}`, 3)
	failing.Store(true)
	s.ask("POST /api/start/rows", `{"wait": true}`).expect(http.StatusOK, `"status":"FAILED"`)
	s.stop()

	s = serve(t, opts)
	s.awaitMetric(`batchd_job_status{job_name="rows",status="FAILED"}`, 1)
	s.awaitMetric(success, succeeded)
	if strings.Contains(s.ask("GET /metrics", "").body, "private") {
		t.Error("the metrics hold an error's text")
	}
}

func TestTheBacklogGrowsAndAgesWhileTheSinkIsDownAndBetweenRuns(t *testing.T) {
	server := natstest.Start(t)
	server.CreateStream(jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders"}})
	client := connect(t, server)
	var down atomic.Bool
	sink := step.WriteFunc[item.Item](func(context.Context, []item.Item) error {
		if down.Load() {
			return step.Outage(errors.New("connection refused"))
		}
		return nil
	})
	load := step.Copy("load", stream.Reader{NATS: client, Stream: "ORDERS", Follow: true}, sink, step.Options{Retry: step.Retry{Backoff: time.Millisecond, MaxBackoff: 20 * time.Millisecond}})
	s := serve(t, daemon.Options{NATS: client, Jobs: []job.Job{{Name: "orders", Steps: []step.Step{load}}}})
	const (
		labels  = `{job_name="orders",step="load"}`
		age     = "batchd_oldest_unprocessed_age_seconds" + labels
		lag     = "batchd_lag_items" + labels
		written = `batchd_items_total{job_name="orders",outcome="written",step="load"}`
	)
	server.Publish("orders", "{}")
	s.awaitMetric(lag, 1)
	s.ask("POST /api/start/orders", "").expect(http.StatusOK, "")
	s.awaitMetric(written, 1)
	s.awaitMetric(age, 0)

	down.Store(true)
	server.Publish("orders", "{}")
	published := time.Now()
	s.awaitMetric("batchd_retrying"+labels, 1)
	grows := func() {
		t.Helper()
		if least, got := time.Since(published).Seconds(), s.metric(age); got < least {
			t.Fatalf("the age is %v s, though the message is at least %v s old", got, least)
		}
	}
	testenv.Eventually(t, "several retries", func() bool {
		grows()
		if s.metric("batchd_retrying"+labels) != 1 {
			t.Fatal("the outage seems to pass between two tries")
		}
		return s.metric("batchd_retries_total"+labels) >= 4
	})
	server.Publish("orders", "{}")
	s.awaitMetric(lag, 2)
	s.ask("GET /api/jobs", "").expect(http.StatusOK, `"lag":2`)
	testenv.Eventually(t, "the lag in the status", func() bool { return strings.Contains(s.ask("GET /api/status/orders", "").body, `"lag":2`) })
	s.ask("GET /healthz", "").expect(http.StatusOK, "ok")
	s.ask("POST /api/stop/orders", `{"wait": true}`).expect(http.StatusOK, `"status":"STOPPED"`)
	server.Publish("orders", "{}")
	s.awaitMetric(lag, 3)
	grows()

	down.Store(false)
	s.ask("POST /api/start/orders", "").expect(http.StatusOK, "")
	s.awaitMetric(written, 4)
	s.awaitMetric(lag, 0)
	s.awaitMetric(age, 0)
	s.awaitMetric("batchd_retrying"+labels, 0)
}

func TestPartitionsShareTheirStepsLabels(t *testing.T) {
	j := tally()
	j.Steps[0].Partition = func(*step.Execution) ([]step.Partition, error) {
		return []step.Partition{{Name: "north"}, {Name: "south"}}, nil
	}
	s := serve(t, daemon.Options{Jobs: []job.Job{j}})
	s.ask("POST /api/start/tally", `{"wait": true}`).expect(http.StatusOK, `"status":"COMPLETED"`)
	s.awaitMetric(`batchd_items_total{job_name="tally",outcome="written",step="count"}`, 20)
	if strings.Contains(s.ask("GET /metrics", "").body, "north") {
		t.Error("a partition is in a label")
	}
}

func scrapeAfterARun(t *testing.T) string {
	server := natstest.Start(t)
	server.CreateStream(jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders"}})
	client, j := connect(t, server), tally()
	j.Steps = append(j.Steps, step.Copy("drain", stream.Reader{NATS: client, Stream: "ORDERS"}, discard[item.Item](), step.Options{}))
	s := serve(t, daemon.Options{NATS: client, Jobs: []job.Job{j}})
	s.ask("POST /api/start/tally", `{"wait": true}`).expect(http.StatusOK, `"outcome":"COMPLETED"`)
	return s.ask("GET /metrics", "").body
}

func TestTheRulesAndTheManualNameOnlyMetricsThatExist(t *testing.T) {
	scrape := scrapeAfterARun(t)
	for _, path := range []string{"../../docker/alerts.yml", "../../docs/web.md"} {
		text, err := os.ReadFile(path)
		names := regexp.MustCompile(`batchd_\w*[a-z]\b`).FindAllString(string(text), -1)
		if len(names) == 0 {
			t.Fatalf("%s names no metric (%v)", path, err)
		}
		for _, name := range names {
			if !strings.Contains(scrape, "# TYPE "+name+" ") {
				t.Errorf("%s names %s, which is not exported", path, name)
			}
		}
	}
}

func TestPromtoolAcceptsTheRulesAndTheMetrics(t *testing.T) {
	promtool, scrape := testenv.Program(t, "promtool"), scrapeAfterARun(t)
	for _, args := range []string{"check rules alerts.yml", "test rules alerts_test.yml", "check metrics"} {
		cmd := exec.CommandContext(t.Context(), promtool, strings.Fields(args)...)
		cmd.Dir, cmd.Stdin = "../../docker", strings.NewReader(scrape)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}
