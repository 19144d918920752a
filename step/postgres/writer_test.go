package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/postgres"
)

func TestOneBadRowIsSetAsideAndTheRestCommit(t *testing.T) {
	db := database(t, `create table parent (id int primary key); insert into parent values (1);
		create function refuse() returns trigger language plpgsql as $$
			begin if new.code = 'trigger' then raise 'not this one'; end if; return new; end $$;
		create table t (id int primary key, code varchar(10) not null check (code <> 'check'), words tsvector,
			parent int references parent deferrable initially deferred, price numeric(4,2));
		create trigger refuse before insert on t for each row execute function refuse()`)
	for document, reason := range map[string]string{
		`{"id":500,"code":"12345678901"}`:     `column code: "12345678901" has 11 characters`,
		`{"id":"many","code":"a"}`:            `column id: "many" is not an integer`,
		`{"id":3000000000,"code":"a"}`:        "out of range for integer",
		`{"id":500,"code":"a\u0000b"}`:        "NUL",
		`{"id":500,"code":"check"}`:           "t_code_check",
		`{"id":500,"code":"trigger"}`:         "not this one",
		`{"id":500}`:                          "not-null",
		`{"id":499,"code":"again"}`:           "already exists",
		`{"id":500,"code":"a","parent":2}`:    "t_parent_fkey",
		`{"id":500,"code":"a","price":100}`:   "column price: numeric field overflow",
		`{"id":500,"code":"a","price":"n/a"}`: "column price: invalid input syntax",
		`{"id":500,"code":"a","words":"'a"}`:  "column words: syntax error",
		`{"other":1}`:                         "none of the item's fields (other)",
		`{"id":500,"ID":1}`:                   "both go to column id",
		`[500]`:                               "only an object has fields",
	} {
		db.Exec("truncate t")
		documents := numbered(1000, `{"id":%d,"code":"ok"}`)
		documents[499] = document
		r := write(t, postgres.Writer{URL: db.URL, Table: "t"}, documents...)
		equal(t, db.Text("select count(*), sum(id) from t"), "999|500000")
		equal(t, r.saved.Counts, step.Counts{Read: 1000, Written: 999, Skipped: 1, WriteSkipped: 1, Commits: 1})
		equal(t, string(r.skipped[0].Origin.Data), document)
		says(t, r.reasons(), reason)
	}
}

func TestChunkOverTheSkipLimitWritesNothingAndCountsStayTrueAfterARestart(t *testing.T) {
	db := database(t, "create table t (id int check (id not in (3, 7, 8)))")
	items, sink, r := parse(t, numbered(10, `{"id":%d}`)...), postgres.Writer{URL: db.URL, Table: "t"}, newRun(t)
	fails(t, r.start(load(sink, step.Options{Size: 5, Skip: step.Skip{Limit: 2}}, items...)), "t_id_check", "skip limit")
	equal(t, db.Text("select array_agg(id) from t"), "{1,2,4,5}")
	r.complete(load(sink, step.Options{Size: 5, Skip: step.Skip{Limit: 3}}, items...))
	equal(t, db.Text("select array_agg(id) from t"), "{1,2,4,5,6,9,10}")
	equal(t, r.saved.Counts, step.Counts{Read: 10, Written: 7, Skipped: 3, WriteSkipped: 3, Commits: 2})
}

func TestManyBadRowsStayWithinTheServersCacheOfSubtransactions(t *testing.T) {
	db := database(t, `create table t (id int primary key check (id % 4 <> 0),
		boss int references t deferrable initially deferred)`)
	documents := numbered(400, `{"id":%d,"boss":1}`)
	documents[397] = `{"id":398,"boss":4}`
	for _, mode := range []string{"insert", "upsert"} {
		r := write(t, postgres.Writer{URL: db.URL, Table: "t", Mode: mode}, documents...)
		equal(t, db.Text("select count(*), count(distinct xmin::text) <= 64 from t"), "299|t")
		equal(t, r.saved.Counts.Skipped, 101)
	}
}

func TestRowsThatBreakACheckAreFoundAheadOfTheWrite(t *testing.T) {
	db := database(t, "")
	documents := numbered(200, `{"id":%d,"next":1}`)
	for _, mode := range []string{"insert", "upsert"} {
		db.Exec("drop table if exists t; create table t (n serial, id int primary key check (id % 10 <> 0), next int)")
		sink := postgres.Writer{URL: db.URL, Table: "t", Mode: mode}
		r := newRun(t).complete(load(sink, step.Options{Size: 20, Skip: skipAll.Skip}, parse(t, documents...)...))
		// Rows that are sent twice leave gaps in n.
		equal(t, db.Text("select count(*), max(n) filter (where id > 180) - min(n) filter (where id > 180) from t"), "180|17")
		equal(t, string(r.skipped[19].Origin.Data), documents[199])
		says(t, r.skipped[19].Err.Error(), "t_id_check")
	}
}

func TestCheckThatDependsOnOtherRowsIsLeftToTheWrite(t *testing.T) {
	db := database(t, `create table t (id int primary key, a int check (a is not null and a > 0));
		create function follows(int) returns bool language sql as 'select $1 = 1 or exists (select from t where id = $1 - 1)';
		alter table t add check (follows(id))`)
	var documents []string
	for _, id := range numbered(50, "%d") {
		documents = append(documents, `{"id":`+id+`,"a":1}`, `{"id":`+id+`}`, `{"id":`+id+`,"a":0}`)
	}
	sink := postgres.Writer{URL: db.URL, Table: "t", Mode: "upsert"}
	r := newRun(t).complete(load(sink, step.Options{Size: 15, Skip: skipAll.Skip}, parse(t, documents...)...))
	equal(t, db.Text("select sum(a) from t"), "50")
	equal(t, r.saved.Counts.Skipped, 50)
}

func TestRowTooLargeToStoreIsBlamedAndNotItsNeighbour(t *testing.T) {
	db := database(t, "create table t (id int, body text); alter table t alter body set storage plain")
	r := write(t, postgres.Writer{URL: db.URL, Table: "t"}, `{"id":1}`, `{"id":2,"body":"`+strings.Repeat("x", 9000)+`"}`, `{"id":3}`)
	equal(t, db.Text("select array_agg(id) from t"), "{1,3}")
	says(t, r.reasons(), "too big")
}

func TestDeferredConstraintMayWaitForALaterRowOfTheChunk(t *testing.T) {
	db := database(t, "create table t (id int primary key, boss int references t deferrable initially deferred)")
	sink := postgres.Writer{URL: db.URL, SQL: "insert into t values ($1, $2)", Args: []eval.Expr{"item.id", "item.boss"}}
	write(t, sink, `{"id":1,"boss":2}`, `{"id":2}`)
	equal(t, db.Text("table t"), "1|2\n2|NULL")
}

func TestAbsentFieldsTakeDefaultsInOrder(t *testing.T) {
	db := database(t, `create domain tag as text default 'plain';
		create table t (n int generated always as identity, a int, state text default 'new', tag tag,
			double int generated always as (a * 2) stored)`)
	r := write(t, postgres.Writer{URL: db.URL, Table: "t"},
		`{"a":1}`, `{"a":2,"state":"old","double":0}`, `{"state":null,"tag":"x","extra":1}`, `{"a":4,"n":40,"extra":2}`, `{"a":5}`)
	equal(t, db.Text("table t"), "1|1|new|plain|2\n2|2|old|plain|4\n3|NULL|NULL|x|NULL\n40|4|new|plain|8\n4|5|new|plain|10")
	equal(t, strings.Join(r.notes, "\n"), `field "extra" is not a column of table t, and is left out`)
}

func TestNamesMatchLooselyAndMayNeedQuotes(t *testing.T) {
	db := database(t, `create schema "My Shop"; create table "My Shop"."Order Lines" (unit_price int, "select" int, "a""b" int, "X" int, x int)`)
	for _, name := range []string{"My Shop.Order Lines", `"My Shop"."Order Lines"`} {
		write(t, postgres.Writer{URL: db.URL, Table: name}, `{"Unit Price":1,"SELECT":2,"a\"b":3,"x":5,"X":4}`)
	}
	equal(t, db.Text(`table "My Shop"."Order Lines"`), "1|2|3|4|5\n1|2|3|4|5")
}

func TestRowWithNoPartitionIsABadItem(t *testing.T) {
	db := database(t, `create table t (id int primary key, v int) partition by range (id);
		create table low partition of t for values from (0) to (10); create table high partition of t for values from (10) to (20)`)
	for _, mode := range []string{"insert", "upsert"} {
		r := write(t, postgres.Writer{URL: db.URL, Table: "t", Mode: mode}, `{"id":1,"v":1}`, `{"id":25}`, `{"id":11}`)
		equal(t, db.Text("select tableoid::regclass, id from t order by id"), "low|1\nhigh|11")
		equal(t, string(r.skipped[0].Origin.Data), `{"id":25}`)
	}
}

func TestTableWithRowSecurityIsWritten(t *testing.T) {
	db := database(t, "create table t (id int); alter table t enable row level security; create policy mine on t using (true)")
	role, url := asRole(db)
	db.Exec("grant insert on t to " + role + "; grant create on schema public to " + role)
	write(t, postgres.Writer{URL: url, Table: "t"}, `{"id":1}`, `{"id":2}`)
	equal(t, db.Text("table t"), "1\n2")
}

func TestWideChunkIsOneTransaction(t *testing.T) {
	db := database(t, "create table t (id int primary key, "+strings.Join(numbered(200, "c%d int"), ", ")+")")
	documents := numbered(400, `{"id":%d,`+strings.Join(numbered(200, `"c%d":1`), ",")+"}")
	for _, mode := range []string{"insert", "upsert"} {
		write(t, postgres.Writer{URL: db.URL, Table: "t", Mode: mode}, documents...)
		equal(t, db.Text("select sum(c200), count(distinct xmin::text) from t"), "400|1")
	}
}

func TestAlteredTableIsLookedUpAgain(t *testing.T) {
	db := database(t, "create table t (id int, code varchar(1), v bigint)")
	alterations := []string{"alter v type float8", "alter id type bigint", "alter code type text", "add note text", "drop v"}
	r := newRun(t)
	r.onEvent = func(e step.Event) {
		if e.Kind == step.SinkCommitted && len(alterations) > 0 {
			if len(alterations) == 1 {
				equal(t, db.Text("select sum(v) from t"), "10")
			}
			db.Exec("alter table t " + alterations[0])
			alterations = alterations[1:]
		}
	}
	r.complete(load(postgres.Writer{URL: db.URL, Table: "t"}, step.Options{Size: 1, Retry: quickRetry}, parse(t,
		`{"id":1,"v":1}`, `{"id":2,"v":9}`, `{"id":3}`, `{"id":4,"code":"long"}`, `{"id":5,"note":"n"}`, `{"id":6,"v":1}`)...))
	equal(t, db.Text("table t order by id"), "1|NULL|NULL\n2|NULL|NULL\n3|NULL|NULL\n4|long|NULL\n5|NULL|n\n6|NULL|NULL")
}

func TestStatementRunsForEachItemInOrder(t *testing.T) {
	db := database(t, "create table stock (sku text, count int check (count >= 0)); insert into stock values ('a''s', 10)")
	sink := postgres.Writer{URL: db.URL, SQL: "update stock set count = count - $2 where sku = $1", Args: []eval.Expr{"item.sku", "item.n"}}
	r := write(t, sink, `{"sku":"a's","n":6}`, `{"sku":"a's","n":5}`, `{"sku":"a's","n":"x"}`, `{"sku":"a's","n":3}`)
	equal(t, db.Text("select count from stock"), "1")
	equal(t, r.saved.Counts.Skipped, 2)
	says(t, r.reasons(), `args: $2: "x" is not an integer`, "(a's, -1)")
}

func TestMistakesInTheJobFailTheStepAndSkipNothing(t *testing.T) {
	db := database(t, "create table t (id int, name text, g int generated always as (1) stored); create view v as table t")
	declared := func(name string) item.Item {
		return item.Row(&item.Shape{Names: []string{"id", name}, Declared: true}, []item.Value{item.Int(1), item.Int(2)}, nil)
	}
	for _, c := range []struct {
		sink  postgres.Writer
		field string
		want  string
	}{
		{postgres.Writer{Table: "t"}, "nam", `"nam", which is not a column of table t (did you mean "name"?)`},
		{postgres.Writer{Table: "t"}, "g", "is generated"},
		{postgres.Writer{Table: "missing"}, "name", "table missing does not exist: create it"},
		{postgres.Writer{Table: "t; drop table t"}, "name", "does not exist"},
		{postgres.Writer{Table: "v"}, "name", "is a view"},
		{postgres.Writer{Table: "t", Mode: "upsert"}, "name", "no primary key: set key"},
		{postgres.Writer{Table: "t", Mode: "upsert", Key: []string{"id"}}, "name", `create unique index on t ("id")`},
		{postgres.Writer{Table: "t", Mode: "upsert", Key: []string{"idd"}}, "name", `key: table t has no column "idd"`},
		{postgres.Writer{Table: "t", Version: "id"}, "name", "version needs mode: upsert"},
		{postgres.Writer{SQL: "insert into t values ($1, $2)", Args: []eval.Expr{"1"}}, "name", "2 parameters and args has 1"},
		{postgres.Writer{SQL: "insert into t values ('x')"}, "name", "invalid input syntax"},
		{postgres.Writer{}, "name", "either table or sql"},
	} {
		c.sink.URL = db.URL
		fails(t, newRun(t).start(load(c.sink, skipAll, declared(c.field))), c.want)
	}
	equal(t, db.Text("select count(*) from t"), "0")
}

func TestPasswordsStayOutOfErrors(t *testing.T) {
	db := database(t, "")
	_, address, _ := strings.Cut(db.URL, "@")
	host, _, _ := strings.Cut(address, "/")
	for _, url := range []string{
		"postgres://nobody:hunter2@" + address,
		"postgres://postgres:hunter2@" + host + "/missing",
		"postgres://postgres:hunter2%zz@" + address,
		"postgres://postgres:hunter2@" + address + "&connect_timeout=soon",
		fmt.Sprintf("postgres://%s/hunter2@%s", host, address),
		"host=127.0.0.1 password='hunter2",
	} {
		_, _, err := postgres.Writer{URL: url, Table: "t"}.Open(t.Context(), execution("a"), step.Checkpoint{})
		fails(t, err, "url")
		if strings.Contains(err.Error(), "hunter2") || step.ClassOf(err) == step.ClassOutage {
			t.Errorf("%s: %v", url, err)
		}
	}
}
