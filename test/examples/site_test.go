// Package examples_test runs the files of examples/ and the tutorial in docs/ through the real binary.
package examples_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

const examples = "../../examples"

// A site is a copy of an example's folder, in which batchd runs, and the servers that it was given.
type site struct {
	*testing.T
	batchd proctest.Command
	db     pgtest.DB
	nats   *natstest.Server
}

func newSite(t *testing.T, example string) *site {
	s := &site{T: t, batchd: proctest.New(t)}
	s.must(os.CopyFS(s.batchd.Dir, os.DirFS(filepath.Join(examples, example))))
	for _, leftOver := range []string{"out", "batchd-data", "inbox", "done"} { // From trying the example in place.
		for _, path := range append(s.glob(leftOver), s.glob("*/"+leftOver)...) {
			s.must(os.RemoveAll(path))
		}
	}
	return s
}

// withDatabase also runs the example's schema, if it has one.
func (s *site) withDatabase(db pgtest.DB) *site {
	s.db, s.batchd = db, s.batchd.With("DATABASE_URL="+db.URL)
	if schema, err := os.ReadFile(s.path("schema.sql")); err == nil {
		db.Exec(string(schema))
	}
	return s
}

func (s *site) withNATS(server *natstest.Server) *site {
	s.nats, s.batchd = server, s.batchd.With("NATS_URL="+server.URL())
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) equal(what string, got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Fatalf("%s: got\n%v\nwant\n%v", what, got, want)
	}
}

// figure is equal for a figure that -v should show.
func (s *site) figure(what string, got, want any) {
	s.Helper()
	s.equal(what, got, want)
	s.Logf("%s: %v", what, got)
}

func (s *site) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.batchd.Dir, name)
}

func (s *site) read(name string) string {
	s.Helper()
	data, err := os.ReadFile(s.path(name))
	s.must(err)
	return string(data)
}

func (s *site) write(name, text string) {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o777))
	s.must(os.WriteFile(s.path(name), []byte(text), 0o666))
}

func (s *site) glob(pattern string) []string {
	paths, err := filepath.Glob(s.path(pattern))
	s.must(err)
	return paths
}

func (s *site) gunzip(data []byte) string {
	s.Helper()
	reader, err := gzip.NewReader(bytes.NewReader(data))
	s.must(err)
	text, err := io.ReadAll(reader)
	s.must(err)
	return string(text)
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

func (s *site) start(args ...string) *proctest.Process { return s.batchd.Start(s.T, args...) }

// ok runs a command that must succeed.
func (s *site) ok(args ...string) *proctest.Process {
	s.Helper()
	return s.start(args...).Expect(0)
}

// record runs a command that prints a run, and must end with the status.
func (s *site) record(status int, args ...string) (run job.Run) {
	s.Helper()
	printed := lines(s.start(append(args, "--json")...).Expect(status).Stdout())
	s.must(json.Unmarshal([]byte(printed[len(printed)-1]), &run))
	return run
}

// serve returns once the service answers.
func (s *site) serve() *proctest.Process {
	s.Helper()
	p := s.start("serve", ".")
	p.Await(`"message":"ready"`)
	return p
}

func (s *site) kill(p *proctest.Process) {
	s.Helper()
	if !p.Kill() {
		s.Fatalf("it ended before the kill:\n%s", p.Stderr())
	}
}

func (s *site) messages(stream string) (all []*jetstream.RawStreamMsg) {
	s.Helper()
	found, err := s.nats.JetStream().Stream(s.Context(), stream)
	s.must(err)
	state := found.CachedInfo().State
	for sequence := max(state.FirstSeq, 1); sequence <= state.LastSeq; sequence++ {
		m, err := found.GetMsg(s.Context(), sequence)
		s.must(err)
		all = append(all, m)
	}
	return all
}

// A gate holds a transaction at its COMMIT. A process that is killed there never learns that it committed.
type gate struct {
	*site
	conn *pgx.Conn
}

// gate stops the commit of an insert, update or delete of a row for which a trigger's condition holds.
func (s *site) gate(change, table, condition string) gate {
	s.db.Exec(fmt.Sprintf(`
		create or replace function gate() returns trigger language plpgsql as
			'begin perform pg_advisory_xact_lock_shared(7); return null; end';
		create constraint trigger gate after %s on %s initially deferred for each row when (%s) execute function gate()`,
		change, table, condition))
	conn, err := pgx.Connect(s.Context(), s.db.URL)
	s.must(err)
	s.Cleanup(func() { _ = conn.Close(context.Background()) })
	g := gate{s, conn}
	g.exec("select pg_advisory_lock(7)")
	return g
}

func (g gate) exec(sql string) {
	g.Helper()
	_, err := g.conn.Exec(g.Context(), sql)
	g.must(err)
}

func (g gate) reached() bool {
	var waiting bool
	g.must(g.conn.QueryRow(g.Context(), `select count(*) > 0 from pg_stat_activity
		where datname = current_database() and wait_event = 'advisory'`).Scan(&waiting))
	return waiting
}

func (g gate) open() {
	g.exec("select pg_advisory_unlock(7)")
	testenv.Eventually(g, "the commit to pass", func() bool { return !g.reached() })
}

// kill ends a process in the commit that the gate holds, and then lets that commit through.
func (g gate) kill(p *proctest.Process) {
	g.Helper()
	p.Until("it reached the gate", g.reached)
	g.site.kill(p)
	g.open()
}
