package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
)

// serviceSuite times batchd serve: under a steady flow, idle, and with a long history.
func serviceSuite(l *lab) {
	for _, part := range []func(*lab){following, idling, longHistory} {
		l.scope(func() { part(l) })
	}
}

// following counts from when each message was due, so that a late publisher hides no delay, to the poll
// that first sees its row.
func following(l *lab) {
	const gap = time.Second / 10_000
	n := max(1, l.scaled(10_000)) * 10
	b, db, jobs := l.startNATS(), l.startPostgres(), l.folder()
	r := b.backlog("ORDERS", numbered(n, orderMessage)).toOrders(db)
	r.reset()
	b.newStream(jetstream.StreamConfig{Name: "ORDERS"})
	r.Follow = true
	writeFile(jobs, "bench.yaml", "triggers: [startup]\n"+r.render(batchdJob))
	s := l.serve(jobs, "--nats", b.url)
	l.until("the run", s.process, func() bool {
		run, err := control.NewClient(b.conn, "batchd").Status(l.ctx, "bench", control.RunRequest{})
		return err == nil && run.Step("drain").Status == job.Running
	})

	var delays sample
	began, sent, seen := time.Now(), 0, 0
	due := func(id int) time.Time { return began.Add(time.Duration(id) * gap) }
	for seen < n-1 { // The last order is cancelled.
		require(!s.hasEnded() && time.Since(due(n)) < patience, "only %d of %d orders arrived", seen, n)
		for ; sent < n && time.Since(due(sent+1)) >= 0; sent++ {
			must(b.conn.Publish("orders.new", orderMessage(nil, sent+1)))
		}
		var newest int
		must(db.conn.QueryRow(l.ctx, "select coalesce(max(id), 0) from orders").Scan(&newest))
		for now := time.Now(); seen < newest; seen++ {
			if !isCancelled(seen + 1) {
				delays = append(delays, milliseconds(now.Sub(due(seen+1))))
			}
		}
		l.sleep(time.Millisecond)
	}
	must(r.want.check(tallyOf(r.output), true))
	l.table("A `follow` step into Postgres, with "+count(n)+" orders at 10,000 a second.", "Figure", "ms", "p99")
	l.row("publish to commit", delays.String(), atMost(delays.p99(), 100))
}

func idling(l *lab) {
	const total, scheduled, followers = 100, 40, 10
	window := max(time.Second, time.Duration(l.scaled(10_000))*time.Millisecond)
	jobs := l.folder()
	for i := range total {
		text := oneStep(oneTasklet)
		if i < followers {
			text = "triggers: [startup]\nstreams: {IDLE: {subjects: [\"idle.*\"]}}\n" +
				oneStep(fmt.Sprintf("read: {stream: {subject: idle.%d, follow: true}}", i), "write: {stdout: {}}")
		} else if i < followers+scheduled {
			text = fmt.Sprintf("triggers: [{cron: \"%d %d * * *\", zone: UTC}]\n", i, (time.Now().UTC().Hour()+12)%24) + text
		}
		writeFile(jobs, fmt.Sprintf("job%d.yaml", i), text)
	}
	l.table(fmt.Sprintf("%d jobs, of which %d are scheduled and %d follow a stream. Each start has a new data folder, and the last idles for %s.",
		total, scheduled, followers, window), "Server", "Ready, s", "Median", "Idle MB", "Idle % of a core")
	for _, server := range []string{"embedded", "external"} {
		var ready sample
		for round := 1; round <= l.rounds; round++ {
			l.scope(func() {
				flags := []string{"--data", l.folder()}
				if server == "external" {
					flags = append(flags, "--nats", l.startNATS().url)
				}
				s := l.serve(jobs, flags...)
				if ready = append(ready, time.Since(s.began).Seconds()); round < l.rounds {
					return
				}
				l.until("the jobs that follow", s.process, func() bool { return l.running(flags) == followers })
				l.sleep(window / 3)
				before := s.cpuSoFar()
				l.sleep(window)
				share := 100 * (s.cpuSoFar() - before).Seconds() / window.Seconds()
				l.row(server, ready.String(), atMost(ready.median(), 0.5), atMost(float64(s.memory("VmRSS"))/1e6, 80), atMost(share, 1))
			})
		}
	}
}

// running counts the jobs of a service that have a run going.
func (l *lab) running(flags []string) int {
	p := l.start(nil, l.batchd, append([]string{"jobs"}, flags...)...)
	l.wait(p)
	return strings.Count(string(get(os.ReadFile(p.stdout))), string(job.Running))
}
