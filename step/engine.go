package step

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"
)

// A Store keeps the checkpoint and the skipped items of one step for its job.
type Store interface {
	// Load returns the stored checkpoint, or the zero one. It fails with [ErrFenced] once the step has
	// another owner.
	Load(ctx context.Context) (Checkpoint, error)
	// Save replaces what was last loaded or saved.
	Save(ctx context.Context, cp Checkpoint) error
	// SaveSkipped stores items by their Index, replacing any that an aborted chunk left.
	SaveSkipped(ctx context.Context, items []Skipped) error
}

// A Start is what a job gives a step to run with.
type Start struct {
	Store Store
	// Key and Pass become those of the [Checkpoint].
	Key  string
	Pass int
	// Replay, if set, takes the place of the step's source; any number of its items may be skipped.
	Replay Source[Origin]
	// ExtraSkips are allowed beyond the step's limit.
	ExtraSkips int
	// Patience, if set, is how long to try for a server that has never been reached.
	Patience time.Duration
	// Grace is how long the chunk in hand may take once the step is stopped.
	Grace time.Duration
	Emit  func(Event)
	// Conceal, if set, takes the job's secrets out of a skipped item before [Skip.Forward] is given it.
	Conceal func(Skipped) Skipped
	// Replacing, if set, answers [Execution.Replacing].
	Replacing func(ctx context.Context, output string) error
}

// An engine is the state of one start of a step that outlives its sessions.
type engine struct {
	Start
	x      *Execution
	opts   Options
	cursor Cursor
	retry  *retrier
	// stopped ends when the step is asked to stop, which is before a session's context does.
	stopped context.Context
	// inherited is the job's context as the earlier steps left it.
	inherited Values
	// saved is the newest checkpoint known to be true.
	saved Checkpoint
	// commits counts those of this start, and tells a new outage from one that goes on.
	commits int
	// spent says that an outage has used up its retries, and that the skip policy may now have it.
	spent bool
}

// Run takes a bound step to its end, and returns its last checkpoint even when it fails. Cancelling ctx
// stops it after the chunk in hand, with the cause of ctx as its error. Jobs call it; users need not.
//
// There is one recovery path. After a crash, an outage or a commit of unknown outcome, all that was in
// flight is dropped, and a new session opens the sink, asks it for the checkpoint, and goes on.
func (s Step) Run(ctx context.Context, x *Execution, start Start) (Checkpoint, error) {
	if s.work == nil {
		return Checkpoint{}, errors.New("the step has no work to do")
	}
	e := newEngine(ctx, s, x, start)
	err := Guard(func() error { return e.run(ctx, s.work) })
	return e.saved, err
}

func (e *engine) run(ctx context.Context, w work) error {
	working, abort := withGrace(ctx, e.Grace)
	defer abort()
	for {
		began, commits := time.Now(), e.commits
		err := w.session(working, e)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, ErrFenced) || e.opts.classOf(err) != ClassOutage:
			return err
		}
		if e.commits > commits || e.cursor.Follow && time.Since(began) > time.Minute {
			e.retry = e.newRetrier()
		}
		if err := e.outlast(ctx, err); err != nil {
			return err
		}
	}
}

func newEngine(ctx context.Context, s Step, x *Execution, start Start) *engine {
	e := &engine{Start: start, x: x.stage(), opts: s.work.options(), stopped: ctx, inherited: x.JobContext.Values()}
	if start.Replay == nil {
		e.cursor = s.Cursor(x)
	} else {
		e.opts.Skip = Skip{Policy: func(err error, _ int64) bool { return s.work.options().classOf(err) == ClassBad }}
	}
	_, streams := s.Streaming()
	e.x.Replaying, e.x.Follows = start.Replay != nil, e.cursor.Follow
	e.x.Appends, e.x.Owner, e.x.emit = streams || e.x.Replaying, rand.Text(), start.Emit
	e.x.classOf, e.x.replacing, e.retry = e.opts.classOf, start.Replacing, e.newRetrier()
	return e
}

// withGrace returns a context that outlives a stop of ctx by the grace time. A step that has timed out
// or lost its owner gets none.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	working, abort := context.WithCancel(context.WithoutCancel(ctx))
	release := context.AfterFunc(ctx, func() {
		if cause := context.Cause(ctx); !errors.Is(cause, context.DeadlineExceeded) && !errors.Is(cause, ErrFenced) {
			_ = sleep(working, grace) // It ends early when the step does.
		}
		abort()
	})
	return working, func() { release(); abort() }
}

// outlast waits until an outage is worth another session, or returns the error that ends the step.
func (e *engine) outlast(ctx context.Context, outage error) error {
	if e.Patience > 0 && markOf(outage).unreachable && e.commits == 0 && e.retry.elapsed() >= e.Patience {
		return fmt.Errorf("%w (gave up after %s)", outage, e.Patience)
	}
	err := e.retry.wait(ctx, outage)
	if policy := e.opts.Skip.Policy; err != nil && ctx.Err() == nil && !e.spent && policy != nil {
		if e.spent = policy(outage, e.saved.Counts.Skipped); e.spent {
			return nil
		}
	}
	return err
}

// load returns where this start stands in the state store.
func (e *engine) load(ctx context.Context) (Checkpoint, error) {
	stored, err := e.Store.Load(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	own := Checkpoint{Format: checkpointFormat, Key: e.Key, Run: e.x.RunID, Pass: e.Pass, Continuous: e.cursor.Name != ""}
	cp := own.startingFrom(stored)
	e.resume(cp)
	return cp, nil
}

// resume puts the contexts back to what they were at cp.
func (e *engine) resume(cp Checkpoint) {
	e.x.Context.restore(cp.Context)
	e.x.JobContext.restore(e.inherited.With(cp.JobContext))
	e.x.Result.restore(cp.Result)
	e.saved = cp
}

func (e *engine) save(ctx context.Context, cp Checkpoint) error {
	cp.unsaved, cp.Rewound = false, false
	if err := e.Store.Save(ctx, cp); err != nil {
		return err
	}
	e.saved = cp
	return nil
}

// sessionContext returns the context of a session, which a stop cancels at once until opened is called:
// there is no chunk in hand before that.
func (e *engine) sessionContext(ctx context.Context) (_ context.Context, opened func() bool, _ context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	opened = context.AfterFunc(e.stopped, cancel)
	return ctx, opened, func() { opened(); cancel() }
}

// release calls a [Releaser] if its session has ended the step for good.
func (e *engine) release(ctx context.Context, err *error, connector interface{ Close() error }) {
	if releaser, ok := capability[Releaser](connector); ok && *err == nil && e.saved.Done && !e.saved.Continuous {
		if err := releaser.Release(ctx); err != nil {
			e.x.Notef("cannot remove what was kept for recovery: %v", err)
		}
	}
}

// closeInto closes a connector, and makes its error that of the session unless there is one already.
func closeInto(err *error, closer interface{ Close() error }) {
	if closeErr := Guard(closer.Close); *err == nil {
		*err = closeErr
	}
}
