package main

import (
	"bytes"
	"path/filepath"
)

// A csvLoad is a file of orders on its way into PostgreSQL.
type csvLoad struct {
	*database
	path string
	want tally
}

func (db *database) csvLoad(rows int) csvLoad {
	return csvLoad{db, db.orderFile("orders.csv", rows), tallyOf(numbered(rows, orderRow))}
}

func (c csvLoad) trial(name string, load func() reading) *trial {
	return &trial{name: name, run: func() reading {
		c.newTable("orders", orderColumns())
		return checked(load(), c.want, c.rows(orderColumns()))
	}}
}

func (c csvLoad) load(mode string) reading {
	return c.wait(c.startJob(nil, readFile(c.path), c.write(mode)))
}

func (c csvLoad) byBatchd(name, mode string) *trial {
	return c.trial(name, func() reading { return c.load(mode) })
}

// overStored is a trial whose table has an older row for every key.
func (c csvLoad) overStored(name string, load func() reading) *trial {
	return c.trial(name, func() reading {
		c.exec("insert into orders select id, customer_id, sku, 0, price, placed_at from stored order by id")
		c.exec("vacuum analyze orders")
		c.exec("checkpoint")
		return load()
	})
}

// tablesSuite compares whole processes of batchd and psql.
func tablesSuite(l *lab) {
	rows := l.scaled(1_000_000)
	db := l.startPostgres()
	c := db.csvLoad(rows)
	db.storeOrders(c.path)

	copyFrom := c.trial("`psql \\copy from`", func() reading { return db.copyCommand("orders", "from", c.path) })
	insert, upsertNew := c.byBatchd("CSV to Postgres", "insert"), c.byBatchd("upsert, new keys", "upsert")
	upsertStored := c.overStored("upsert, stored keys", func() reading { return c.load("upsert") })
	upsertInside := c.overStored("the same from a table, in one statement", func() reading {
		return db.psqlCommand(`insert into orders table stored on conflict (id) do update set (customer_id, sku, quantity, price, placed_at) =
			(excluded.customer_id, excluded.sku, excluded.quantity, excluded.price, excluded.placed_at)`)
	})
	copyTo := &trial{name: "`psql \\copy to`", run: func() reading {
		path := filepath.Join(l.folder(), "out.csv")
		return checked(db.copyCommand("stored", "to", path), c.want, withISOTimes(fileRecords(path)))
	}}
	export := &trial{name: "Postgres to CSV", run: func() reading {
		path := filepath.Join(l.folder(), "out.csv")
		return checked(l.wait(l.startJob(nil, db.read(), writeTo(path))), c.want, fileRecords(path))
	}}
	l.interleave(copyFrom, insert, upsertNew, upsertStored, upsertInside, copyTo, export)

	l.trialTable(count(rows)+" rows of six columns, timed as whole processes.", "Baseline", "Share of it")
	l.trialRow(copyFrom, "", "")
	l.trialRow(insert, copyFrom.name, atLeast(insert.over(copyFrom), 0.8))
	l.trialRow(upsertNew, insert.name, atLeast(upsertNew.over(insert), 0.5))
	l.trialRow(upsertStored, insert.name, atLeast(upsertStored.over(insert), 0.5))
	l.trialRow(upsertInside, insert.name, number(upsertInside.over(insert)))
	l.trialRow(copyTo, "", "")
	l.trialRow(export, copyTo.name, atLeast(export.over(copyTo), 0.5))
}

// withISOTimes respells the time that ends each of psql's rows.
func withISOTimes(rows records) records {
	return func(yield func([]byte) bool) {
		for row := range rows {
			row = bytes.Replace(row, []byte(" "), []byte("T"), 1)
			if !yield(append(bytes.TrimSuffix(row, []byte("+00")), 'Z')) {
				return
			}
		}
	}
}
