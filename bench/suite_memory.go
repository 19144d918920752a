package main

import "fmt"

// memorySuite compares peak memory at the usual size and at ten times that, in one round.
func memorySuite(l *lab) {
	const flat = 1.25
	var sizes [2][]*trial
	for i, n := range []int{l.messages, 10 * l.messages} {
		l.scope(func() {
			table, file, stream := l.orderRoutes(n)
			for _, r := range []*route{table, file, stream} {
				sizes[i] = append(sizes[i], r.drain(l.batchdContender("stream to "+r.name)))
			}
			sizes[i] = append(sizes[i], l.startPostgres().csvLoad(n).byBatchd("CSV to Postgres", "insert"))
			for _, t := range sizes[i] {
				l.measure(t)
			}
		})
	}
	l.table(fmt.Sprintf("%s items and ten times as many, one round.", count(l.messages)),
		"Case", "Thousands a second", "At ten times", "Peak MB", "At ten times", "Growth")
	for i, usual := range sizes[0] {
		small, large := usual.readings[0], sizes[1][i].readings[0]
		l.row(usual.name, number(rate(small)), number(rate(large)), number(peakMB(small)),
			atMost(peakMB(large), memoryGoalMB), atMost(peakMB(large)/peakMB(small), flat))
	}
}
