package job

import (
	"context"

	"github.com/batchd/batchd/step"
)

// Backlogs asks the sources of a job's stream steps what waits for them, so it also knows what has arrived
// during an outage or between runs. It leaves out a step whose source cannot tell now.
func (r *Runner) Backlogs(ctx context.Context, name string) (map[string]step.Backlog, error) {
	j, err := r.Job(name)
	if err != nil {
		return nil, err
	}
	cursors, err := r.cursorsInUse(ctx, j)
	backlogs, unknown := map[string]step.Backlog{}, map[string]bool{}
	for _, c := range cursors {
		gauge, ok := c.source.(step.Gauge)
		var own step.Backlog
		if !ok || step.Guard(func() (err error) { own, err = gauge.Backlog(ctx, c.x); return err }) != nil {
			unknown[c.x.StepName] = true
		}
		backlogs[c.x.StepName] = backlogs[c.x.StepName].Plus(own)
	}
	for stepName := range unknown {
		delete(backlogs, stepName)
	}
	return backlogs, err
}

// cursorsInUse returns, by name, the cursors of a job's unfinished runs, or with none those of its next run.
func (r *Runner) cursorsInUse(ctx context.Context, j Job) (map[string]boundCursor, error) {
	cursors := map[string]boundCursor{}
	add := func(run *runRecord) {
		for _, c := range r.cursors(j, run) {
			cursors[c.Name] = c
		}
	}
	l, err := load[ledger](ctx, r.store, ledgerKey(j.Name))
	if err != nil {
		return nil, err
	}
	for _, t := range l.value.Tickets {
		if t.Kind != "" || t.Status == Queued {
			continue
		}
		run, err := load[runRecord](ctx, r.store, runKey(j.Name, t.ID))
		if err != nil {
			return nil, err
		}
		if !run.exists() {
			run.value = t.record(j.Name)
		}
		add(&run.value)
	}
	if len(cursors) == 0 {
		add(r.outline(j, nil))
	}
	return cursors, nil
}
