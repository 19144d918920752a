package postgres_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/postgres"
)

const (
	benchRows   = 200_000
	ordersTable = `create table t (id bigint primary key, customer_id bigint, sku text default 'none', quantity int check (quantity > 0),
		price numeric, placed_at timestamptz)`
)

// orders returns rows, of which change may alter any.
func orders(count int, change func(i int, values []item.Value)) []item.Item {
	shape := &item.Shape{Names: []string{"id", "customer_id", "sku", "quantity", "price", "placed_at"}}
	items := make([]item.Item, count)
	for i := range items {
		n := int64(i)
		values := []item.Value{
			item.Int(n), item.Int(n * 7919 % 500_000), item.Text(fmt.Sprint("SKU-", n*104729%1_000_000)), item.Int(1 + n%5),
			item.Decimal(100+n*31%9000, 2), item.Text(time.Unix(1_790_000_000+n, 0).UTC().Format(time.RFC3339)),
		}
		if change != nil {
			change(i, values)
		}
		items[i] = item.Row(shape, values, nil)
	}
	return items
}

func oneInAThousand(field int, value item.Value) func(int, []item.Value) {
	return func(i int, values []item.Value) {
		if i%1000 == 617 {
			values[field] = value
		}
	}
}

// BenchmarkPostgres uses a server with default settings, and times psql beside batchd.
func BenchmarkPostgres(b *testing.B) {
	server, err := pgtest.Start()
	if errors.Is(err, pgtest.ErrNotInstalled) {
		b.Skip(err)
	}
	must(b, err)
	defer server.Close()
	db := server.Database(b)
	measure := func(name string, rows int, schema string, work func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				db.Exec("drop table if exists t; " + schema)
				b.StartTimer()
				work(b)
			}
			b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
	writing := func(name, schema string, sink postgres.Writer, size int, items []item.Item) {
		if sink.URL = db.URL; sink.SQL == "" {
			sink.Table = "t"
		}
		measure(name, len(items), schema, func(b *testing.B) {
			newRun(b).complete(load(sink, step.Options{Size: size, Skip: skipAll.Skip}, items...))
		})
	}
	psql := func(command string, input []byte) func(*testing.B) {
		return func(b *testing.B) {
			cmd := exec.Command(server.Program("psql"), "-X", "-c", command, db.URL)
			cmd.Stdin = bytes.NewReader(input)
			must(b, cmd.Run())
		}
	}
	const filled = ordersTable + `; insert into t select i, i, 'SKU-' || i, 1, 59.81, now() from generate_series(0, 199999) i`
	insert, upsert := postgres.Writer{}, postgres.Writer{Mode: "upsert"}

	clean := orders(benchRows, nil)
	var csv []byte
	for _, it := range clean {
		_, values, _ := it.Row()
		csv = fmt.Appendf(csv, "%s,%s,%s,%s,%s,%s\n", values[0], values[1], values[2], values[3], values[4], values[5])
	}
	measure("psql_in", benchRows, ordersTable, psql(`\copy t from pstdin csv`, csv))
	writing("insert", ordersTable, insert, 0, clean)
	writing("insert_text_format", ordersTable+"; alter table t alter customer_id type oid", insert, 0, clean)
	writing("upsert_new", ordersTable, upsert, 0, clean)
	writing("upsert_stored", filled, upsert, 0, clean)
	writing("sql", ordersTable, postgres.Writer{SQL: "insert into t (id, sku) values ($1, $2)", Args: []eval.Expr{"item.id", "item.sku"}}, 0, clean[:benchRows/4])
	writing("chunk_of_1", ordersTable, insert, 1, clean[:500])
	writing("bad_value", ordersTable, insert, 0, orders(benchRows, oneInAThousand(3, item.Text("many"))))
	writing("bad_check", ordersTable, insert, 0, orders(benchRows, oneInAThousand(3, item.Int(0))))
	writing("upsert_bad_check", filled, upsert, 0, orders(benchRows/4, oneInAThousand(3, item.Int(0))))
	writing("upsert_100_keys", ordersTable, upsert, 0, orders(benchRows/4, func(i int, values []item.Value) { values[0] = item.Int(int64(i % 100)) }))

	mixed := numbered(benchRows/2, `{"id":%d,"quantity":1,"price":59.81,"sku":"a"}`)
	for i := 0; i < len(mixed); i += 2 {
		mixed[i] = strings.Replace(mixed[i], `,"sku":"a"`, "", 1)
	}
	writing("insert_mixed", ordersTable, insert, 0, parse(b, mixed...))
	writing("upsert_mixed", filled, upsert, 0, parse(b, mixed...))
	wide := item.Row(&item.Shape{Names: numbered(200, "c%d")}, slices.Repeat([]item.Value{item.Int(12345)}, 200), nil)
	writing("200_columns", "create table t ("+strings.Join(numbered(200, "c%d int"), ", ")+")", insert, 0, slices.Repeat([]item.Item{wide}, benchRows/10))

	measure("psql_out", benchRows, filled, psql(`\copy t to pstdout csv`, nil))
	measure("read", benchRows, filled, func(b *testing.B) {
		discard := step.WriteFunc(func(context.Context, []item.Item) error { return nil })
		newRun(b).complete(step.Copy("read", postgres.Reader{URL: db.URL, Table: "t"}, discard, step.Options{}))
	})
}
