package service_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/batchd/batchd/internal/doctest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
)

func TestNATSCLIOperatesTheServiceAsTheManualSays(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "nats")
	batchd := proctest.New(t)
	copyExample(t, batchd.Dir)
	service := serve(t, batchd, "examples/orders")

	shell := proctest.Command{Binary: "/bin/sh", Dir: batchd.Dir, Env: []string{"NATS_URL=nats://" + service.Listen}}
	commands := strings.Split(strings.TrimSpace(doctest.Find(t, "docs/control.md", "With the nats CLI", "sh")), "\n")
	shows := []string{"Published", "batchd", `"status":"COMPLETED"`, `"read":25`}
	if len(commands) != len(shows) {
		t.Fatalf("the manual has %d commands, and the test knows %d", len(commands), len(shows))
	}
	for i, command := range commands {
		if out := shell.Run(t, "-c", command+" 2>&1").Expect(0).Stdout(); !strings.Contains(out, shows[i]) {
			t.Errorf("%s printed %q, want %q in it", command, out, shows[i])
		}
	}
	const published = `{"id":900,"customer_id":"c-107","total":59.97,"seq":1}`
	if out := read(batchd.Dir, "examples/orders/out/totals.jsonl"); !strings.HasPrefix(out, published) {
		t.Errorf("the output begins %.100q, want %s", out, published)
	}
}

func TestTriggersOfTheManualFire(t *testing.T) {
	t.Parallel()
	batchd := proctest.New(t)
	write(t, batchd.Dir, "jobs/nightly.yaml", doctest.Find(t, "docs/operating.md", "Triggers", "yaml"))
	service := serve(t, batchd, "jobs")
	batchd.Run(t, "publish", "files.arrived", write(t, batchd.Dir, "message", `{"day":"2026-03-01"}`)).Expect(0)
	service.Await("run ended")
	status := batchd.Run(t, "status", "nightly", "--json").Expect(0).Stdout()
	if !strings.Contains(status, `"params":{"day":"2026-03-01"},"status":"COMPLETED"`) {
		t.Errorf("got %s", status)
	}
	if jobs := batchd.Run(t, "jobs", "--json").Expect(0).Stdout(); !strings.Contains(jobs, "T02:00:00+09:00") {
		t.Errorf("got %s, want the next firing at 02:00 in Seoul", jobs)
	}
}

func TestHangupReloadsTheJobs(t *testing.T) {
	t.Parallel()
	batchd := proctest.New(t)
	job := "steps:\n  - name: note\n    tasklet:\n      set: {version: %d}\n"
	path := write(t, batchd.Dir, "jobs/note.yaml", fmt.Sprintf(job, 1))
	service := serve(t, batchd, "jobs")
	// An edit that keeps the size and the time is one that only the signal can bring in.
	before := must(os.Stat(path)).ModTime()
	write(t, batchd.Dir, "jobs/note.yaml", fmt.Sprintf(job, 2))
	check(t, os.Chtimes(path, before, before))
	service.Signal(syscall.SIGHUP)
	service.Await("job loaded")
	if out := batchd.Run(t, "start", "note", "--wait", "--json").Expect(0).Stdout(); !strings.Contains(out, `"context":{"version":2}`) {
		t.Errorf("got %s", out)
	}
}

func TestJobOfTheReadmeIsValid(t *testing.T) {
	t.Parallel()
	batchd := proctest.New(t, "DATABASE_URL=postgres://127.0.0.1:1/none")
	batchd.Run(t, "check", write(t, batchd.Dir, "orders.yaml", doctest.Find(t, "README.md", "batchd", "yaml"))).Expect(0)
}
