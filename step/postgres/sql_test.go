package postgres_test

import (
	"testing"
	"time"

	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/postgres"
)

func TestSeveralStatementsReportAffectedAndRow(t *testing.T) {
	db := database(t, "")
	r := newRun(t).complete(step.Transactional("sql", postgres.SQL{URL: db.URL, Query: `
		create table t as select generate_series(1, 3) as id; delete from t where id = 1;
		select count(*), 1.10 as price, null as nothing, '' as blank from t; select from t where false`}))
	equal(t, string(r.saved.Result["affected"]), "4")
	equal(t, string(r.saved.Result["row"]), `{"count":2,"price":1.10,"nothing":null,"blank":""}`)
}

func TestRepeatCommitsEachRoundUntilNoRowIsAffected(t *testing.T) {
	db := database(t, "create table t as select generate_series(1, 30) as id, false as done")
	r := newRun(t).complete(step.Transactional("sql", postgres.SQL{
		URL: db.URL, Repeat: true, Pause: time.Millisecond, Args: []eval.Expr{"25"},
		Query: "update t set done = true where id in (select id from t where not done and id <= $1 limit 10)",
	}))
	equal(t, db.Text("select count(*), count(distinct xmin::text) from t where done"), "25|3")
	equal(t, string(r.saved.Result["affected"]), "25")
	equal(t, string(r.saved.Result["row"]), "null")
}

func TestQueryThatFailsOrEndsItsTransactionHasNoEffect(t *testing.T) {
	db := database(t, "create table t (id int unique deferrable initially deferred)")
	for _, c := range []struct {
		task postgres.SQL
		want string
	}{
		{postgres.SQL{Query: "begin; insert into t values (1); commit"}, "must not COMMIT"},
		{postgres.SQL{Query: "insert into t values (1); rollback"}, "must not COMMIT or ROLLBACK"},
		{postgres.SQL{Query: "insert into t values (1); select 1 / 0"}, "division by zero"},
		{postgres.SQL{Query: "insert into t values (1), (1)"}, "already exists"},
		{postgres.SQL{Query: "vacuum t"}, "exec tasklet"},
		{postgres.SQL{Query: "with i as (insert into t values (1) returning 1) table i", Repeat: true}, "must end in an INSERT"},
	} {
		c.task.URL = db.URL
		fails(t, newRun(t).start(step.Transactional("sql", c.task)), c.want)
		equal(t, db.Text("select count(*) from t"), "0")
	}
}
