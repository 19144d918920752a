package postgres_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/postgres"
)

func TestLastValueSurvivesADeleteInTheSameChunk(t *testing.T) {
	db := database(t, "create table t (k text primary key, v int, w int)")
	shape := &item.Shape{Names: []string{"k", "v", "gone"}, Declared: true}
	items := parse(t, `{"k":"a","v":1,"w":1}`, `{"k":"b","v":1}`, `{"k":"a","gone":true,"v":"ignored"}`, `{"k":"b","gone":true}`)
	items = append(items, item.Row(shape, []item.Value{item.Text("a"), item.Int(3), item.Bool(false)}, nil))
	newRun(t).complete(load(postgres.Writer{URL: db.URL, Table: "t", Mode: "upsert", DeleteIf: "item.gone == true"}, step.Options{}, items...))
	equal(t, db.Text("table t"), "a|3|NULL")
}

func TestMistypedFieldInDeleteIfIsNamed(t *testing.T) {
	db := database(t, "create table t (id int primary key)")
	r := write(t, postgres.Writer{URL: db.URL, Table: "t", Mode: "upsert", DeleteIf: "item.delted == true"}, `{"id":1}`)
	says(t, strings.Join(r.notes, "\n"), "delete_if uses", "delted")
}

func TestInsertNewLeavesStoredRows(t *testing.T) {
	db := database(t, "create table t (n serial primary key, id int unique, v text); insert into t (id, v) values (2, 'old'), (5, 'old'), (9, 'old')")
	documents := append(numbered(10, `{"id":%d,"v":"new"}`), `{"id":1,"v":"late"}`)
	r := write(t, postgres.Writer{URL: db.URL, Table: "t", Mode: "insert_new", Key: []string{"ID"}}, documents...)
	equal(t, db.Text("select v, count(*) from t group by v order by v"), "new|7\nold|3")
	equal(t, r.saved.Counts.Skipped, 0)
}

func TestPartialUpdateNeedsNoValuesForConstrainedColumns(t *testing.T) {
	db := database(t, `create table t (id int generated always as identity primary key, name text not null, code varchar(2),
			state text, shipped date, check (state <> 'shipped' or shipped is not null));
		insert into t (name, shipped) values ('a', '2026-01-01')`)
	r := write(t, postgres.Writer{URL: db.URL, Table: "t", Mode: "upsert"},
		`{"id":1,"state":"shipped"}`, `{"id":2,"state":"new"}`, `{"state":"new"}`, `{"id":1,"code":"long"}`)
	equal(t, db.Text("table t"), "1|a|NULL|shipped|2026-01-01")
	says(t, r.reasons(), "not-null", "no value for column id", "too long")
}

func TestRowInsertedDuringAnUpsertKeepsTheValuesThatTheItemLacks(t *testing.T) {
	db := database(t, "create table t (id int primary key, a int, b int default 0)")
	other, err := pgconn.Connect(t.Context(), db.URL)
	must(t, err)
	defer other.Close(context.Background())
	must(t, other.Exec(t.Context(), "begin; insert into t values (1, 7, 7)").Close())
	done := make(chan error)
	s := load(postgres.Writer{URL: db.URL, Table: "t", Mode: "upsert"}, step.Options{Retry: quickRetry}, parse(t, `{"id":1,"a":1}`, `{"id":2,"b":2}`)...)
	go func() { done <- newRun(t).start(s) }()
	testenv.Eventually(t, "the upsert to wait", func() bool {
		return db.Text("select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'transactionid'") == "1"
	})
	must(t, other.Exec(t.Context(), "commit").Close())
	must(t, <-done)
	equal(t, db.Text("table t order by id"), "1|1|7\n2|NULL|2")
}

// A numeric key is spelled in two ways here, so only the server can tell which items share one.
func TestChangesAgreeWithApplyingThemOneByOne(t *testing.T) {
	db := database(t, "")
	for seed := range 12 {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		keyType := []string{"int", "numeric"}[seed%2]
		sink := postgres.Writer{URL: db.URL, Table: "t", Mode: "upsert", DeleteIf: "item.gone == 1"}
		switch seed % 3 {
		case 1:
			sink.Version = "version"
		case 2:
			sink.Mode = "insert_new"
		}
		db.Exec("drop table if exists t; create table t (id " + keyType + " primary key, version int, a int default -1, b int check (b <> 9))")

		model := map[int]map[string]int{}
		var documents []string
		for range 200 {
			id, change := random.IntN(20), map[string]int{"version": random.IntN(5)}
			for _, field := range []string{"a", "b", "gone"} {
				if random.IntN(2) == 0 {
					change[field] = random.IntN(map[string]int{"a": 10, "b": 10, "gone": 3}[field])
				}
			}
			fields, err := json.Marshal(change)
			must(t, err)
			documents = append(documents, fmt.Sprintf(`{"id":%d%s,%s`, id, []string{"", ".0"}[random.IntN(2)], fields[1:]))

			switch stored, ok := model[id]; {
			case ok && sink.Version != "" && change["version"] < stored["version"]:
			case change["gone"] == 1:
				delete(model, id)
			case change["b"] == 9:
			case !ok:
				model[id] = map[string]int{"a": -1, "b": -2}
				maps.Copy(model[id], change)
			case sink.Mode == "upsert":
				maps.Copy(stored, change)
			}
		}
		newRun(t).complete(load(sink, step.Options{Size: 1 + random.IntN(100), Skip: skipAll.Skip}, parse(t, documents...)...))
		var want []string
		for _, id := range slices.Sorted(maps.Keys(model)) {
			want = append(want, fmt.Sprintf("%d|%d|%d|%d", id, model[id]["version"], model[id]["a"], model[id]["b"]))
		}
		equal(t, db.Text("select id::int, version, a, coalesce(b, -2) from t order by 1"), strings.Join(want, "\n"))
	}
}
