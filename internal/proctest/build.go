// Package proctest runs the real batchd binary for tests. No process or binary outlives the test binary,
// however that ends.
package proctest

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	_ "github.com/batchd/batchd/cli" // So that go test drops a cached result when the product changes.
)

// A Binary is the path of a program.
type Binary string

// Batchd returns cmd/batchd, which the first call builds.
func Batchd(t testing.TB) Binary {
	t.Helper()
	return Build(t, "github.com/batchd/batchd/cmd/batchd")
}

// builds holds a func() (Binary, error) for each import path.
var builds sync.Map

// Build returns a main package of this module, which the first call builds. GOFLAGS applies.
func Build(t testing.TB, importPath string) Binary {
	t.Helper()
	once, _ := builds.LoadOrStore(importPath, sync.OnceValues(func() (Binary, error) { return build(importPath) }))
	binary, err := once.(func() (Binary, error))()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

func build(importPath string) (Binary, error) {
	j, err := sharedJanitor()
	if err != nil {
		return "", err
	}
	path := filepath.Join(j.dir, filepath.Base(importPath))
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, importPath)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build %s: %w\n%s", importPath, err, out)
	}
	return Binary(path), nil
}

// A janitor is a shell that leads the process group of all that tests start. Once its input ends, which
// is when the test binary does, it removes the binaries and kills that group.
type janitor struct {
	dir      string
	group    int
	lifeline io.Closer
}

var sharedJanitor = sync.OnceValues(func() (*janitor, error) {
	dir, err := os.MkdirTemp("", "proctest")
	if err != nil {
		return nil, err
	}
	// A group that is orphaned while a member is frozen gets SIGHUP.
	cmd := exec.Command("/bin/sh", "-c", `trap '' HUP; read -r _; rm -rf "$1"; kill -9 -$$`, "proctest", dir)
	cmd.SysProcAttr = inGroup(0)
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &janitor{dir: dir, group: cmd.Process.Pid, lifeline: lifeline}, nil
})
