package job

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// A Seek asks to move a stream step.
type Seek struct {
	// To is "first", "last", a sequence or a time.
	To string `json:"to"`
	// Step may be left out if the job has one stream step. A partitioned step moves as a whole, and
	// "name[value]" moves one partition.
	Step string `json:"step,omitempty"`
	// Params are needed only if the step's subject or consumer depends on them.
	Params map[string]string `json:"params,omitempty"`
	By     string            `json:"by,omitempty"`
}

// Seek moves a stream step that is not running, and returns the entry that records that in the job's
// history. Earlier output stays.
func (r *Runner) Seek(ctx context.Context, name string, seek Seek) (Run, error) {
	j, err := r.Job(name)
	if err == nil {
		err = r.awaitEndings(ctx, name, func(t *ticket) bool { return t.Kind == "" })
	}
	if err != nil {
		return Run{}, err
	}
	l, err := load[ledger](ctx, r.store, ledgerKey(name))
	if err != nil {
		return Run{}, err
	}
	run := r.outline(j, seek.Params)
	if held := l.value.find(func(t *ticket) bool { return len(t.Cursors) > 0 }); held != nil && seek.Params == nil {
		run.Params = held.Params
	}
	cursors, err := pickCursors(j, r.cursors(j, run), seek.Step)
	if err != nil {
		return Run{}, err
	}
	if t := l.value.find(func(t *ticket) bool { return t.Kind == "" && r.owned(ctx, t.Status, t.Owner) }); t != nil {
		return Run{}, refuse(ErrConflict, "run %s of %s is running: stop it first", t.ID, name)
	}
	run.ID, run.Kind, run.By, run.Attempts = r.newRunID(), SeekKind, seek.By, 1
	run.Status, run.Outcome, run.Started, run.Ended = Completed, string(Completed), time.Now().UTC(), time.Now().UTC()
	if err := step.Guard(func() error { return r.move(ctx, j, cursors, seek.To, run) }); err != nil {
		return Run{}, newConcealer(j.Secrets).error(err)
	}
	if _, err := put(ctx, r.store, runKey(name, run.ID), run, kv.Absent); err != nil {
		return Run{}, err
	}
	return r.view(ctx, *run, &l.value)
}

func pickCursors(j Job, cursors []boundCursor, wanted string) ([]boundCursor, error) {
	var names []string
	for _, c := range cursors {
		names = append(names, c.x.StepName)
	}
	switch names = slices.Compact(names); {
	case len(names) == 0:
		return nil, refuse(ErrInvalid, "job %s has no stream step to move, or its parameters must be given", j.Name)
	case wanted == "" && len(names) == 1:
		return cursors, nil
	}
	cursors = slices.DeleteFunc(cursors, func(c boundCursor) bool {
		return wanted != c.x.StepName && wanted != partitionName(c.x.StepName, c.x.Partition)
	})
	if len(cursors) == 0 {
		return nil, refuse(ErrInvalid, "pick a stream step of %s with --step: %s", j.Name, strings.Join(names, ", "))
	}
	return cursors, nil
}

// move raises the generation of each cursor in one write, and adds a step for it to the run.
func (r *Runner) move(ctx context.Context, j Job, cursors []boundCursor, to string, run *runRecord) error {
	if err := j.setUp(ctx); err != nil {
		return err
	}
	asked, _ := json.Marshal(to)
	for _, c := range cursors {
		position, err := c.source.Seek(ctx, c.x, to)
		if err != nil {
			return err
		}
		_, err = update(ctx, r.store, checkpointKey(r.cursorKey(c.Name)), func(record *checkpointRecord) error {
			record.Job, record.Step, record.Retired = j.Name, c.x.StepName, false
			record.Checkpoint = record.Checkpoint.MovedTo(position)
			record.Checkpoint.Key = r.cursorKey(c.Name)
			return nil
		})
		if err != nil {
			return err
		}
		run.Steps = append(run.Steps, &stepRecord{
			Name: partitionName(c.x.StepName, c.x.Partition), Status: Completed, Outcome: string(Completed),
			State: stepState{Result: masked{Values: step.Values{"to": asked}}},
		})
	}
	orphans, err := r.orphanedCursors(ctx, j)
	for _, orphan := range orphans {
		orphan.value.Retired = true
		if _, err := put(ctx, r.store, orphan.key, orphan.value, orphan.revision); err != nil {
			return err
		}
	}
	return err
}
