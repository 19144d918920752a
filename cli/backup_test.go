package cli_test

import (
	"context"
	"crypto/rand"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/internal/testenv"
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

// Each WorkQueue forgets what is acked, and the names make the copies go both with and against the flow.
const relayJob = `
triggers: [startup]
streams:
  B: {subjects: [in], retention: workqueue}
  A: {subjects: [middle]}
  C: {subjects: [out]}
steps:
  - name: relay
    parallel:
      - - {name: first, read: {stream: {subject: in, follow: true}}, chunk: {size: 3, wait: 1ms}, write: {stream: {subject: middle}}}
      - - {name: second, read: {stream: {subject: middle, follow: true}}, chunk: {size: 3, wait: 1ms}, write: {stream: {subject: out}}}
`

func TestJobsResumeExactlyOnceFromABackupOfBusyStreams(t *testing.T) {
	s := newShell(t).with("BATCHD_SYNC", "1m")
	s.write("jobs/relay.yaml", relayJob)
	service := s.serve()
	live := service.jetStream()
	ctx, cancel := context.WithCancel(t.Context())
	var publishing sync.WaitGroup
	publishing.Go(func() {
		for n := 1; ctx.Err() == nil; n++ {
			if _, err := live.Publish(t.Context(), "in", strconv.AppendInt(nil, int64(n), 10)); err != nil {
				t.Error(err)
				return
			}
			time.Sleep(time.Millisecond)
		}
	})
	testenv.Eventually(t, "output", func() bool { return streamState(t, live, "C").Msgs > 0 })
	copies := []string{s.path("one"), s.path("two"), s.path("three")}
	for _, dir := range copies {
		s.ok("backup", dir)
	}
	cancel()
	publishing.Wait()
	service.stop()

	for _, dir := range copies {
		restored := s.with("BATCHD_DATA", dir)
		service := restored.serve()
		js := service.jetStream()
		total := streamState(t, js, "B").LastSeq
		testenv.Eventually(t, "all the input", func() bool {
			if run := restored.status("relay"); run.Status == job.Failed {
				t.Fatal(run.Error)
			}
			return streamState(t, js, "B").Msgs == 0 && streamState(t, js, "C").Msgs >= total
		})
		out, err := js.Stream(t.Context(), "C")
		must(t, err)
		want(t, "the number of messages", out.CachedInfo().State.Msgs, total)
		for n := uint64(1); n <= total; n++ {
			msg, err := out.GetMsg(t.Context(), n)
			must(t, err)
			want(t, "a message", string(msg.Data), strconv.FormatUint(n, 10))
		}
		service.stop()
	}
}

func (c *call) jetStream() jetstream.JetStream {
	conn, err := nats.Connect(c.address())
	must(c.t, err)
	c.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(c.t, err)
	return js
}

func streamState(t *testing.T, js jetstream.JetStream, name string) jetstream.StreamState {
	stream, err := js.Stream(t.Context(), name)
	must(t, err)
	return stream.CachedInfo().State
}
