//go:build unix

package exec

import (
	"context"
	"os/exec"
	"runtime"
	"syscall"
)

// runAsGroup runs cmd in a process group of its own. When ctx ends the group gets SIGTERM, and then SIGKILL
// once the program has ended or its grace is over.
func runAsGroup(ctx context.Context, cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// Linux ties a child to the thread that started it, and Go may end a thread that is not locked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	endWithParent(cmd.SysProcAttr)

	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	err := cmd.Run()
	if ctx.Err() != nil && cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // It fails if none is left.
	}
	return err
}
