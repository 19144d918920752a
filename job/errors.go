package job

import (
	"errors"
	"fmt"

	"github.com/batchd/batchd/step"
)

// The ways in which a request is refused, for [errors.Is].
var (
	// ErrNotFound is for a job, run or step that does not exist.
	ErrNotFound = errors.New("not found")
	// ErrInvalid is for a request that is wrong in itself, such as one with an unknown parameter.
	ErrInvalid = errors.New("invalid request")
	// ErrFinished comes with the run of the same identity that has completed or was abandoned.
	ErrFinished = errors.New("already finished")
	// ErrFired is for a firing that its trigger has made before.
	ErrFired = errors.New("already fired")
	// ErrNotRestartable is for an unfinished run of a job that has NoRestart.
	ErrNotRestartable = errors.New("not restartable")
	// ErrConflict is for a request that the state of some run stands against.
	ErrConflict = errors.New("conflict")
	// ErrBusy is for a start while the job's queue is full or the runner is closing. It is an outage.
	ErrBusy = errors.New("busy")
)

type refusal struct {
	kind    error
	message string
}

func refuse(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

// The causes with which work is cancelled.
var (
	errStopped = errors.New("stopped")
	// errInterrupted is a shutdown or a hand-over: the work goes on by itself, later or elsewhere.
	errInterrupted = fmt.Errorf("%w by a shutdown", errStopped)
	errLost        = fmt.Errorf("%w: %w", errInterrupted, step.ErrFenced)
)

func statusOf(err error) Status {
	switch {
	case err == nil:
		return Completed
	case errors.Is(err, errStopped):
		return Stopped
	}
	return Failed
}
