package stored_test

import (
	"archive/zip"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
)

var add = flag.String("add", "", "store what this version writes as testdata/`NAME`.zip")

// An archive has a folder for each kind of state, with job files, their output, and a dump of their database.
var states = []string{"local", "nats"}

// Each job sets its third item aside, and fails in its third chunk unless it may pass everything.
const (
	firstTwelve, everything = 12, 20

	jobFile = `streams: {IN: {subjects: [in]}}
steps:
  - name: mark
    tasklet: {set: {mark: "7"}}
  - name: load
    read: %s
    chunk: {size: 5}
    skip: {limit: 1}
    process:
      - map: {id: item}
      - require: item.id != 3
      - require: item.id <= int(env.MOST)
    write: %s
`
)

func jobNames() []string { return []string{"range_file", "range_table", "stream_file", "stream_table"} }

// A site is a folder in which batchd runs, and its servers.
type site struct {
	*testing.T
	batchd proctest.Command
	db     pgtest.DB
	nats   *natstest.Server
}

func newSite(t *testing.T, dir, state string) site {
	s := site{T: t, db: pgtest.New(t)}
	s.batchd = proctest.New(t, "DATABASE_URL="+s.db.URL, "BATCHD_STATE="+state, "MOST=0")
	s.batchd.Dir = dir
	if state == "nats" {
		s.nats = natstest.Start(t, func(o *server.Options) { o.StoreDir = s.path("server") })
		s.batchd = s.batchd.With("NATS_URL=" + s.nats.URL())
	}
	return s
}

func unpack(t *testing.T, archive, state string) site {
	s, dir := site{T: t}, t.TempDir()
	files, err := zip.OpenReader(archive)
	s.must(err)
	defer files.Close()
	folder, err := fs.Sub(files, state)
	s.must(err)
	s.must(os.CopyFS(dir, folder))
	s = newSite(t, dir, state)
	dump, err := os.ReadFile(s.path("database.sql"))
	s.must(err)
	s.db.Exec(string(dump))
	return s
}

func TestAddAnArchive(t *testing.T) {
	if *add == "" {
		t.Skip("run with -add NAME")
	}
	s, root := site{T: t}, t.TempDir()
	for _, state := range states {
		s.must(os.Mkdir(filepath.Join(root, state), 0o700))
		newSite(t, filepath.Join(root, state), state).leaveFailedRuns()
	}
	file, err := os.OpenFile(filepath.Join("testdata", *add+".zip"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	s.must(err)
	archive := zip.NewWriter(file)
	s.must(archive.AddFS(os.DirFS(root)))
	s.must(archive.Close())
	s.must(file.Close())
}

func (s site) leaveFailedRuns() {
	for _, name := range jobNames() {
		read, write := "{stream: {subject: in}}", fmt.Sprintf("{file: {path: %s.jsonl}}", name)
		if strings.HasPrefix(name, "range") {
			read = "{range: {from: 1, to: 20}}"
		}
		if strings.HasSuffix(name, "table") {
			write = fmt.Sprintf(`{postgres: {url: "${env.DATABASE_URL}", table: %s}}`, name)
			s.db.Exec("create table " + name + " (id int)")
		}
		s.must(os.WriteFile(s.path(name+".yaml"), fmt.Appendf(nil, jobFile, read, write), 0o600))
	}
	publisher := s.batchd
	publisher.Stdin = strings.NewReader(strings.ReplaceAll("1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20", " ", "\n"))
	publisher.Run(s, "publish", "in", "--job", "stream_file.yaml").Expect(0)
	for _, name := range jobNames() {
		s.run(name, firstTwelve).Expect(1, "read=10")
	}
	if s.nats != nil {
		s.nats.Stop()
	}
	s.must(os.WriteFile(s.path("database.sql"), []byte(s.dump()), 0o600))
}

// dump leaves out pg_dump's comments, and its commands for psql.
func (s site) dump() string {
	pgDump := proctest.Command{Binary: "pg_dump", Dir: s.batchd.Dir}
	text := pgDump.Run(s, "--inserts", "--no-owner", s.db.URL).Expect(0).Stdout()
	return regexp.MustCompile(`(?m)^(--.*|\\.*)?\n`).ReplaceAllString(text, "")
}

func (s site) run(name string, most int) *proctest.Process {
	return s.batchd.With("MOST="+strconv.Itoa(most)).Run(s, "run", name+".yaml")
}

// output returns the ids that a job has written.
func (s site) output(name string) string {
	if strings.HasSuffix(name, "table") {
		return strings.Join(s.db.Lines("select id from "+name+" order by id"), " ")
	}
	data, err := os.ReadFile(s.path(name + ".jsonl"))
	s.must(err)
	return strings.Join(regexp.MustCompile(`\d+`).FindAllString(string(data), -1), " ")
}

func (s site) path(name string) string { return filepath.Join(s.batchd.Dir, name) }

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) want(what, got, want string) {
	s.Helper()
	if got != want {
		s.Errorf("%s: got %q, want %q", what, got, want)
	}
}
