package pgtest

import (
	"strings"
	"sync"
	"testing"

	"github.com/batchd/batchd/internal/testenv"
)

// forTests trades safety from a power cut, which no test makes, for speed.
func forTests() (*Server, error) {
	return Start("fsync=off", "full_page_writes=off", "shared_buffers=32MB", "max_connections=200")
}

// shared is the test binary's server. Its janitor removes it when the binary exits.
var shared = sync.OnceValues(forTests)

// A DB is a database that fails its test on any error.
type DB struct {
	URL string
	t   testing.TB
}

// New returns an empty database on the server that all tests of the binary share. Where PostgreSQL is
// not installed the test is skipped, or fails under CI.
func New(t testing.TB) DB {
	t.Helper()
	return started(t, shared).Database(t)
}

// Own returns a server for one test alone, which may stop, kill and restart it.
func Own(t testing.TB) *Server {
	t.Helper()
	s := started(t, forTests)
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func started(t testing.TB, start func() (*Server, error)) *Server {
	t.Helper()
	testenv.Program(t, "initdb", installDirs()...)
	s, err := start()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Database returns an empty database on this server.
func (s *Server) Database(t testing.TB) DB {
	t.Helper()
	url, err := s.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	return DB{URL: url, t: t}
}

// Exec runs one or more statements.
func (db DB) Exec(sql string) {
	db.t.Helper()
	db.Text(sql)
}

// Text returns the result of a query as one line a row, with | between columns and NULL for a null.
func (db DB) Text(sql string) string {
	db.t.Helper()
	return strings.Join(db.Lines(sql), "\n")
}

// Lines returns the lines of [DB.Text].
func (db DB) Lines(sql string) []string {
	db.t.Helper()
	rows, err := Query(db.URL, sql)
	if err != nil {
		db.t.Fatalf("%s: %v", sql, err)
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = strings.Join(row, "|")
	}
	return lines
}
