package main

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// A backlog is messages that wait in a stream.
type backlog struct {
	Stream, Subject string
	// want stands for the messages on Subject.
	want tally

	broker    *broker
	retention jetstream.RetentionPolicy
	messages  records
	subjectOf func(id int) string
	filled    bool
}

// backlog returns one that is published when it is first needed.
func (b *broker) backlog(stream string, messages records) *backlog {
	subject := strings.ToLower(stream) + ".new"
	return &backlog{
		Stream: stream, Subject: strings.ToLower(stream) + ".>", want: tallyOf(messages),
		broker: b, messages: messages, subjectOf: func(int) string { return subject },
	}
}

// ready leaves the whole backlog unread by a consumer, which goes when the scope ends. subscribe makes the
// consumer, and comes before the messages because an Interest stream keeps none without one.
func (in *backlog) ready(consumer string, subscribe func()) {
	b := in.broker
	fresh := !in.filled || in.retention != jetstream.LimitsPolicy
	if fresh {
		b.newStream(jetstream.StreamConfig{Name: in.Stream, Retention: in.retention})
	}
	subscribe()
	b.cleanup(func() { _ = b.js.DeleteConsumer(b.ctx, in.Stream, consumer) }) // The next run notices one that stays.
	if fresh {
		b.fill(in.Stream, in.messages, in.subjectOf)
		in.filled = true
	}
	require(b.delivered(in.Stream, consumer) <= 0, "consumer %s has been used before", consumer)
}

// A route is a backlog and the output that it is to become. The templates see its exported fields.
type route struct {
	name string
	In   *backlog
	NATS string

	// File or Database is the output, and with neither it is the stream OUT.
	File, Database string
	Columns        []column
	// DropCancelled filters the orders, Declare has the job create OUT, and Follow keeps it running.
	DropCancelled, Declare, Follow bool
	// Keys are further keys of batchd's step, as lines of YAML.
	Keys []string
	// maxBatch lowers the peers' batch sizes.
	maxBatch int

	want     tally
	reset    func()
	complete func() bool
	output   records
}

// Batch returns a peer's batch size. One above the backlog would have the peer wait for more.
func (r *route) Batch(usual int) int { return min(usual, cmp.Or(r.maxBatch, usual), r.In.want.count) }

func (in *backlog) route(name string) *route {
	return &route{name: name, In: in, NATS: in.broker.url, want: in.want}
}

func (in *backlog) toFile() *route {
	r, dir := in.route("file"), in.broker.folder()
	r.File = filepath.Join(dir, "out.jsonl")
	r.reset = func() {
		must(os.RemoveAll(dir))
		must(os.Mkdir(dir, 0o700))
	}
	r.complete = func() bool {
		info, err := os.Stat(r.File)
		return err == nil && info.Size() >= int64(r.want.bytes+r.want.count)
	}
	r.output = fileRecords(r.File)
	return r
}

func (in *backlog) toStream(declare bool) *route {
	r, b := in.route("stream"), in.broker
	r.reset = func() { b.newStream(jetstream.StreamConfig{Name: "OUT"}) }
	if r.Declare = declare; declare {
		r.name, r.reset = "stream that the job declares", func() { b.deleteStream("OUT") }
	}
	r.complete = func() bool { return b.stored("OUT") >= r.want.count }
	r.output = b.messages("OUT")
	return r
}

// toTable expects rows that begin with their id.
func (in *backlog) toTable(db *database, columns []column, rows records) *route {
	r := in.route("Postgres")
	r.Database, r.Columns, r.want = db.url, columns, tally{}
	var last []byte
	for row := range rows {
		r.want.add(row)
		last = append(last[:0], row[:bytes.IndexByte(row, ',')]...)
	}
	var lastID int
	decode(last, &lastID)
	r.reset = func() { db.newTable("orders", columns) }
	r.complete = func() bool { return db.holds(lastID, r.want.count) }
	r.output = db.rows(columns)
	return r
}

// toOrders is the main workload's way into PostgreSQL.
func (in *backlog) toOrders(db *database) *route {
	r := in.toTable(db, orderColumns(), numbered(in.want.count, paidRow))
	r.DropCancelled = true
	return r
}

// A contender is a program that can take a route.
type contender struct {
	name, consumer string
	// peer says that it has to be stopped, and promises no order.
	peer bool
	// before, if set, makes what the program expects to find.
	before func(*route)
	// start is given a folder that is empty at first.
	start func(r *route, dir string) *process
}

// drain times a contender from the first delivery until the output is complete, and checks that output.
func (r *route) drain(c contender) *trial {
	b := r.In.broker
	finish := b.wait
	if c.peer {
		finish = b.stop
	}
	return &trial{name: c.name, run: func() reading {
		dir := b.folder()
		delivered := func() int { return b.delivered(r.In.Stream, c.consumer) }
		r.reset()
		r.In.ready(c.consumer, func() {
			if c.before != nil {
				c.before(r)
			}
			if r.In.retention == jetstream.InterestPolicy {
				p := c.start(r, dir)
				b.until("the consumer", p, func() bool { return delivered() == 0 })
				finish(p)
			}
		})

		p := c.start(r, dir)
		first, _ := b.until("the first delivery", p, func() bool { return delivered() > 0 })
		cpu := ownCPU()
		_, last := b.until("the whole output", p, r.complete)
		polling := ownCPU() - cpu

		result := finish(p)
		result.items, result.elapsed, result.polling = r.In.want.count, last.Sub(first), polling
		must(r.want.check(tallyOf(r.output), !c.peer))
		return result
	}}
}
