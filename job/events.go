package job

import (
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/batchd/batchd/step"
)

// dispatch logs an event and passes it to the hook, without the job's secrets.
func (w worker) dispatch(e step.Event) {
	e.Job, e.Run = w.job.Name, w.record.ID
	e.Err, e.Note, e.Progress.At = w.secrets.error(e.Err), w.secrets.text(e.Note), w.secrets.text(e.Progress.At)
	if e.Skipped != nil {
		skipped := *e.Skipped
		skipped.Err, skipped.Origin = w.secrets.error(skipped.Err), w.secrets.origin(skipped.Origin)
		e.Skipped = &skipped
	}
	if ending := e.Kind == step.RunEnded || e.Kind == step.StepEnded; !ending || !w.opts.QuietEndings {
		logEvent(&w.log, e)
	}
	if w.opts.Hook != nil {
		w.opts.Hook(e)
	}
}

// emit dispatches an event that comes before some work, which a panic in the hook then fails.
func (w worker) emit(e step.Event) error {
	return step.Guard(func() error { w.dispatch(e); return nil })
}

// announce dispatches an event that a panic in the hook is too late to change.
func (w worker) announce(e step.Event) {
	if err := w.emit(e); err != nil {
		w.log.Error().Str("job", w.job.Name).Str("event", string(e.Kind)).Err(err).Msg("the event hook failed")
	}
}

// warnOfSkips keeps skipped items from passing unseen at a level that leaves out the line for each.
func (w worker) warnOfSkips(e step.Event) {
	w.log.Warn().Str("job", w.job.Name).Str("run", w.record.ID).Str("step", e.Step).Int64("skipped", e.Skipped.Index+1).
		Str("at", w.secrets.text(e.Skipped.Origin.Where)).Err(w.secrets.error(e.Skipped.Err)).Msg("items are being set aside")
}

func logEvent(log *zerolog.Logger, e step.Event) {
	var line *zerolog.Event
	var message string
	ending := log.Info
	if e.Err != nil {
		ending = log.Error
	}
	switch e.Kind {
	case step.RunStarted:
		line, message = log.Info(), "run started"
	case step.RunEnded:
		line, message = ending().Str("status", e.Status).Str("outcome", e.Outcome), "run ended"
	case step.StepStarted:
		line, message = log.Debug(), "step started"
	case step.StepEnded:
		line, message = ending().Str("status", e.Status).Int64("read", e.Counts.Read).Int64("filtered", e.Counts.Filtered).
			Int64("written", e.Counts.Written).Int64("skipped", e.Counts.Skipped), "step ended"
		if panicked, ok := errors.AsType[*step.PanicError](e.Err); ok {
			line = line.Bytes("stack", panicked.Stack)
		}
	case step.Retrying:
		line, message = log.Warn().Stringer("pause", e.Duration.Round(1e6)), "waiting for an outage to pass"
	case step.ItemSkipped:
		line, message = log.Debug().Str("at", e.Skipped.Origin.Where).Err(e.Skipped.Err), "item skipped"
	case step.Noted:
		line, message = log.Warn(), e.Note
	default:
		return
	}
	if line = line.Str("job", e.Job).Str("run", e.Run); e.Step != "" {
		line = line.Str("step", e.Step)
	}
	line.Err(e.Err).Msg(message)
}

// A liveStep is what only the process that runs a step knows of it.
type liveStep struct {
	tasklet bool

	mu       sync.Mutex
	progress step.Progress
	retrying string
	warned   time.Time
}

// warningIsDue is true at first, and then once a minute at most.
func (l *liveStep) warningIsDue() (due bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if due = time.Since(l.warned) >= time.Minute; due {
		l.warned = time.Now()
	}
	return due
}

func (l *liveStep) observe(e step.Event, secrets concealer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch e.Kind {
	case step.Retrying:
		l.retrying = secrets.message(e.Err)
	case step.StepOpened:
		l.retrying = ""
	case step.CheckpointSaved:
		l.progress, l.retrying = e.Progress, ""
		l.progress.At = secrets.text(l.progress.At)
	}
}

func (l *liveStep) snapshot() (_ step.Progress, retrying string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress, l.retrying
}

func (r *Runner) watch(id unitID, tasklet bool) *liveStep {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.live[id] = &liveStep{tasklet: tasklet}
	return r.live[id]
}

func (r *Runner) unwatch(id unitID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.live, id)
}
