package cluster_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/doctest"
	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

const ready = `"message":"ready"`

// A fleet is the replicas of one namespace, with default settings. Each gives PostgreSQL its number as its
// application_name.
type fleet struct {
	t   *testing.T
	cmd proctest.Command
	db  pgtest.DB
	// replicas holds the latest process of each number, and all also those that have ended.
	replicas [3]*proctest.Process
	all      []*proctest.Process
}

func newFleet(t *testing.T, nats *servers, db pgtest.DB, files map[string]string) *fleet {
	f := &fleet{t: t, db: db, cmd: proctest.New(t, "NATS_URL="+nats.url(), "BATCHD_STATE=nats")}
	writeFiles(t, f.cmd.Dir, files)
	t.Cleanup(func() {
		for _, p := range f.all {
			if _, report, raced := strings.Cut(p.Stderr(), "DATA RACE"); raced { // Built with GOFLAGS=-race.
				t.Errorf("process %d had a data race:%s", p.PID(), report)
			}
			if log := p.Stderr(); t.Failed() {
				t.Logf("the log of process %d ends:\n%s", p.PID(), log[max(len(log)-4000, 0):])
			}
		}
	})
	return f
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

func example(t *testing.T, name string) string {
	text, err := os.ReadFile("../../examples/partitioned/" + name)
	must(t, err)
	return string(text)
}

func TestManualShowsTheExample(t *testing.T) {
	if shown := doctest.Find(t, "docs/cluster.md", "Partition a stream", "yaml"); !strings.Contains(example(t, "job.yaml"), shown) {
		t.Errorf("the example no longer has\n%s", shown)
	}
}

// launch starts a replica and does not wait for it.
func (f *fleet) launch(i int) *proctest.Process {
	separator := "?"
	if strings.Contains(f.db.URL, "?") {
		separator = "&"
	}
	f.replicas[i] = f.cmd.With("DATABASE_URL="+f.db.URL+separator+"application_name="+strconv.Itoa(i)).Start(f.t, "serve", ".")
	f.all = append(f.all, f.replicas[i])
	return f.replicas[i]
}

func (f *fleet) start(numbers ...int) {
	f.t.Helper()
	for _, i := range numbers {
		f.launch(i)
	}
	for _, i := range numbers {
		f.replicas[i].Await(ready)
	}
}

// awaitRun waits until a job's newest run is as wanted.
func (f *fleet) awaitRun(name, what string, holds func(job.Run) bool) (run job.Run) {
	f.t.Helper()
	testenv.Eventually(f.t, name+" "+what, func() bool {
		p := f.cmd.Run(f.t, "status", name, "--json")
		run = job.Run{}
		return json.Unmarshal([]byte(p.Stdout()), &run) == nil && holds(run)
	})
	return run
}

func (f *fleet) awaitEnd(name string) job.Run {
	f.t.Helper()
	return f.awaitRun(name, "to end", func(run job.Run) bool { return run.Status == job.Completed || run.Status == job.Failed })
}

// expectNoFailure reads the logs, because a replica that starts would resume a run that had failed.
func (f *fleet) expectNoFailure() {
	f.t.Helper()
	for _, p := range f.all {
		for line := range strings.Lines(p.Stderr()) {
			if strings.Contains(line, `"level":"error"`) {
				f.t.Errorf("process %d logged %s", p.PID(), line)
			}
		}
	}
}
