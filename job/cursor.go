package job

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/batchd/batchd/step"
)

// A boundCursor is the cursor of one step or partition.
type boundCursor struct {
	step.Cursor
	source step.Streaming
	x      *step.Execution
}

// cursors returns those of a job's cursors that are known before the run starts. One that depends on an
// earlier step's result is left out.
func (r *Runner) cursors(j Job, run *runRecord) (cursors []boundCursor) {
	for s := range j.allSteps() {
		executions, _ := executionsOf(s, run.execution(j, r.opts.Namespace, s.Name))
		for _, x := range executions {
			bound, err := s.Bind(x)
			if source, streams := bound.Streaming(); err == nil && streams && source.Cursor(x).Name != "" {
				cursors = append(cursors, boundCursor{source.Cursor(x), source, x})
			}
		}
	}
	return cursors
}

// noteCursors sets the cursors that a ticket's run needs under a definition of its job.
func (r *Runner) noteCursors(j Job, t *ticket) {
	t.Cursors, t.Follows = nil, false
	for _, c := range r.cursors(j, &runRecord{Params: t.Params}) {
		t.Cursors, t.Follows = append(t.Cursors, c.Name), t.Follows || c.Follow
	}
}

// executionsOf returns x, or a copy of it for each partition of the step.
func executionsOf(s step.Step, x *step.Execution) (executions []*step.Execution, _ error) {
	if s.Partition == nil {
		return []*step.Execution{x}, nil
	}
	values, err := partitionsOf(s, x)
	for _, value := range values {
		own := *x
		own.Partition = &value
		executions = append(executions, &own)
	}
	return executions, err
}

// outline returns a run that is never stored, with as many parameters as are given or have defaults.
func (r *Runner) outline(j Job, given map[string]string) *runRecord {
	params, _ := j.resolve(given, time.Now())
	return &runRecord{Job: j.Name, Params: j.storeParams(params), Identity: j.identity(params)}
}

// checkCursor refuses a cursor that is another run's, and a new one that looks like an old one renamed.
func (s *stepStore) checkCursor(ctx context.Context, found stored[checkpointRecord]) error {
	if !found.exists() {
		orphans, err := s.orphanedCursors(ctx, s.job)
		if err != nil || len(orphans) == 0 {
			return err
		}
		old := orphans[0].value.Step
		return fmt.Errorf("it would read its stream from the start, while step %s, which is no longer in the job, has read some: "+
			"if it was renamed, put the name back or set consumer to its old consumer; "+
			"if this step is new, run batchd seek %s --step %s --to first", old, s.job.Name, s.x.StepName)
	}
	last := found.value
	if last.Checkpoint.Run == "" || last.Checkpoint.Done {
		return nil
	}
	if last.Checkpoint.Run == s.record.ID {
		if _, defined := s.job.step(last.Step); defined && last.Step != s.x.StepName && last.Checkpoint.Serial > 0 {
			return fmt.Errorf("consumer %s is in use by step %s: give each step its own", s.cursor, last.Step)
		}
		return nil
	}
	l, err := load[ledger](ctx, s.store, ledgerKey(last.Job))
	if t := l.value.ticket(last.Checkpoint.Run); t != nil && t.Order != Abandoned {
		return heldError(s.cursor, last.Job, t.ID)
	}
	return err
}

func (r *Runner) orphanedCursors(ctx context.Context, j Job) ([]stored[checkpointRecord], error) {
	cursors, err := listAll[checkpointRecord](ctx, r.store, checkpointKey(r.cursorPrefix()))
	return slices.DeleteFunc(cursors, func(c stored[checkpointRecord]) bool {
		_, defined := j.step(c.value.Step)
		return c.value.Job != j.Name || defined || c.value.Retired || c.value.Checkpoint.Serial == 0
	}), err
}
