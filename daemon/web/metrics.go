package web

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

const (
	// jobLabel is not "job", which Prometheus keeps for the target.
	jobLabel = "job_name"
	// scrapeTimeout is below Prometheus's own default, so that a stuck store still leaves the other metrics.
	scrapeTimeout = 5 * time.Second
	// A job's last success is looked for in this many pages of its history.
	historyPages, historyPage = 40, 50
)

func (s *Server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.activity.collectors()...)
	registry.MustRegister(
		&standing{server: s, successes: map[string]time.Time{}},
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "batchd"}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// A standing collects how the jobs stand, by asking the service at each scrape.
type standing struct {
	server *Server

	mu        sync.Mutex
	successes map[string]time.Time
}

// gauges sends gauges to a scrape. Labels are pairs of a name and a value.
type gauges chan<- prometheus.Metric

func (out gauges) send(name, help string, value float64, labels ...string) {
	fixed := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		// The name of a job whose file has never loaded may be any file's name.
		fixed[labels[i]] = strings.ToValidUTF8(labels[i+1], "?")
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, fixed), prometheus.GaugeValue, value)
}

// Describe says nothing, which makes the collector one whose metrics are not known ahead.
func (*standing) Describe(chan<- *prometheus.Desc) {}

func (c *standing) Collect(metrics chan<- prometheus.Metric) {
	out, opts := gauges(metrics), c.server.opts
	out.send("batchd_build_info", "The version of batchd, in its labels.", 1, "version", opts.Version, "go_version", runtime.Version())
	out.send("batchd_ready", "1 while /readyz passes.", oneIf(opts.Readiness() == nil))
	for at, retrying := range c.server.activity.outages() {
		out.send("batchd_retrying", "1 while the step waits for an outage to pass.", oneIf(retrying), jobLabel, at.job, "step", at.step)
	}
	// One that stands by leaves the jobs to the one that runs them, so that an alert fires once.
	if service := c.server.service.Load(); service != nil && opts.Operating() {
		ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
		defer cancel()
		err := c.collectJobs(ctx, *service, out)
		if err != nil {
			opts.Log.Warn().Err(err).Msg("cannot read the jobs for the metrics")
		}
		out.send("batchd_state_readable", "1 if this scrape could read the state store.", oneIf(err == nil))
	}
}

func (c *standing) collectJobs(ctx context.Context, service control.Service, out gauges) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	jobs, err := service.Jobs(ctx)
	if err != nil {
		return err
	}
	for _, j := range jobs {
		if !j.Defined && j.Problem == "" {
			continue // It was removed, and must not go on raising alerts.
		}
		out.send("batchd_job_problem", "1 while the job's file or a trigger has a fault.", oneIf(j.Problem != ""), jobLabel, j.Name)
		for _, status := range []job.Status{job.Queued, job.Running, job.Completed, job.Failed, job.Stopped, job.Abandoned} {
			out.send("batchd_job_status", "1 for the status of the job's current run.", oneIf(j.Status == status), jobLabel, j.Name, "status", string(status))
		}
		for name, backlog := range j.Backlogs {
			var age time.Duration
			if !backlog.Oldest.IsZero() {
				age = max(time.Since(backlog.Oldest), 0)
			}
			out.sendLag(j.Name, name, backlog.Items)
			out.send("batchd_oldest_unprocessed_age_seconds", "Age of the oldest message that the step has not committed.", age.Seconds(), jobLabel, j.Name, "step", name)
		}
		if j.Run != "" {
			if err := errors.Join(collectSteps(ctx, service, j, out), c.findSuccess(ctx, service, j.Name)); err != nil {
				return err
			}
		}
		out.send("batchd_last_success_timestamp_seconds", "When a run of the job last completed; 0 if none has.",
			float64(max(c.successes[j.Name].UnixMilli(), 0))/1e3, jobLabel, j.Name)
	}
	return nil
}

func (out gauges) sendLag(name, stepName string, items int64) {
	out.send("batchd_lag_items", "Items that wait for the step.", float64(items), jobLabel, name, "step", stepName)
}

func collectSteps(ctx context.Context, service control.Service, j control.JobInfo, out gauges) error {
	run, err := service.Status(ctx, j.Name, control.RunRequest{Run: j.Run})
	if run.Kind != "" {
		return err
	}
	for _, s := range run.Steps {
		if _, sent := j.Backlogs[s.Name]; !sent {
			out.sendLag(j.Name, s.Name, s.Lag)
		}
		for outcome, count := range outcomes(s.Counts) {
			out.send("batchd_run_items", "Items of the job's current run, over all its attempts.", float64(count), jobLabel, j.Name, "step", s.Name, "outcome", outcome)
		}
	}
	return err
}

// findSuccess reads a job's history at the first scrape, and again after a run has completed.
func (c *standing) findSuccess(ctx context.Context, service control.Service, name string) error {
	last, known := c.successes[name]
	completed := c.server.activity.takeCompleted(name)
	if known && completed == "" {
		return nil
	}
	delete(c.successes, name) // After an error, the next scrape looks again.
	found := false
	consider := func(runs ...job.Run) {
		for _, run := range runs {
			if run.Kind == "" && run.Status == job.Completed {
				if found = true; run.Ended.After(last) {
					last = run.Ended
				}
			}
		}
	}
	if completed != "" {
		// A resumed run may lie anywhere in the history. If it is gone, the pages below will do.
		run, _ := service.Status(ctx, name, control.RunRequest{Run: completed})
		consider(run)
	}
	for i, after := 0, ""; i < historyPages && !found && (i == 0 || after != ""); i++ {
		page, err := service.Runs(ctx, name, job.Page{After: after, Limit: historyPage})
		if err != nil {
			return err
		}
		consider(page.Runs...)
		after = page.Next
	}
	c.successes[name] = last
	return nil
}

func outcomes(c step.Counts) map[string]int64 {
	return map[string]int64{"written": c.Written, "filtered": c.Filtered, "skipped": c.Skipped}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
