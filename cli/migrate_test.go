package cli_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv/shared"
)

func TestMigrateMovesHistoryAndCheckpointsAndClosesTheFolder(t *testing.T) {
	s := newShell(t).with("NATS_URL", natstest.Start(t).URL())
	file := s.write("jobs/drain.yaml", drainJob+"    skip: {limit: 1}")
	s.feed("1\nbroken\n").ok("publish", "in.items", "--job", file)
	before := decoded[job.Run](s.ok("run", file, "--json"))
	s.ok("seek", file, "--to", "first")
	s.ok("migrate").says("bucket batchd-state")
	s.ok("migrate").says("copied 0 keys")
	s.exits(cli.ExitFailed, "migrate", "--nats", natstest.Start(t).URL()).says("another server")

	s.exits(cli.ExitFailed, "run", file).says("was migrated", "--state nats")
	s.exits(cli.ExitFailed, "status", "drain").says("was migrated")
	s = s.with("BATCHD_STATE", "nats")
	want(t, "the newest run", s.status("drain").ID, before.ID)
	want(t, "the skipped item", decoded[[]control.SkippedItem](s.ok("skipped", "drain", "--json"))[0].Data, "broken")
	s.ok("run", file).says("read=2") // Only the checkpoint knew of the seek.
}

func TestMigrateRefusesABucketThatHasRuns(t *testing.T) {
	s := newShell(t).with("NATS_URL", natstest.Start(t).URL())
	file := s.write("squares.yaml", squaresJob)
	s.ok("run", file)
	s.ok("run", file, "--state", "nats").says("batchd migrate moves them")
	s.exits(cli.ExitFailed, "migrate").says("has runs already")
	s.ok("run", file)
}

func TestMigrateRefusesAStreamThatBothSidesHave(t *testing.T) {
	s, url := newShell(t), natstest.Start(t).URL()
	file := s.write("jobs/drain.yaml", drainJob)
	s.feed("1\n").ok("publish", "in.items", "--job", file)
	s.ok("run", file)
	s.elsewhere().feed("2\n").ok("publish", "in.items", "--job", file, "--nats", url)
	s.exits(cli.ExitFailed, "migrate", "--nats", url).says("have a stream IN", "to leave the embedded server's streams behind")
	s.ok("run", file)
}

func TestAMigrationThatWasCutOffClosesBothSidesUntilRepeated(t *testing.T) {
	s, nats := newShell(t), natstest.Start(t)
	s = s.with("NATS_URL", nats.URL())
	s.write("in.jsonl", `{"n":7,"pad":"`+strings.Repeat("x", 5000)+`"}`)
	file := s.write("jobs/sorting.yaml", sortingJob)
	s.ok("run", file)

	js, err := jetstream.New(nats.Conn())
	must(t, err)
	bucket, err := shared.Open(t.Context(), js, "batchd-state")
	must(t, err)
	must(t, bucket.Close())
	limitMessages := func(size int32) {
		stream, err := js.Stream(t.Context(), "KV_batchd-state")
		must(t, err)
		config := stream.CachedInfo().Config
		config.MaxMsgSize = size
		_, err = js.UpdateStream(t.Context(), config)
		must(t, err)
	}
	limitMessages(4000) // The skipped item does not fit, and its run does.
	s.exits(cli.ExitFailed, "migrate").says("again to finish")
	s.exits(cli.ExitFailed, "run", file).says("was cut off")
	s.exits(cli.ExitFailed, "run", file, "--state", "nats").says("incomplete")

	limitMessages(-1)
	s.ok("migrate")
	s.ok("skipped", "sorting", "--state", "nats").says(`"pad":"xxx`)
}
