package postgres_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/postgres"
)

func TestWriterConforms(t *testing.T) {
	t.Parallel()
	shape := &item.Shape{Names: []string{"id"}}
	for name, c := range map[string]struct {
		sink postgres.Writer
		key  string
	}{
		"insert": {sink: postgres.Writer{Table: "t"}},
		"upsert": {sink: postgres.Writer{Table: "t", Mode: "upsert"}, key: "primary key"},
		"sql":    {sink: postgres.Writer{SQL: "insert into t (id) values ($1)", Args: []eval.Expr{"item.id"}}},
	} {
		t.Run(name, func(t *testing.T) {
			db := database(t, "")
			batchtest.TestSink(t, batchtest.SinkCase[item.Item]{
				New: func(t *testing.T, _ *batchtest.Kit) (step.Sink[item.Item], func() []int) {
					db.Exec("drop table if exists t, batchd_checkpoints; create table t (place serial, id int " + c.key + ")")
					c.sink.URL = db.URL
					return c.sink, func() (ids []int) {
						for _, line := range db.Lines("select id from t order by place") {
							id, err := strconv.Atoi(line)
							must(t, err)
							ids = append(ids, id)
						}
						return ids
					}
				},
				Item: func(n int) item.Item { return item.Row(shape, []item.Value{item.Int(int64(n))}, nil) },
			})
		})
	}
}

func TestReaderConforms(t *testing.T) {
	db := database(t, "")
	batchtest.TestSource(t, batchtest.SourceCase[item.Item]{
		New: func(_ *testing.T, _ *batchtest.Kit, count int) step.Source[item.Item] {
			db.Exec(fmt.Sprintf("drop table if exists t; create table t as select generate_series(%d, 1, -1) as id", count))
			return postgres.Reader{URL: db.URL, Table: "t", Key: []string{"id"}}
		},
		Number: func(it item.Item) int {
			id, _ := it.Value().Field("id")
			n, _, _ := id.Decimal()
			return int(n)
		},
	})
}

func TestSQLTakesEffectOnceThroughACrashAtAnyPoint(t *testing.T) {
	db := database(t, "")
	once := batchtest.Only(step.Transactional("sql", postgres.SQL{URL: db.URL, Query: "update t set n = n + 1"}))
	repeated := batchtest.Only(step.Transactional("sql", postgres.SQL{URL: db.URL, Query: "update t set n = n + 1 where n < 4", Repeat: true}))
	for _, point := range []step.EventKind{step.ChunkWritten, step.SinkCommitted, step.CheckpointSaved} {
		db.Exec("drop table if exists t, batchd_checkpoints; create table t as select 0 as n")
		kit := batchtest.New(t)
		equal(t, kit.Crash(once, point, 1), true)
		equal(t, kit.Run(once).Error, "")
		equal(t, db.Text("table t"), "1")

		equal(t, kit.Crash(repeated, point, 2), true)
		kit.LoseState()
		equal(t, string(kit.Run(repeated).Step("sql").Result["affected"]), "3")
	}
}
