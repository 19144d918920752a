// Package exec runs a program as a tasklet.
package exec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/batchd/batchd/internal/capture"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// Stdout is the result of a [Command]: its standard output as text, without the line breaks at its end.
const Stdout = step.Key[item.Value]("stdout")

const (
	// grace is how long a program has to end when it is asked to, and its children to let go of its output.
	grace = 3 * time.Second
	// stderrBytes is how much of the end of standard error a failure shows.
	stderrBytes = 2 << 10
)

// A Command is a tasklet that runs a program in the job's folder, with no shell and no standard input. When
// the step is stopped or times out, the program and all that it started are ended.
type Command struct {
	Command []string          `yaml:"command" short:"true" required:"true" doc:"The program and its arguments. No shell reads them, so each stays one argument. A program with no / in its name is looked for in PATH."`
	Env     map[string]string `yaml:"env" doc:"Variables to add to those that batchd has."`
}

// Validate checks the settings, with no I/O.
func (c Command) Validate() error {
	if len(c.Command) == 0 || c.Command[0] == "" {
		return errors.New("command is empty: give the program and its arguments, as in [gzip, report.csv]")
	}
	for name := range c.Env {
		if name == "" || strings.Contains(name, "=") {
			return errors.New("env has a name that is empty or holds =: write NAME: value")
		}
	}
	return nil
}

// Call fails if the program's exit status is not 0.
func (c Command) Call(ctx context.Context, x *step.Execution) (step.Repeat, error) {
	if err := c.Validate(); err != nil {
		return step.Finished, err
	}
	var stdout capture.Head
	var stderr tail
	cmd, err := c.prepare(ctx, x)
	if err != nil {
		return step.Finished, err
	}
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	switch err := runAsGroup(ctx, cmd); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay): // It succeeded, and left a child running.
	case ctx.Err() != nil:
		return step.Finished, context.Cause(ctx)
	case cmd.ProcessState == nil:
		return step.Finished, c.startError(err)
	default:
		return step.Finished, fmt.Errorf("%s: %w%s", c.Command[0], err, stderr.excerpt())
	}
	return step.Finished, stdout.Store(x, Stdout, func(output []byte) item.Value { return capture.Text(bytes.TrimRight(output, "\r\n")) })
}

func (c Command) prepare(ctx context.Context, x *step.Execution) (_ *exec.Cmd, err error) {
	program := c.Command[0]
	if filepath.Base(program) != program {
		if program, err = filepath.Abs(x.Path(program)); err != nil {
			return nil, err
		}
	}
	cmd := exec.CommandContext(ctx, program, c.Command[1:]...)
	cmd.Dir, cmd.WaitDelay = x.Dir, grace
	cmd.Env = cmd.Environ()
	for name, value := range c.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}

func (c Command) startError(err error) error {
	missing := errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist)
	// The words after the first may be arguments, and so hold a password.
	if first, _, spaced := strings.Cut(c.Command[0], " "); missing && spaced {
		return fmt.Errorf("no program is named %q: there is no shell, so give command as a list of the program and each argument", first+" …")
	}
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%w (for a program in the job's folder, write ./%s)", err, c.Command[0])
	}
	return err
}

// A tail is a writer that keeps the end of what it is given.
type tail struct {
	kept []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	if extra := len(t.kept) - stderrBytes; extra > 0 {
		t.kept, t.cut = slices.Delete(t.kept, 0, extra), true
	}
	return len(p), nil
}

func (t *tail) excerpt() string {
	text := strings.TrimSpace(strings.ToValidUTF8(string(t.kept), ""))
	if t.cut {
		// Part of a secret would not be recognised and concealed, so the word that was cut goes.
		text = "…" + text[max(strings.IndexAny(text, " \n"), 0):]
	}
	if text == "" {
		return ""
	}
	return ": " + text
}
