package cli_test

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/job"
)

// address returns where the embedded server of a service listens.
func (c *call) address() string {
	return regexp.MustCompile(`"url":"nats://([^"]+)"`).FindStringSubmatch(c.output())[1]
}

func TestTheServiceIsFoundThroughItsFolderWithItsCredentials(t *testing.T) {
	s := newShell(t)
	s.write("jobs/daily.yaml", dailyJob)
	service := s.serve("--user", "ada", "--password", "correct-horse", "--namespace", "team.a")
	s.ok("start", "daily", "day=2026-03-31", "--wait")
	info, err := os.Stat(s.path("data/holder.json"))
	must(t, err)
	want(t, "the note's mode", info.Mode().Perm(), 0o600)

	far := s.elsewhere().with("BATCHD_LISTEN", service.address()).with("BATCHD_NAMESPACE", "team.a").with("NATS_USER", "ada")
	far.with("NATS_PASSWORD", "correct-horse").ok("status", "daily").says("COMPLETED")
	far.exits(cli.ExitFailed, "status", "daily", "--password", "wrong-horse").says("credentials").omits("wrong-horse")
	service.stop()
	service.omits("correct-horse")
	want(t, "the note after the end", s.has("data/holder.json"), false)
}

func TestASecondProcessOnTheFolderIsToldWhoHasIt(t *testing.T) {
	s := newShell(t)
	file := s.write("jobs/squares.yaml", squaresJob)
	s.serve()
	s.ok("jobs")
	s.exits(cli.ExitFailed, "run", file).says("in use by batchd serve (process", "batchd start", "--data")
	s.exits(cli.ExitFailed, slices.Concat([]string{"serve", s.path("jobs")}, serving)...).says("in use by batchd serve")
}

func TestANoteWithoutTheLockIsIgnored(t *testing.T) {
	s := newShell(t)
	other, dialled := deadServer(t)
	s.ok("run", s.write("squares.yaml", squaresJob))
	s.write("data/holder.json", `{"format":1,"note":{"pid":1,"command":"serve","namespace":"batchd","server":{"url":"`+other+`"}}}`)
	s.ok("status", "squares").says("COMPLETED")
	want(t, "a connection to the note's address", dialled.Load(), false)
	s.ok("status", "squares", "--listen", other).says("COMPLETED") // Nor is there a service where none answers.
}

func TestTheServiceIsFoundThroughNATS(t *testing.T) {
	s := newShell(t)
	user, err := nkeys.CreateUser()
	must(t, err)
	public, _ := user.PublicKey()
	seed, _ := user.Seed()
	nats := natstest.Start(t, func(o *server.Options) { o.Nkeys, o.JetStreamDomain = []*server.NkeyUser{{Nkey: public}}, "hub" })
	remote := s.with("NATS_URL", nats.URL()).with("NATS_NKEY", s.write("user.nk", string(seed))).
		with("BATCHD_JS_DOMAIN", "hub").with("BATCHD_INBOX_PREFIX", "_MINE")
	file := s.write("jobs/drain.yaml", drainJob)
	service := remote.serve()

	far := remote.elsewhere()
	far.feed("1\n").ok("publish", "in.items", "--job", file)
	s.feed("2\n").ok("publish", "in.items") // With no flag but the folder.
	far.ok("start", "drain", "--wait").says("read=2")
	s.ok("status", "drain").says("COMPLETED")
	far.exits(cli.ExitFailed, "jobs", "--nkey", string(seed)).says("--nkey is not a readable file").omits(string(seed))
	want(t, "a folder of the embedded server", s.has("data/nats"), false)

	service.stop()
	remote.ok("status", "drain").says("COMPLETED")
	nats.Stop()
	remote.ok("status", "drain").says("COMPLETED", "connect to NATS")
	far.exits(cli.ExitFailed, "status", "drain").says("connect to NATS")
	remote.exits(cli.ExitFailed, "start", file).omits("foreground")
}

func TestServePassesOnItsHTTPAndHistoryFlags(t *testing.T) {
	s := newShell(t).with("BATCHD_HTTP_TOKEN", "a-token-of-some-length")
	file := s.write("jobs/squares.yaml", squaresJob)
	for range 3 {
		s.ok("run", file)
	}
	service := s.serve("--http", "127.0.0.1:0", "--keep-runs", "2")
	page := regexp.MustCompile(`http://[^"]+`).FindString(service.output())
	for path, status := range map[string]int{"/healthz": http.StatusOK, "/api/jobs": http.StatusUnauthorized} {
		response, err := http.Get(page + path)
		must(t, err)
		response.Body.Close()
		want(t, "the status of "+path, response.StatusCode, status)
	}
	service.reaches("history pruned")
	want(t, "the runs that are left", len(decoded[[]job.Run](s.ok("runs", "--json"))), 2)
}

func TestTheEmbeddedServerNeedsCredentialsBeyondLoopback(t *testing.T) {
	s := newShell(t)
	s.exits(cli.ExitFailed, "serve", s.dir, "--http", "off", "--listen", "0.0.0.0:0").says("set a token")
}

func TestAServiceWithSharedStateWaitsForNATS(t *testing.T) {
	s, nats := newShell(t), natstest.Start(t)
	nats.Stop()
	s = s.with("BATCHD_NATS", nats.URL()).with("BATCHD_STATE", "nats")
	s.write("jobs/squares.yaml", squaresJob)
	service := s.background(slices.Concat([]string{"serve", s.path("jobs")}, serving)...).reaches("waiting for the shared state")
	nats.Restart()
	service.reaches(`"message":"ready"`)
	s.ok("start", "squares", "--wait")
	s.exits(cli.ExitFailed, "backup", s.path("copy")).says("nats account backup")
	service.stop()
	want(t, "the status with no service", s.status("squares").Status, job.Completed)
	want(t, "a data folder", s.has("data"), false)
}
