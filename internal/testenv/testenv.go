// Package testenv finds what tests need on the machine.
package testenv

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Program returns the path of a program on PATH or in one of the folders, which may be globs.
func Program(t testing.TB, name string, folders ...string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	for _, folder := range folders {
		if paths, _ := filepath.Glob(filepath.Join(folder, name)); len(paths) > 0 {
			return paths[len(paths)-1]
		}
	}
	Missing(t, name)
	return ""
}

// Missing skips a test for want of a program. Under CI, where all are installed, it fails the test.
func Missing(t testing.TB, program string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed", program)
	}
	t.Skipf("%s is not installed", program)
}

// Shared returns the path of a public data set in the folder that BATCHD_DATA_SETS names. These are not
// part of the project, so the test skips without them.
func Shared(t testing.TB, name string) string {
	t.Helper()
	folder := os.Getenv("BATCHD_DATA_SETS")
	if folder == "" {
		t.Skipf("set BATCHD_DATA_SETS to a folder that holds %s", name)
	}
	path, err := filepath.Abs(filepath.Join(folder, name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// givenPorts holds what FreePort has returned, since its caller may not be listening yet.
var givenPorts sync.Map

// FreePort returns a loopback port that nothing listened on a moment ago. It is below the range that
// systems give to outgoing connections, one of which could otherwise take it first.
func FreePort(t testing.TB) int {
	t.Helper()
	for range 100 {
		port := 10000 + rand.IntN(22000)
		if _, given := givenPorts.LoadOrStore(port, true); given {
			continue
		}
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil && listener.Close() == nil {
			return port
		}
	}
	t.Fatal("found no free port")
	return 0
}

// Eventually waits for a condition, for longer than a loaded machine could need.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
		time.Sleep(pause)
	}
}
