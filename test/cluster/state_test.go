package cluster_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

// The writer is stdout, which keeps no checkpoint, so only the state can say where to go on.
func TestMigratedStateGoesOnWhereItWas(t *testing.T) {
	t.Parallel()
	input := numberedLines(1000)
	f := newFleet(t, startServers(t, 3), pgtest.DB{}, map[string]string{"copy.yaml": slowCopy(20, "stdout: {}"), "in.jsonl": input})
	shared := f.cmd
	f.cmd = shared.With("BATCHD_STATE=local")
	f.start(0)
	f.cmd.Run(t, "start", "copy").Expect(0)
	began := f.awaitRun("copy", "to write", hasWritten)
	f.replicas[0].Signal(syscall.SIGTERM)
	f.replicas[0].Expect(0)

	f.cmd.Run(t, "migrate").Expect(0)
	f.cmd.Run(t, "serve", ".").Expect(1, "was migrated")
	f.cmd = shared
	writeFiles(t, f.cmd.Dir, map[string]string{"copy.yaml": slowCopy(100_000, "stdout: {}")})
	f.start(1)
	if run := f.awaitEnd("copy"); run.ID != began.ID || run.Status != job.Completed || run.Step("copy").Written != 1000 {
		t.Errorf("run %s became %+v", began.ID, run)
	}
	f.replicas[1].Kill()
	if got := f.replicas[0].Stdout() + f.replicas[1].Stdout(); got != input {
		t.Errorf("the two services printed\n%s", got)
	}
}

func TestMigrationMovesTheEmbeddedStreams(t *testing.T) {
	t.Parallel()
	nats := startServers(t, 3)
	account, err := nats.js.AccountInfo(t.Context())
	must(t, err)
	for _, retention := range []string{"limits", "interest", "workqueue"} {
		t.Run(retention, func(t *testing.T) {
			cmd := proctest.New(t, "BATCHD_NAMESPACE="+retention)
			writeFiles(t, cmd.Dir, map[string]string{"first": "1\n2\n", "second": "3\n4\n", "drain.yaml": fmt.Sprintf(`
streams: {%s: {subjects: [%[1]s], retention: %[1]s}}
steps: [{name: drain, read: {stream: {subject: %[1]s, follow: false}}, write: {stdout: {}}}]`, retention)})
			cmd.Run(t, "run", "drain.yaml").Expect(0)
			cmd.Run(t, "publish", retention, "first").Expect(0)
			cmd.Run(t, "run", "drain.yaml").Expect(0, "read=2")
			cmd.Run(t, "publish", retention, "second").Expect(0)

			migration := cmd.Run(t, "migrate", "--nats", nats.url())
			if account.API.Level < 5 {
				migration.Expect(1, "needs nats-server 2.15")
			} else {
				migration.Expect(0, "copied stream "+retention)
				nats.leader(retention)
				cmd = cmd.With("NATS_URL="+nats.url(), "BATCHD_STATE=nats")
			}
			if got := cmd.Run(t, "run", "drain.yaml").Expect(0).Stdout(); got != "3\n4\n" {
				t.Errorf("the next run read %q", got)
			}
		})
	}
}

func TestFrozenServiceFiresNothingOnceItsSeatIsTaken(t *testing.T) {
	t.Parallel()
	f := newFleet(t, startServers(t, 1), pgtest.DB{}, map[string]string{"tick.yaml": ticker})
	f.cmd = f.cmd.With("BATCHD_STATE=local")
	f.start(0)
	f.cmd = f.cmd.With("BATCHD_DATA=" + t.TempDir())
	first, second := f.replicas[0], f.launch(1)
	second.Await("standing by")
	first.Await("run ended")
	first.Signal(syscall.SIGSTOP)
	frozen := time.Now()
	second.Await("run ended")
	first.Signal(syscall.SIGCONT)
	first.Expect(1, "another batchd serves this namespace")

	var runs []job.Run
	alone := proctest.Command{Binary: f.cmd.Binary, Dir: f.cmd.Dir}
	must(t, json.Unmarshal([]byte(alone.Run(t, "runs", "tick", "--json").Expect(0).Stdout()), &runs))
	_, firing, _ := strings.Cut(runs[0].By, " at ")
	if at, err := time.Parse(time.RFC3339, firing); err != nil || at.After(frozen.Add(time.Second)) {
		t.Errorf("frozen at %s, it fired by %s", frozen, runs[0].By)
	}
}

const ticker = `{triggers: [{cron: "@every 1s"}], steps: [{name: tick, tasklet: {set: {ticked: "true"}}}]}`

func TestServiceWithItsOwnStateStandsBy(t *testing.T) {
	t.Parallel()
	for _, first := range []string{"local", "nats"} {
		t.Run("beside "+first, func(t *testing.T) {
			t.Parallel()
			nats := startServers(t, 1)
			f := newFleet(t, nats, pgtest.DB{}, map[string]string{"tick.yaml": ticker})
			f.cmd = f.cmd.With("BATCHD_STATE=" + first)
			f.start(0)
			f.cmd = f.cmd.With("BATCHD_STATE=local", "BATCHD_DATA="+t.TempDir())
			serving, second := f.replicas[0], f.launch(1)
			second.Await("standing by", "--state nats")

			nats.processes[0].Kill()
			nats.start(0)
			// More ticks than it takes for a seat to expire.
			ticks := func() int { return strings.Count(serving.Stderr(), "run ended") }
			enough := ticks() + 8
			serving.Until("more runs", func() bool { return ticks() >= enough })
			if log := second.Stderr(); strings.Contains(log, ready) || strings.Contains(log, "run started") {
				t.Fatal("both services worked")
			}
			serving.Signal(syscall.SIGTERM)
			second.Await("run ended")
		})
	}
}

func TestReplicaWaitsForNATSAtStartUp(t *testing.T) {
	t.Parallel()
	nats := planServers(t, currentServer(t), 3)
	f := newFleet(t, nats, pgtest.DB{}, map[string]string{"hello.yaml": `{triggers: [startup], steps: [{name: hello, tasklet: {set: {said: "true"}}}]}`})
	impatient, patient := f.launch(0), f.launch(1)
	impatient.Await("waiting for the shared state")
	impatient.Signal(syscall.SIGTERM)
	impatient.Expect(0)
	patient.Await("waiting for the shared state")
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		response, err := http.Get("http://" + patient.HTTP + path)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("%s answers %s", path, response.Status)
		}
	}
	nats.startAll()
	patient.Await(ready, `"status":"COMPLETED"`)
}

func TestOldServerIsRefusedWithTheVersionNeeded(t *testing.T) {
	t.Parallel()
	old := proctest.Binary(testenv.Program(t, "nats-server", "/usr/sbin"))
	if version := (proctest.Command{Binary: old}).Run(t, "--version").Stdout(); !strings.Contains(version, "v2.9.") {
		t.Skipf("it needs a nats-server 2.9, and found %s", strconv.Quote(version))
	}
	nats := planServers(t, old, 1).startAll()
	f := newFleet(t, nats, pgtest.DB{URL: "postgres://127.0.0.1:1/unused"}, map[string]string{"job.yaml": example(t, "job.yaml")})
	f.launch(0).Expect(1, "needs nats-server 2.11 or later, and this is 2.9.")
	f.cmd.With("BATCHD_STATE=local", "DATABASE_URL="+f.db.URL).Run(t, "run", "job.yaml").Expect(1, "subject_transform needs nats-server 2.10")
	if _, err := nats.js.Stream(t.Context(), "EVENTS"); err == nil {
		t.Error("the stream was created without its transform")
	}
}
