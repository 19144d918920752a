package proctest_test

import (
	"syscall"
	"testing"

	"github.com/batchd/batchd/internal/proctest"
)

func TestStatusOutputAndEnvironment(t *testing.T) {
	t.Setenv("NATS_URL", "inherited")
	shell := proctest.Command{Binary: "/bin/sh", Dir: t.TempDir(), Env: []string{"A=old"}}
	p := shell.With("A=new").Run(t, "-c", `echo "$A $NATS_URL"; echo wrong >&2; exit 2`).Expect(2, "wrong")
	if p.Stdout() != "new \n" || p.Kill() {
		t.Errorf("printed %q, or was killed after its end", p.Stdout())
	}
}

func TestFrozenProcessEndsWithItsTest(t *testing.T) {
	var pid int
	t.Run("freeze", func(t *testing.T) {
		p := proctest.Command{Binary: "/bin/sh"}.Start(t, "-c", "echo up >&2; exec sleep 600")
		p.Await("up")
		p.Signal(syscall.SIGSTOP)
		pid = p.PID()
	})
	if syscall.Kill(pid, 0) == nil {
		t.Error("the process is still there")
	}
}
