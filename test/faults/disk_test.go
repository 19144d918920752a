package faults

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
)

func mount(dir string) error {
	return exec.Command("mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", dir).Run()
}

func unmount(dir string) error { return exec.Command("umount", "-l", dir).Run() }

var mayMount = sync.OnceValue(func() bool {
	dir, err := os.MkdirTemp("", "faults")
	if err != nil {
		return false
	}
	defer os.Remove(dir)
	return mount(dir) == nil && unmount(dir) == nil
})

func mountDisk(t *testing.T, dir string) {
	t.Helper()
	if !mayMount() {
		t.Skip("mounting a tmpfs is not allowed here")
	}
	must(t, mount(dir))
	t.Cleanup(func() { must(t, unmount(dir)) })
}

// fillDisk takes all the space on the trial's small disk, until free is called.
func (tr *trial) fillDisk() (free func()) {
	tr.t.Helper()
	if !tr.smallDisk {
		tr.t.Fatal("the plan has no small disk to fill")
	}
	filler, err := os.Create(tr.path("disk/filler"))
	must(tr.t, err)
	defer filler.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		tr.t.Fatal(err)
	}
	return func() { must(tr.t, os.Remove(filler.Name())) }
}

// limitFileSize keeps a process from adding to any file, even in space that it has reserved.
func limitFileSize(t *testing.T, p *proctest.Process) (lift func()) {
	t.Helper()
	set := func(limit string) {
		out, err := exec.Command(testenv.Program(t, "prlimit"), "--pid", strconv.Itoa(p.PID()), "--fsize="+limit+":").CombinedOutput()
		if err != nil && !strings.Contains(string(out), "No such process") {
			t.Fatalf("prlimit: %v: %s", err, out)
		}
	}
	set("1")
	return func() {
		if !p.Exited() {
			set("unlimited")
		}
	}
}
