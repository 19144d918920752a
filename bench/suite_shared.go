package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/daemon/control"
)

// sharedSuite times what --state nats costs, and what further replicas gain.
func sharedSuite(l *lab) {
	l.scope(func() { sharedState(l) })
	replicas(l)
}

func sharedState(l *lab) {
	table, file, stream := l.orderRoutes(l.messages)
	var trials []*trial
	for _, r := range []*route{table, file, stream} {
		shared := l.batchdContender("to "+r.name+", `--state nats`", "--state", "nats")
		shared.before = func(r *route) { r.In.broker.deleteStream("KV_batchd-state") }
		trials = append(trials, r.drain(l.batchdContender("to "+r.name+", local state")), r.drain(shared))
	}
	l.interleave(trials...)
	l.trialTable("The main workload, with "+count(l.messages)+" orders.", "Share of local")
	for pair := range slices.Chunk(trials, 2) {
		l.trialRow(pair[0], "")
		l.trialRow(pair[1], atLeast(pair[1].over(pair[0]), 0.85))
	}
}

// replicas times a run from its start request to the reply that it has ended.
func replicas(l *lab) {
	const partitions, chunk, latency = 6, 100, 50 * time.Millisecond
	each := l.scaled(10_000)
	b := l.startCluster()
	b.newStream(jetstream.StreamConfig{Name: "ORDERS", Replicas: 3})
	b.fill("ORDERS", numbered(partitions*each, orderMessage), func(id int) string { return fmt.Sprint("orders.", (id-1)%partitions) })

	runs := 0
	with := func(name string, processes int) *trial {
		return &trial{name: name, run: func() reading {
			runs++
			own := fmt.Sprint("spread", runs) // As the job's name and the namespace, it gives new consumers and state.
			server, jobs := l.startReceiver(latency), l.folder()
			writeFile(jobs, own+".yaml", oneStep("partition: [0, 1, 2, 3, 4, 5]", fmt.Sprintf("chunk: {size: %d}", chunk),
				`read: {stream: {subject: "orders.${partition}"}}`, `write: {http: {url: "`+server.url+`/${partition}"}}`))
			for range processes {
				l.serve(jobs, "--nats", b.url, "--state", "nats", "--namespace", own, "--max-partitions", "2")
			}
			began := time.Now()
			l.complete(control.NewClient(b.conn, own), own)
			elapsed := time.Since(began)
			for p := range partitions {
				want := tallyOf(numbered(each, func(dst []byte, i int) []byte { return orderMessage(dst, (i-1)*partitions+p+1) }))
				must(want.check(tallyOf(server.items(fmt.Sprint("/", p))), true))
			}
			return reading{items: partitions * each, elapsed: elapsed}
		}}
	}
	one, three := with("one replica", 1), with("three replicas", 3)
	l.interleave(one, three)
	l.table(fmt.Sprintf("%s orders in %d partitions on a three-node cluster, %d to a request that takes %s, `--max-partitions 2`.",
		count(partitions*each), partitions, chunk, latency), "Case", "Thousands a second", "× one")
	l.row(one.name, one.of(rate).String(), "")
	l.row(three.name, three.of(rate).String(), atLeast(three.over(one), 2.5))
}
