package job

import (
	"context"
	"errors"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// A worker runs steps of one run, for the run's owner or for that of a partition.
type worker struct {
	*Runner
	job        Job
	record     *runRecord
	secrets    concealer
	extraSkips int
	// owns fails with errLost once the work has another owner.
	owns func(context.Context) error
}

func (r *Runner) newWorker(j Job, record *runRecord, extraSkips int) worker {
	return worker{Runner: r, job: j, record: record, secrets: newConcealer(j.secretsWith(record.Params)), extraSkips: extraSkips}
}

func (w worker) execution(stepName string) *step.Execution {
	x := w.record.execution(w.job, w.opts.Namespace, stepName)
	x.Site = w.site()
	return x
}

// checkpointName returns the key under which the store and the sinks keep a bound step's checkpoint.
func (w worker) checkpointName(s step.Step, x *step.Execution) string {
	if cursor := s.Cursor(x); cursor.Name != "" {
		return w.cursorKey(cursor.Name)
	}
	parts := []string{w.opts.Namespace, "job", w.job.Name, s.Name, w.record.Identity}
	if x.Partition != nil {
		parts = append(parts, x.Partition.Name)
	}
	return kv.Key(parts...)
}

func (r *Runner) cursorPrefix() string         { return kv.Key(r.opts.Namespace, "cursor") }
func (r *Runner) cursorKey(name string) string { return r.cursorPrefix() + "." + kv.Key(name) }

// work runs a bound step, or one partition of it, whose start is stored.
func (w worker) work(ctx context.Context, s step.Step, x *step.Execution, rec *stepRecord, replay step.Source[step.Origin]) (stepState, error) {
	live := w.watch(unitID{w.record.ID, rec.Name}, !s.ReadsItems())
	defer w.unwatch(unitID{w.record.ID, rec.Name})
	store := &stepStore{worker: w, x: x, rec: rec, live: live}
	if replay == nil {
		store.cursor = s.Cursor(x).Name
	}
	start := step.Start{
		Store: store, Key: rec.Key, Pass: rec.Pass, Replay: replay,
		ExtraSkips: w.extraSkips, Patience: w.opts.Patience, Grace: w.opts.Grace, Conceal: w.secrets.skipped,
		Replacing: w.replacing(s, x, rec),
		Emit: func(e step.Event) {
			e.Step = rec.Name
			live.observe(e, w.secrets)
			if e.Kind == step.ItemSkipped && live.warningIsDue() {
				w.warnOfSkips(e)
			}
			w.dispatch(e)
		},
	}
	for {
		cp, err := s.Run(ctx, x, start)
		if w.opts.Shared && errors.Is(err, step.ErrFenced) && ctx.Err() == nil {
			// An earlier owner that woke up may have taken the sink on its way out.
			if err = w.persist(w.owns); err == nil {
				continue
			}
		}
		if cp.Run == "" {
			return rec.State, err
		}
		return stateOf(cp, w.secrets), err
	}
}

// A stepStore is one step's part of the state store.
type stepStore struct {
	worker
	x        *step.Execution
	rec      *stepRecord
	cursor   string
	live     *liveStep
	revision kv.Revision
}

func (s *stepStore) Load(ctx context.Context) (step.Checkpoint, error) {
	// Read first: whoever takes over after the check then makes the next Save conflict.
	found, err := load[checkpointRecord](ctx, s.store, checkpointKey(s.rec.Key))
	if err == nil {
		err = s.owns(ctx)
	}
	if err == nil && s.cursor != "" {
		err = s.checkCursor(ctx, found)
	}
	s.revision = found.revision
	return found.value.Checkpoint, err
}

func (s *stepStore) Save(ctx context.Context, cp step.Checkpoint) error {
	state := stateOf(cp, s.secrets)
	progress, _ := s.live.snapshot()
	revision, err := put(ctx, s.store, checkpointKey(s.rec.Key), checkpointRecord{
		Job: s.job.Name, Step: s.x.StepName, Checkpoint: cp, Progress: progress,
		Masks: [3]step.Values{state.Context.Masks, state.JobContext.Masks, state.Result.Masks},
	}, s.revision)
	if errors.Is(err, kv.ErrConflict) {
		// The next Load tells a new owner from a seek, or from an old owner's last write.
		return step.Outage(errors.New("the checkpoint was changed by another process"))
	}
	s.revision = revision
	return err
}
