package main

import (
	"bytes"
	"fmt"
)

// skipSuite compares the way into PostgreSQL with and without bad rows.
func skipSuite(l *lab) {
	b, db := l.startNATS(), l.startPostgres()
	columns := orderColumns()
	columns[3].kind += " check (quantity > 0)"
	var trials []*trial
	for _, c := range []struct{ name, stream, quantity string }{
		{"clean", "CLEAN", ""}, {"a value that does not fit", "UNFIT", `"many"`}, {"a CHECK that fails", "CHECKED", "-1"},
	} {
		isBad := func(id int) bool { return c.quantity != "" && id%1000 == 501 }
		in := b.backlog(c.stream, numbered(l.messages, func(dst []byte, id int) []byte {
			if dst = orderMessage(dst, id); isBad(id) {
				return bytes.Replace(dst, fmt.Appendf(nil, `"quantity":%d`, orderOf(id).quantity), []byte(`"quantity":`+c.quantity), 1)
			}
			return dst
		}))
		r := in.toTable(db, columns, numbered(l.messages, func(dst []byte, id int) []byte {
			if isBad(id) {
				return nil
			}
			return paidRow(dst, id)
		}))
		r.DropCancelled, r.Keys = true, []string{fmt.Sprintf("skip: {limit: %d}", l.messages/1000+1)}
		trials = append(trials, r.drain(l.batchdContender(c.name)))
	}
	l.interleave(trials...)
	l.trialTable(count(l.messages)+" orders into Postgres, of which 1 in 1,000 is bad.", "Share of clean")
	l.trialRow(trials[0], "")
	for _, t := range trials[1:] {
		l.trialRow(t, atLeast(t.over(trials[0]), 0.5))
	}
}
