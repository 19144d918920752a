package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/batchd/batchd/internal/pgtest"
)

// A database is a PostgreSQL with default settings. The table that is written to is always orders.
type database struct {
	*lab
	url, psql string
	conn      *pgx.Conn
}

// A column is filled from the field of a message at Path. shown is the SQL of its text, if not its name.
type column struct{ Name, Path, kind, shown string }

func idColumn() column { return column{Name: "id", Path: "id", kind: "bigint primary key"} }

func (l *lab) startPostgres() *database {
	server := get(pgtest.Start())
	l.cleanup(func() { _ = server.Close() })
	db := &database{lab: l, url: server.URL("postgres"), psql: server.Program("psql")}
	db.conn = get(pgx.Connect(l.ctx, db.url))
	l.cleanup(func() { _ = db.conn.Close(context.Background()) })
	return db
}

func (db *database) exec(sql string) { get(db.conn.Exec(db.ctx, sql)) }

// newTable also forgets batchd's checkpoints, and lets no case inherit another's unwritten pages.
func (db *database) newTable(name string, columns []column) {
	var definitions []string
	for _, c := range columns {
		definitions = append(definitions, c.Name+" "+c.kind)
	}
	db.exec(fmt.Sprintf("drop table if exists %[1]s, batchd_checkpoints; create table %[1]s (%s)", name, strings.Join(definitions, ", ")))
	db.exec("checkpoint")
}

// rows returns orders with commas between the columns, in the order of the transactions that wrote them.
func (db *database) rows(columns []column) records {
	var cells []string
	for _, c := range columns {
		cells = append(cells, cmp.Or(c.shown, c.Name)+"::text")
	}
	query := fmt.Sprintf("select array_to_string(array[%s], ',', 'NULL') from orders order by xmin::text::bigint, id", strings.Join(cells, ", "))
	return func(yield func([]byte) bool) {
		rows := get(db.conn.Query(db.ctx, query))
		defer rows.Close()
		for rows.Next() {
			if !yield(rows.RawValues()[0]) {
				return
			}
		}
		must(rows.Err())
	}
}

// holds costs one index lookup until the last row is there, and only then counts.
func (db *database) holds(lastID, rows int) (all bool) {
	const query = "select case when exists (select from orders where id = $1) then (select count(*) from orders) >= $2 else false end"
	must(db.conn.QueryRow(db.ctx, query, lastID, rows).Scan(&all))
	return all
}

// copyCommand runs one \copy of psql.
func (db *database) copyCommand(table, direction, path string) reading {
	return db.psqlCommand(fmt.Sprintf(`\copy %s %s '%s' csv header`, table, direction, path))
}

func (db *database) psqlCommand(command string) reading {
	return db.wait(db.start([]string{"PGTZ=UTC"}, db.psql, "-X", "-c", command, db.url))
}

// storeOrders loads a CSV file into the table stored, for the cases that read PostgreSQL.
func (db *database) storeOrders(path string) {
	db.newTable("stored", orderColumns())
	db.copyCommand("stored", "from", path)
	db.exec("vacuum analyze stored")
}
