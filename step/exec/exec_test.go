//go:build unix

package exec_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/exec"
)

func call(ctx context.Context, dir string, c exec.Command) (stdout string, err error) {
	x := &step.Execution{Dir: dir, Result: step.NewContext(nil)}
	_, err = c.Call(ctx, x)
	result, _ := exec.Stdout.Get(x.Result)
	return result.String(), err
}

func shell(script string) exec.Command { return exec.Command{Command: []string{"sh", "-c", script}} }

func TestRunsInTheJobFolderWithNoShell(t *testing.T) {
	dir := t.TempDir()
	script := "#!/bin/sh\nprintf '%s|' \"$@\" \"$ADDED\" \"$INHERITED\" *; echo\n"
	if err := os.WriteFile(filepath.Join(dir, "show"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("INHERITED", "old")
	got, err := call(t.Context(), dir, exec.Command{Command: []string{"./show", "a b; $HOME", "*"}, Env: map[string]string{"ADDED": "new"}})
	if want := "a b; $HOME|*|new|old|show|"; err != nil || got != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestFailureShowsTheStatusAndTheEndOfStandardError(t *testing.T) {
	_, err := call(t.Context(), "", shell("yes early | head -n 100000 >&2; echo disk is full >&2; exit 3"))
	if err == nil || !strings.HasPrefix(err.Error(), "sh: exit status 3: …") || !strings.HasSuffix(err.Error(), "disk is full") || len(err.Error()) > 2100 {
		t.Errorf("got %v", err)
	}
}

func TestLongOutputIsCut(t *testing.T) {
	// The second fits as bytes, but not once JSON has escaped it.
	for _, bytes := range []string{"10000000", "100000"} {
		if got, err := call(t.Context(), "", shell("head -c "+bytes+" /dev/zero")); err != nil || len(got) != 32<<10 {
			t.Errorf("of %s bytes got %d, %v", bytes, len(got), err)
		}
	}
}

func TestMissingProgramIsExplained(t *testing.T) {
	for command, want := range map[string]string{"ls -l": "give command as a list", "batchd-no-such": "write ./batchd-no-such", "": "command is empty"} {
		if _, err := call(t.Context(), "", exec.Command{Command: []string{command}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", command, err, want)
		}
	}
}

func TestStopEndsTheWholeGroup(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "alive"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := call(ctx, dir, shell(`(trap "" TERM; exec >alive 2>&1; sleep 100; echo survived) & wait`))
		ended <- err
	}()
	// The pipe opens once the grandchild runs, and ends once it is gone.
	alive, err := os.Open(filepath.Join(dir, "alive"))
	if stop(); err != nil {
		t.Fatal(err)
	}
	defer alive.Close()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	if rest, err := io.ReadAll(alive); err != nil || len(rest) > 0 {
		t.Errorf("got %q, %v from the grandchild", rest, err)
	}
}
