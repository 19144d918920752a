package web

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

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
	status := job.Status(e.Status)
	if status == job.Completed {
		a.completed[e.Job] = e.Run
	}
	// What a failed or stopped run has left unprocessed goes on ageing.
	maps.DeleteFunc(a.workers, func(id workerID, w *worker) bool {
		return id.job == e.Job && id.run == e.Run && (status.Finished() || w.oldest().IsZero())
	})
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

// A wait is the worst among the runs and partitions of a step.
type wait struct {
	age      time.Duration
	retrying bool
}

func (a *activity) waits(now time.Time) map[stepLabels]wait {
	a.mu.Lock()
	defer a.mu.Unlock()
	waits := map[stepLabels]wait{}
	for at := range a.steps {
		waits[at] = wait{}
	}
	for id, w := range a.workers {
		worst := waits[id.labels()]
		if oldest := w.oldest(); !oldest.IsZero() {
			worst.age = max(worst.age, now.Sub(oldest))
		}
		worst.retrying = worst.retrying || !w.outage.IsZero()
		waits[id.labels()] = worst
	}
	return waits
}

// A worker is what the events have told of one step or partition.
type worker struct {
	opened bool
	counts step.Counts
	// inHand says that a batch was read since the last commit.
	inHand bool
	// outage is when the outage being waited out began.
	outage time.Time
	// pending has the batches that are read and not committed, from the first that has a time.
	pending []step.Progress
	// behind stands in for the time of the next message, from when one is known to wait until it is read.
	behind time.Time
}

func (w *worker) observe(e step.Event) {
	switch e.Kind {
	case step.StepStarted:
		w.opened = false
	case step.StepOpened:
		// The pending batches will be read again, unless their commit went through after all.
		if w.behind = w.waiting(); e.Counts.Read > w.counts.Read {
			w.behind, w.inHand = time.Time{}, false
		}
		// A sink may open and yet refuse every write, so an outage with a batch in hand lasts until a commit.
		if !w.inHand {
			w.outage = time.Time{}
		}
		w.opened, w.counts, w.pending = true, e.Counts, nil
	case step.ChunkRead:
		w.inHand, w.behind = true, time.Time{}
		if len(w.pending) > 0 || !e.Progress.Oldest.IsZero() {
			w.pending = append(w.pending, e.Progress)
		}
	case step.CheckpointSaved:
		w.counts, w.outage, w.inHand = e.Counts, time.Time{}, false
		w.committed(e.Progress)
	case step.Retrying:
		if w.outage.IsZero() {
			w.outage = time.Now()
		}
	case step.StepEnded:
		w.outage = time.Time{}
		if job.Status(e.Status) == job.Completed {
			*w = worker{}
		}
	}
}

// committed drops the batches up to a position, which are several if the writer held them.
func (w *worker) committed(through step.Progress) {
	for i, batch := range slices.Backward(w.pending) {
		if batch.At == through.At {
			w.pending = slices.Delete(w.pending, 0, i+1)
			break
		}
	}
	w.behind = time.Time{}
	if through.Lag > 0 {
		w.behind = through.Oldest
	}
}

// waiting returns when the oldest message that is known to be unprocessed entered its stream.
func (w *worker) waiting() time.Time {
	for _, batch := range w.pending {
		if !batch.Oldest.IsZero() {
			return batch.Oldest
		}
	}
	return w.behind
}

// oldest assumes that a message came as an outage began, because a step that cannot open cannot look.
func (w *worker) oldest() time.Time {
	if waiting := w.waiting(); !waiting.IsZero() {
		return waiting
	}
	return w.outage
}
