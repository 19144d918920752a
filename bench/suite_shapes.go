package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/job"
)

// shapesSuite times inputs that are unlike the main workload, beside the peers and beside what bounds them.
func shapesSuite(l *lab) {
	s := shapes{l.startNATS(), l.startPostgres()}
	l.table("Rates are thousands of messages a second.",
		"Shape", "Messages", "batchd", "Peak MB", "Fastest peer", "batchd × that", "Bound", "Share of it")
	for _, shape := range []func(){s.tiny, s.huge, s.wide, s.deep, s.escaped, s.sparse, s.interest, s.workQueue, s.singly, s.embedded} {
		l.scope(shape)
	}
}

type shapes struct {
	*broker
	db *database
}

// wholeBatches scales a size to a multiple of the peers' batches, or they would wait to fill the last.
func (s shapes) wholeBatches(standard, batch int) int {
	return max(1, s.scaled(standard)/batch) * batch
}

func (s shapes) race(name string, r *route, bound *trial) {
	own, peers := r.drain(s.batchdContender(name+", to "+r.name)), s.peerTrials(r)
	s.interleave(append([]*trial{own, bound}, peers...)...)
	s.report(own, fastest(peers), bound)
}

// report takes a peer of nil where none was given or fits.
func (s shapes) report(own, peer, bound *trial) {
	beside := func(t *trial) string { return t.name + ": " + number(t.of(rate).median()) }
	against := []string{"–", "–"}
	if peer != nil {
		against = []string{beside(peer), atLeast(own.over(peer), 2)}
	}
	s.row(own.name, count(own.readings[0].items), own.of(rate).String(), number(own.of(peakMB).median()),
		against[0], against[1], beside(bound), number(own.over(bound)))
}

func (s shapes) tiny() {
	in := s.backlog("ORDERS", numbered(s.wholeBatches(300_000, 5000), func(dst []byte, id int) []byte {
		return fmt.Appendf(dst, `{"id":"%011d"}`, id)
	}))
	s.race("20 bytes", in.toFile(), s.deliveryLimit(in))
}

// huge keeps its backlog under the 64 MB that the server buffers for a client, which Bento would overrun.
func (s shapes) huge() {
	text := strings.Repeat("0123456789", 50_000)
	in := s.backlog("ORDERS", numbered(min(120, s.scaled(120)), func(dst []byte, id int) []byte {
		return fmt.Appendf(dst, `{"id":%d,"text":"%s"}`, id, text)
	}))
	s.race("500 KB", in.toFile(), s.diskLimit(in))
}

func (s shapes) wide() {
	const width, batch = 200, 250 // A statement takes 65,535 parameters, so the peers' batches must be small.
	columns := []column{idColumn()}
	for i := 1; i < width; i++ {
		name := fmt.Sprint("c", i)
		columns = append(columns, column{Name: name, Path: name, kind: [...]string{"bigint", "text"}[i%2]})
	}
	n := s.wholeBatches(10_000, batch)
	in := s.backlog("ORDERS", numbered(n, func(dst []byte, id int) []byte {
		dst = fmt.Appendf(dst, `{"id":%d`, id)
		for i := 1; i < width; i++ {
			dst = fmt.Appendf(dst, [...]string{`,"c%d":%d`, `,"c%d":"v%d"`}[i%2], i, id*i%99_991)
		}
		return append(dst, '}')
	}))
	r := in.toTable(s.db, columns, numbered(n, func(dst []byte, id int) []byte {
		dst = fmt.Append(dst, id)
		for i := 1; i < width; i++ {
			dst = fmt.Appendf(dst, [...]string{",%d", ",v%d"}[i%2], id*i%99_991)
		}
		return dst
	}))
	r.maxBatch = batch
	s.race("200 columns", r, s.deliveryLimit(in))
}

// note races messages with an id and, at path, a text that ends in the id.
func (s shapes) note(name, path, before, encoded, after, decoded string) {
	n := s.wholeBatches(100_000, 5000)
	in := s.backlog("ORDERS", numbered(n, func(dst []byte, id int) []byte {
		return fmt.Appendf(dst, `{%s"%s%d"%s,"id":%[3]d}`, before, encoded, id, after)
	}))
	r := in.toTable(s.db, []column{idColumn(), {Name: "note", Path: path, kind: "text"}},
		numbered(n, func(dst []byte, id int) []byte { return fmt.Appendf(dst, "%d,%s%[1]d", id, decoded) }))
	s.race(name, r, s.deliveryLimit(in))
}

func (s shapes) deep() {
	const depth = 30
	s.note("30 levels of nesting", strings.Repeat("a.", depth)+"note",
		strings.Repeat(`"a":{"tags":[1,2],`, depth)+`"note":`, "bottom ", strings.Repeat("}", depth), "bottom ")
}

func (s shapes) escaped() {
	s.note("escapes and Korean", "note", `"note":`,
		strings.Repeat(`문 앞에 \"놓아\" 주세요\n\tC:\\\ubc30\uc1a1 \ud83d\udce6 `, 5), "", strings.Repeat("문 앞에 \"놓아\" 주세요\n\tC:\\배송 📦 ", 5))
}

func (s shapes) sparse() {
	const subjects = 1000
	in := s.backlog("ORDERS", numbered(s.wholeBatches(1_000_000, subjects), orderMessage))
	in.Subject, in.subjectOf = "orders.0", func(id int) string { return fmt.Sprint("orders.", id%subjects) }
	in.want = tallyOf(numbered(in.want.count/subjects, func(dst []byte, i int) []byte { return orderMessage(dst, i*subjects) }))
	s.race("1 subject in 1,000", in.toFile(), s.deliveryLimit(in))
}

func (s shapes) consumed(retention jetstream.RetentionPolicy) {
	in := s.backlog("ORDERS", numbered(s.wholeBatches(200_000, 5000), orderMessage))
	in.retention = retention
	s.race(retention.String()+" stream", in.toFile(), s.ackLimit(in))
}

func (s shapes) interest()  { s.consumed(jetstream.InterestPolicy) }
func (s shapes) workQueue() { s.consumed(jetstream.WorkQueuePolicy) }

// singly commits each message by itself, and gives the peers batches of one.
func (s shapes) singly() {
	n := s.scaled(2000)
	r := s.backlog("ORDERS", numbered(n, orderMessage)).toTable(s.db, orderColumns(), numbered(n, orderRow))
	r.Keys, r.maxBatch = []string{"chunk: {size: 1}"}, 1
	s.race("chunk size 1", r, &trial{name: "a loop of single inserts", run: func() reading {
		r.reset()
		began := time.Now()
		for row := range numbered(n, orderRow) {
			get(s.db.conn.PgConn().ExecParams(s.ctx, "insert into orders values ($1, $2, $3, $4, $5, $6)", bytes.Split(row, []byte(",")), nil, nil, nil).Close())
		}
		return checked(reading{elapsed: time.Since(began)}, r.want, r.output)
	}})
}

// embedded takes the step's time from the run's record, as that server has no port to poll under run.
func (s shapes) embedded() {
	n := s.scaled(200_000)
	input, want := s.orderFile("in.jsonl", n), tallyOf(numbered(n, orderObject))
	through := func(name string, flags ...string) *trial {
		return &trial{name: name, run: func() reading {
			s.deleteStream("ORDERS")
			dir := s.folder()
			out := filepath.Join(dir, "out.jsonl")
			file := writeFile(dir, "job.yaml", "streams: {ORDERS: {subjects: [orders.new]}}\n"+oneStep("read: {stream: {subject: orders.new}}", writeTo(out)))
			common := append([]string{"--data", filepath.Join(dir, "data")}, flags...)
			s.wait(s.start(nil, s.batchd, append([]string{"publish", "orders.new", input, "--job", file}, common...)...))
			p := s.start(nil, s.batchd, append([]string{"run", file, "--json"}, common...)...)
			r := checked(s.wait(p), want, fileRecords(out))
			var record job.Run
			decode(get(os.ReadFile(p.stdout)), &record)
			r.elapsed = record.Steps[0].Ended.Sub(record.Steps[0].Started)
			return r
		}}
	}
	own, external := through("the embedded server, to file"), through("batchd with nats-server", "--nats", s.url)
	s.interleave(own, external)
	s.report(own, nil, external)
}
