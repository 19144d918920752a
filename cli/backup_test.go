package cli_test

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
)

func TestABackupOpensAsADataFolder(t *testing.T) {
	withAndWithoutService(t, func(s shell, begin func(string) string) {
		file := s.write("jobs/drain.yaml", strings.Replace(drainJob, "file: {path: ../out.jsonl}", "stdout: {}", 1))
		ref := begin("drain")
		s.feed("1\n2\n").ok("publish", "in.items", "--job", file)
		before := decoded[job.Run](s.ok("start", ref, "--wait", "--json"))
		s.feed("3\n").ok("publish", "in.items")
		s.ok("backup", s.path("backups/monday")).says("backed up to")
		s.feed("4\n").ok("publish", "in.items")

		restored := s.with("BATCHD_DATA", s.path("backups/monday"))
		want(s.t, "the newest run", restored.status("drain").ID, before.ID)
		// With no state beside them, only the consumer knows the place.
		s.ok("backup", s.path("backups/streams"))
		must(s.t, os.RemoveAll(s.path("backups/streams/state")))
		want(s.t, "what the consumer has left", s.ok("run", file, "--data", s.path("backups/streams")).stdout.String(), "3\n4\n")
		want(s.t, "what was left", restored.ok("run", file).stdout.String(), "3\n")
		restored.ok("seek", file, "--to", "first")
		want(s.t, "the whole stream", restored.ok("run", file).stdout.String(), "1\n2\n3\n")
	})
}

func TestABackupHoldsAStreamLargerThanASnapshotsWindow(t *testing.T) {
	s := newShell(t).with("BATCHD_SYNC", "1m")
	file := s.write("jobs/drain.yaml", drainJob)
	var lines strings.Builder
	for range 60 {
		lines.WriteByte('"')
		for range 8000 {
			lines.WriteString(rand.Text())
		}
		lines.WriteString("\"\n")
	}
	s.feed(lines.String()).ok("publish", "in.items", "--job", file)
	s.ok("backup", s.path("copy"))
	s.ok("run", file, "--data", s.path("copy"))
	want(t, "that the copy has every byte", s.read("out.jsonl") == lines.String(), true)
}

func TestABackupReplacesNothing(t *testing.T) {
	s := newShell(t)
	s.write("precious/file", "mine")
	must(t, os.Mkdir(s.path("empty"), 0o700))
	must(t, os.Symlink(s.path("nowhere"), s.path("dangling")))
	must(t, os.Symlink(s.path("data/nats"), s.path("inward")))
	service := s.serve()
	for _, name := range []string{"precious", "precious/file", "empty", "dangling"} {
		s.exits(cli.ExitFailed, "backup", s.path(name)).says("exists: name a new folder")
	}
	for _, name := range []string{"data", "data/state/new", "inward/new/deeper"} {
		s.exits(cli.ExitFailed, "backup", s.path(name)).says("in the data folder")
	}
	s.wantFile("precious/file", "mine")

	conn, err := nats.Connect(service.address())
	must(t, err)
	defer conn.Close()
	if err := control.NewClient(conn, "batchd").Backup(t.Context(), "relative"); err == nil || !strings.Contains(err.Error(), "absolute") {
		t.Fatalf("a relative path gives %v", err)
	}
}
