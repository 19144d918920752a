package web

import (
	"maps"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// An activity turns events into metrics.
type activity struct {
	items, retries, runs *prometheus.CounterVec
	commits              *prometheus.HistogramVec
	lastCommit           *prometheus.GaugeVec

	mu      sync.Mutex
	steps   map[stepLabels]bool
	workers map[workerID]*worker
	// completed has each job's last run that completed since the last scrape.
	completed map[string]string
}

// stepLabels name a step without its run or partition, which have no bound.
type stepLabels struct{ job, step string }

// A workerID names a step or a partition of one run.
type workerID struct{ job, run, step string }

func (id workerID) labels() stepLabels {
	if end := strings.IndexAny(id.step, "[#"); end >= 0 {
		return stepLabels{id.job, id.step[:end]}
	}
	return stepLabels{id.job, id.step}
}

func newActivity() *activity {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &activity{
		items:   counter("batchd_items_total", "Committed items, by what became of them.", jobLabel, "step", "outcome"),
		retries: counter("batchd_retries_total", "Tries that met an outage and were repeated.", jobLabel, "step"),
		runs:    counter("batchd_runs_total", "Attempts of runs that ended, by their status.", jobLabel, "status"),
		commits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "batchd_commit_duration_seconds", Help: "Time spent writing and committing a chunk.",
			Buckets: []float64{.001, .005, .01, .025, .05, .1, .25, 1, 5, 30},
		}, []string{jobLabel, "step"}),
		lastCommit: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "batchd_last_commit_timestamp_seconds", Help: "When the step last committed in this process.",
		}, []string{jobLabel, "step"}),
		steps: map[stepLabels]bool{}, workers: map[workerID]*worker{}, completed: map[string]string{},
	}
}

func (a *activity) collectors() []prometheus.Collector {
	return []prometheus.Collector{a.items, a.retries, a.runs, a.commits, a.lastCommit}
}

func (a *activity) observe(e step.Event) {
	switch e.Kind {
	case step.RunStarted:
		// A counter that appears at 1 shows no increase.
		a.runs.WithLabelValues(e.Job, string(job.Completed))
		a.runs.WithLabelValues(e.Job, string(job.Failed))
	case step.RunEnded:
		a.runEnded(e)
	case step.StepStarted, step.StepOpened, step.ChunkRead, step.CheckpointSaved, step.Retrying, step.StepEnded:
		a.observeStep(e)
	}
}

func (a *activity) runEnded(e step.Event) {
	a.runs.WithLabelValues(e.Job, e.Status).Inc()
	a.mu.Lock()
	defer a.mu.Unlock()
	if job.Status(e.Status) == job.Completed {
		a.completed[e.Job] = e.Run
	}
	maps.DeleteFunc(a.workers, func(id workerID, _ *worker) bool { return id.job == e.Job && id.run == e.Run })
}

func (a *activity) observeStep(e step.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	id := workerID{e.Job, e.Run, e.Step}
	at, w := id.labels(), a.workers[id]
	if w == nil {
		w = &worker{}
		a.workers[id], a.steps[at] = w, true
		a.retries.WithLabelValues(at.job, at.step)
	}
	before := w.counts
	counting := w.opened && (e.Kind == step.StepOpened || e.Kind == step.CheckpointSaved)
	w.observe(e)
	if counting || e.Kind == step.StepStarted {
		// Totals, unlike Added, also tell of a commit whose answer was lost in an outage.
		was := outcomes(before)
		for outcome, count := range outcomes(w.counts) {
			a.items.WithLabelValues(at.job, at.step, outcome).Add(float64(max(count-was[outcome], 0)))
		}
	}
	switch e.Kind {
	case step.CheckpointSaved:
		a.commits.WithLabelValues(at.job, at.step).Observe(e.Duration.Seconds())
		a.lastCommit.WithLabelValues(at.job, at.step).SetToCurrentTime()
	case step.Retrying:
		a.retries.WithLabelValues(at.job, at.step).Inc()
	}
}

func (a *activity) takeCompleted(name string) (run string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer delete(a.completed, name)
	return a.completed[name]
}

// outages returns, for each step that has run, whether any of its runs or partitions waits for an outage to pass.
func (a *activity) outages() map[stepLabels]bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	outages := map[stepLabels]bool{}
	for at := range a.steps {
		outages[at] = false
	}
	for id, w := range a.workers {
		outages[id.labels()] = outages[id.labels()] || w.retrying
	}
	return outages
}

// A worker is what the events have told of one step or partition.
type worker struct {
	opened, retrying bool
	counts           step.Counts
	// inHand says that a batch was read since the last commit.
	inHand bool
}

func (w *worker) observe(e step.Event) {
	switch e.Kind {
	case step.StepStarted:
		w.opened = false
	case step.StepOpened:
		// A sink may open and yet refuse every write, so an outage with a batch in hand lasts until that commits.
		w.inHand = w.inHand && e.Counts.Read <= w.counts.Read
		w.opened, w.counts, w.retrying = true, e.Counts, w.retrying && w.inHand
	case step.ChunkRead:
		w.inHand = true
	case step.CheckpointSaved:
		w.counts, w.retrying, w.inHand = e.Counts, false, false
	case step.Retrying:
		w.retrying = true
	case step.StepEnded:
		w.retrying, w.inHand = false, false
	}
}
