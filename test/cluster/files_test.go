package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/job"
)

func numberedLines(count int) string {
	var lines strings.Builder
	for n := range count {
		fmt.Fprintf(&lines, "{\"n\":%d}\n", n+1)
	}
	return lines.String()
}

// slowCopy takes minutes at the rate of 20, and no time at 100000.
func slowCopy(rate int, write string) string {
	return fmt.Sprintf(`
steps:
  - name: copy
    read:
      file: {path: in.jsonl}
    write:
      %s
    chunk: {size: 5}
    rate: %d
`, write, rate)
}

func hasWritten(run job.Run) bool { return run.Step("copy").Written > 0 }

func TestLocalFilesGoOnElsewhereOnlyIfTheyAreThere(t *testing.T) {
	t.Parallel()
	const items, write = 1000, "file: {path: out/copy.jsonl}"
	input := numberedLines(items)
	for name, c := range map[string]struct {
		linked  []string
		input   string
		refusal string
	}{
		"the same files": {linked: []string{"in.jsonl", "out"}},
		"no input":       {linked: []string{"out"}, refusal: "in.jsonl is gone"},
		"another input":  {linked: []string{"out"}, input: numberedLines(items + 1), refusal: "in.jsonl has changed"},
		"no output":      {linked: []string{"in.jsonl"}, refusal: "put the files back"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, startServers(t, 1), pgtest.DB{}, map[string]string{"copy.yaml": slowCopy(20, write), "in.jsonl": input})
			f.start(0)
			f.cmd.Run(t, "start", "copy").Expect(0)
			f.awaitRun("copy", "to write", hasWritten)

			here := f.cmd.Dir
			f.cmd.Dir = t.TempDir()
			writeFiles(t, f.cmd.Dir, map[string]string{"copy.yaml": slowCopy(100_000, write)})
			if c.input != "" {
				writeFiles(t, f.cmd.Dir, map[string]string{"in.jsonl": c.input})
			}
			for _, name := range c.linked {
				must(t, os.Symlink(filepath.Join(here, name), filepath.Join(f.cmd.Dir, name)))
			}
			f.start(1)
			f.replicas[0].Signal(syscall.SIGTERM)

			run := f.awaitEnd("copy")
			output, err := os.ReadFile(filepath.Join(here, "out/copy.jsonl"))
			must(t, err)
			switch refused := c.refusal != ""; {
			case run.Attempts != 2 || refused != (run.Status == job.Failed) || !strings.Contains(run.Error, c.refusal):
				t.Errorf("attempt %d is %s: %s", run.Attempts, run.Status, run.Error)
			case !strings.HasPrefix(input, string(output)) || refused == (string(output) == input):
				t.Errorf("the output is\n%s", output)
			}
		})
	}
}

func TestSuccessorWaitsForTheFilesOfAFrozenReplica(t *testing.T) {
	t.Parallel()
	const write = "file: {path: out/copy.jsonl}"
	input := numberedLines(1000)
	f := newFleet(t, startServers(t, 1), pgtest.DB{}, map[string]string{"copy.yaml": slowCopy(20, write), "in.jsonl": input})
	f.start(0)
	f.cmd.Run(t, "start", "copy").Expect(0)
	f.awaitRun("copy", "to write", hasWritten)
	f.replicas[0].Signal(syscall.SIGSTOP)
	writeFiles(t, f.cmd.Dir, map[string]string{"copy.yaml": slowCopy(100_000, write)})
	f.launch(1).Await("another process is writing")
	f.replicas[0].Signal(syscall.SIGCONT)

	run := f.awaitEnd("copy")
	if output, err := os.ReadFile(filepath.Join(f.cmd.Dir, "out/copy.jsonl")); run.Status != job.Completed || string(output) != input {
		t.Errorf("the run is %s (%s), with %d of %d bytes (%v)", run.Status, run.Error, len(output), len(input), err)
	}
	f.expectNoFailure()
}

// Each replica has room for one of the two partitions, and so writes one of the two files.
func TestLaterStepNeedsTheLocalFilesOfEveryReplica(t *testing.T) {
	t.Parallel()
	const split = `
steps:
  - name: split
    partition: [a, b]
    read: {file: {path: in.jsonl}}
    write: {file: {path: "out/${partition}.jsonl", if_exists: replace}}
    chunk: {size: 1}
    rate: 1
  - {name: later, %s}`
	const read, move = `read: {file: {path: "out/*.jsonl"}}, write: {stdout: {}}`, `tasklet: {move: {from: "out/*", to: done/}}`
	nats := startServers(t, 1)
	for name, c := range map[string]struct {
		later         string
		shared, stale bool
	}{
		"read-shared": {later: read, shared: true}, "read-apart": {later: read}, "read-stale": {later: read, stale: true},
		"move-shared": {later: move, shared: true}, "move-apart": {later: move},
	} {
		t.Run(name, func(t *testing.T) {
			f, out := newFleet(t, nats, pgtest.DB{}, nil), t.TempDir()
			f.cmd = f.cmd.With("BATCHD_NAMESPACE="+name, "BATCHD_MAX_PARTITIONS=1")
			for i := range 2 {
				if f.cmd.Dir = t.TempDir(); !c.shared {
					out = t.TempDir()
				}
				writeFiles(t, f.cmd.Dir, map[string]string{"split.yaml": fmt.Sprintf(split, c.later), "in.jsonl": numberedLines(2)})
				must(t, os.Symlink(out, filepath.Join(f.cmd.Dir, "out")))
				for _, old := range []string{"a.jsonl", "b.jsonl"} {
					if c.stale {
						writeFiles(t, out, map[string]string{old: numberedLines(1)})
						must(t, os.Chtimes(filepath.Join(out, old), time.Time{}, time.Now().Add(-time.Hour)))
					}
				}
				f.start(i)
			}
			f.cmd.Run(t, "start", "split").Expect(0)
			run := f.awaitEnd("split")
			if !strings.Contains(f.replicas[0].Stderr(), `"step":"split[`) || !strings.Contains(f.replicas[1].Stderr(), `"step":"split[`) {
				t.Skip("one replica was so slow that the other ran both partitions")
			}
			if c.shared != (run.Status == job.Completed) || !c.shared && !strings.Contains(run.Error, "missing or older") {
				t.Errorf("the run is %s: %s", run.Status, run.Error)
			}
		})
	}
}
