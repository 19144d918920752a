package postgres_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/postgres"
)

var errEnough = errors.New("enough")

// export appends items to lines as JSON, and fails a chunk that would take it past most.
func export(source postgres.Reader, opts step.Options, lines *[]string, most int) step.Step {
	return step.Copy("export", source, step.WriteFunc(func(_ context.Context, items []item.Item) error {
		if len(*lines)+len(items) > most {
			return errEnough
		}
		for _, it := range items {
			*lines = append(*lines, string(it.AppendJSON(nil)))
		}
		return nil
	}), opts)
}

const all = 1 << 30

func read(t testing.TB, source postgres.Reader) (lines []string) {
	t.Helper()
	newRun(t).complete(export(source, step.Options{}, &lines, all))
	return lines
}

func TestEveryRowIsReadOnceAcrossPagesAndRestarts(t *testing.T) {
	db := database(t, `create table t (name text, n int, primary key (name, n));
		insert into t select repeat('é''', i % 7), i from generate_series(1, 45000) i; create table empty (id int primary key)`)
	want := db.Lines("select row_to_json(t) from t order by name, n")
	for _, source := range []postgres.Reader{
		{URL: db.URL, Table: "t"},
		{URL: db.URL, Query: "select * from t where n > $1 -- all\n;", Args: []eval.Expr{"0"}, Key: []string{"Name", "n"}},
	} {
		var lines []string
		r := newRun(t)
		fails(t, r.start(export(source, step.Options{Size: 777}, &lines, 3000)), "enough")
		r.complete(export(source, step.Options{}, &lines, all))
		equal(t, slices.Equal(lines, want), true)
	}
	equal(t, len(read(t, postgres.Reader{URL: db.URL, Table: "empty"})), 0)
}

func TestKeyThatCannotPageIsAnErrorAndNotALoss(t *testing.T) {
	db := database(t, "")
	for query, want := range map[string]string{
		"select 1 as k union all select null":                                     `key ("k") is null`,
		"select generate_series(1, 30000) as k union all select 20000":            "more than one row with 20000",
		"select generate_series(1, 30000) as k union all select 19999":            "more than one row with 19999",
		"select generate_series(1, 30000)::numeric as k union all select 20000.0": "is not unique",
		"select 1 as k, 2 as k":                                                   `two columns named "k"`,
		"select 1 as j":                                                           `has no column "k"`,
		"select 1 / (3 - i) as k from generate_series(1, 5) i":                    "division by zero",
		"select * from missing":                                                   "create the table",
	} {
		fails(t, newRun(t).start(export(postgres.Reader{URL: db.URL, Query: query, Key: []string{"k"}}, skipAll, new([]string), all)), want)
	}
}

func TestRestartRefusesAnotherQueryAndKeepsTheFirstArgs(t *testing.T) {
	db := database(t, "create table t as select generate_series(1, 4) as id")
	source := postgres.Reader{URL: db.URL, Query: "select id, $1::timestamptz as began from t", Args: []eval.Expr{"now()"}, Key: []string{"id"}}
	var lines []string
	r := newRun(t)
	fails(t, r.start(export(source, step.Options{Size: 2}, &lines, 2)), "enough")

	changed := source
	changed.Query += " where id > 1"
	fails(t, r.start(export(changed, step.Options{}, &lines, all)), "changed since it began", "batchd abandon job")

	r.complete(export(source, step.Options{}, &lines, all))
	equal(t, len(lines), 4)
	equal(t, strings.Replace(lines[0], `"id":1`, `"id":4`, 1), lines[3])
}

func TestBatchIsBoundedByBytes(t *testing.T) {
	db := database(t, "create table t as select generate_series(1, 100) as id, repeat('x', 1000) as body")
	reader, err := postgres.Reader{URL: db.URL, Table: "t", Key: []string{"id"}}.Open(t.Context(), execution("a"), step.Checkpoint{})
	must(t, err)
	defer reader.Close()
	batch, err := reader.Read(t.Context(), step.Limit{Items: 5000, Bytes: 3000})
	must(t, err)
	equal(t, len(batch.Items), 3)
}

func TestReaderGoesOnAfterLosingItsConnection(t *testing.T) {
	db := database(t, "create table t (id int primary key); insert into t select generate_series(1, 30000)")
	var lines []string
	r, outages := newRun(t), 0
	r.onEvent = func(e step.Event) {
		if e.Kind == step.Retrying {
			outages++
		} else if e.Kind == step.CheckpointSaved && e.Counts.Read == 1000 {
			db.Exec("select pg_terminate_backend(pid, 60000) from pg_stat_activity where datname = current_database() and application_name = 'batchd'")
		}
	}
	r.complete(export(postgres.Reader{URL: db.URL, Table: "t"}, step.Options{Size: 1000, Retry: quickRetry}, &lines, all))
	equal(t, slices.Equal(lines, numbered(30000, `{"id":%d}`)), true)
	equal(t, outages, 1)
}

func TestRowThatCommitsLateIsReadByTheNextRun(t *testing.T) {
	db := database(t, "create table t (id int primary key)")
	late, err := pgconn.Connect(t.Context(), db.URL)
	must(t, err)
	defer late.Close(context.Background())
	must(t, late.Exec(t.Context(), "begin; insert into t values (100)").Close())
	db.Exec("insert into t values (101)")
	source := postgres.Reader{URL: db.URL, Table: "t"}
	equal(t, strings.Join(read(t, source), ""), `{"id":101}`)
	must(t, late.Exec(t.Context(), "commit").Close())
	equal(t, strings.Join(read(t, source), ""), `{"id":100}{"id":101}`)
}
