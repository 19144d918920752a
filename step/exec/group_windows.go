package exec

import (
	"context"
	"os/exec"
	"strconv"
)

// runAsGroup runs cmd, and ends its whole tree of processes when its context ends.
func runAsGroup(_ context.Context, cmd *exec.Cmd) error {
	cmd.Cancel = func() error { return exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(cmd.Process.Pid)).Run() }
	return cmd.Run()
}
