package examples_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
)

// loadSite has a job that copies a file into the table t, with any further keys for its step.
func loadSite(t *testing.T, schema, file, keys string) *site {
	t.Parallel()
	s := (&site{T: t, batchd: proctest.New(t)}).withDatabase(pgtest.New(t))
	s.db.Exec(schema)
	s.write("load.yaml", fmt.Sprintf(`steps:
  - {name: load, read: {file: {path: %q}}, write: {postgres: {url: "${env.DATABASE_URL}", table: t}}, %s}`, file, keys))
	return s
}

func TestOnlyTheRowThatConflictsWithAStoredOneIsSetAside(t *testing.T) {
	s := loadSite(t, "create table t (id int primary key, v text); insert into t values (2, 'old')", "in.csv", "skip: {limit: 5}")
	s.write("in.csv", "id,v\n1,new\n2,new\n3,new\n")
	s.start("run", "load.yaml").Expect(0, "read=3 filtered=0 written=2 commits=1 skipped=1")
	s.equal("rows", s.db.Lines("select * from t order by id"), []string{"1|new", "2|old", "3|new"})
	if listed := lines(s.ok("skipped", "load").Stdout()); len(listed) != 2 || !strings.Contains(listed[1], "in.csv line 3") {
		t.Errorf("skipped: %q", listed)
	}
}

func TestCountsAddUpAfterARetryAndARestart(t *testing.T) {
	s := loadSite(t, "create table t (id int check (id not in (2, 5, 9)))", "in.csv", "skip: {limit: 3}, chunk: {size: 4}")
	s.write("in.csv", "id\n"+numbered(10, func(n int) string { return fmt.Sprintln(n) }))
	g := s.gate("insert", "t", "new.id = 6")
	p := s.start("run", "load.yaml")
	p.Until("it reached the gate", g.reached)
	s.db.Exec("select pg_terminate_backend(pid, 60000) from pg_stat_activity where datname = current_database() and wait_event = 'advisory'")
	g.kill(p)
	s.start("run", "load.yaml").Expect(0, "read=10 filtered=0 written=7 commits=3 skipped=3")
	s.equal("rows", s.db.Text("select array_agg(id order by id) from t"), "{1,3,4,6,7,8,10}")
	s.equal("skipped, under their heading", len(lines(s.ok("skipped", "load").Stdout())), 1+3)
}

func TestOrdinaryTypesReadBackEqualInAnyZone(t *testing.T) {
	s := loadSite(t, `create type mood as enum ('calm', 'keen');
		create table t (id uuid, doc jsonb, tags text[], mood mood, amount numeric(20,4), at timestamptz, bare timestamptz, day date)`, "in.jsonl", "")
	s.write("in.jsonl", `{"id": "7d444840-9dc0-11d1-b245-5ffdce74fad2", "doc": {"a": [1.50]}, "tags": ["a,b", "c"], "mood": "keen", `+
		`"amount": 1234567890123456.7891, "at": "2024-03-31T02:30:00.123456+05:30", "bare": "2024-03-31 02:30:00", "day": "2024-03-31"}`)
	s.batchd = s.batchd.With("TZ=Europe/Berlin") // Its clocks skip 02:30 on that day.
	s.ok("run", "load.yaml")
	s.equal("row", s.db.Text("set timezone = 'UTC'; select * from t"), `7d444840-9dc0-11d1-b245-5ffdce74fad2|{"a": [1.50]}|{"a,b",c}|keen|`+
		"1234567890123456.7891|2024-03-30 21:00:00.123456+00|2024-03-31 02:30:00+00|2024-03-31")
}

func TestChunkOfPublicBirdStrikesIsOneTransaction(t *testing.T) {
	path := testenv.Shared(t, "birdstrikes.csv")
	header := strings.TrimSpace(lines((&site{T: t}).read(path))[0])
	s := loadSite(t, `create table t ("`+strings.ReplaceAll(header, ",", `" text, "`)+`" text)`, path, "")
	s.ok("run", "load.yaml")
	s.figure("rows|transactions", s.db.Text("select count(*), count(distinct xmin::text) from t"), "10000|2")
}
