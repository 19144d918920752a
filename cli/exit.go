package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/job"
)

// The exit statuses that [Main] returns.
const (
	ExitCompleted = 0
	ExitFailed    = 1
	ExitWrongCall = 2 // Also for a job file with errors.
	ExitStopped   = 3
)

// An exitError is an error with the status that it ends the command with.
type exitError struct {
	error
	status int
}

func (e exitError) Unwrap() error { return e.error }

func wrongCall(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), ExitWrongCall}
}

// exit reports how the command ended, and returns its status.
func (a *app) exit(ctx context.Context, err error) int {
	if err == nil {
		return ExitCompleted
	}
	status := ExitFailed
	switch exit, ok := errors.AsType[exitError](err); {
	case ok:
		status = exit.status
	case errors.Is(err, job.ErrInvalid), errors.Is(err, job.ErrNotFound):
		status = ExitWrongCall
	case ctx.Err() != nil && errors.Is(err, context.Cause(ctx)):
		status, err = ExitStopped, errors.New("interrupted")
	}
	message := a.settings.conceal(err.Error())
	if _, located := errors.AsType[jobFileError](err); !located {
		message = a.opts.Name + ": " + message
	}
	a.screen.Note("%s", message)
	return status
}

// A jobFileError begins with its file and line, where editors look for those.
type jobFileError struct{ error }

func wrongJobFile(err error) error {
	if err == nil {
		return nil
	}
	return exitError{jobFileError{err}, ExitWrongCall}
}

// verdict is the error that a command ends with after it has waited for a run.
func verdict(run job.Run) error {
	subject := fmt.Sprintf("run %s of %s", run.ID, run.Job)
	switch run.Status {
	case job.Completed:
		return nil
	case job.Failed:
		return fmt.Errorf("%s failed: %s", subject, run.Error)
	case job.Abandoned:
		return fmt.Errorf("%s was abandoned", subject)
	case job.Running:
		return exitError{fmt.Errorf("%s goes on in another process: batchd stop stops it", subject), ExitStopped}
	}
	return exitError{fmt.Errorf("%s has stopped: the same command resumes it", subject), ExitStopped}
}

// withoutValues cuts a mistyped flag's value, which may be a password, out of the parser's error.
func withoutValues(_ *cobra.Command, err error) error {
	switch message := err.Error(); {
	case strings.HasPrefix(message, "unknown shorthand flag"):
		message, _, _ = strings.Cut(message, " in -")
		return errors.New(message + " (flags begin with two dashes)")
	case strings.HasPrefix(message, "bad flag syntax"):
		message, _, _ = strings.Cut(message, "=")
		return errors.New(message)
	}
	return err
}

// takes checks the number of arguments, of which most < 0 allows any. It does not repeat them in its error.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s", cmd.UseLine())
		case most >= 0 && len(args) > most:
			return fmt.Errorf("too many arguments: %s", cmd.UseLine())
		}
		return nil
	}
}
