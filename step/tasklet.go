package step

import (
	"context"
	"time"
)

type taskWork struct {
	task Task
	opts Options
}

func (w *taskWork) options() Options { return w.opts }

func (w *taskWork) session(ctx context.Context, e *engine) (err error) {
	ctx, opened, cancel := e.sessionContext(ctx)
	defer cancel()
	saved, err := e.load(ctx)
	if err != nil {
		return err
	}
	x := e.x.stage()
	task, cp, err := w.task.Open(ctx, x, saved)
	if err != nil {
		return err
	}
	defer closeInto(&err, task)
	defer e.release(ctx, &err, task)
	e.x.Reopening = true
	e.resume(cp)
	// A task that keeps no checkpoint has nothing to record before its first call.
	if cp.Target != "" {
		if err := e.save(ctx, cp); err != nil {
			return err
		}
	}
	opened()
	x.event(Event{Kind: StepOpened, Counts: cp.Counts})
	for !e.saved.Done {
		if err := e.stopped.Err(); err != nil {
			return err
		}
		if err := round(ctx, e, x, task); err != nil {
			return err
		}
	}
	return nil
}

// round makes one call, and commits it even if the step was stopped meanwhile.
func round(ctx context.Context, e *engine, x *Execution, task Transaction) error {
	began := time.Now()
	repeat, err := task.Call(x.attach(e.stopped))
	if err != nil {
		return err
	}
	x.event(Event{Kind: ChunkWritten})

	cp, added := e.saved, Counts{Commits: 1}
	x.takeChanges().applyTo(&cp)
	cp.Counts, cp.Serial, cp.Done = cp.Counts.Plus(added), cp.Serial+1, repeat == Finished
	if err := task.Commit(ctx, &cp); err != nil {
		return err
	}
	e.commits++
	x.event(Event{Kind: SinkCommitted})

	if err := e.save(ctx, cp); err != nil {
		return err
	}
	x.event(Event{Kind: CheckpointSaved, Counts: cp.Counts, Added: added, Duration: time.Since(began)})
	return nil
}

// A plainTask has no transaction, and pays for none.
type plainTask TaskletFunc

func (t plainTask) Open(_ context.Context, x *Execution, saved Checkpoint) (Transaction, Checkpoint, error) {
	return plainCalls{call: TaskletFunc(t), x: x}, saved, nil
}

type plainCalls struct {
	nothingToCommit
	call TaskletFunc
	x    *Execution
}

func (c plainCalls) Call(ctx context.Context) (Repeat, error) { return c.call(ctx, c.x) }

type nothingToCommit struct{}

func (nothingToCommit) Commit(context.Context, *Checkpoint) error { return nil }
func (nothingToCommit) Close() error                              { return nil }
