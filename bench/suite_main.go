package main

import (
	"fmt"
	"slices"
)

const memoryGoalMB = 100

// orderRoutes starts the servers, and returns the main workload's routes: to PostgreSQL, a file and a stream.
func (l *lab) orderRoutes(messages int) (table, file, stream *route) {
	in := l.startNATS().backlog("ORDERS", numbered(messages, orderMessage))
	return in.toOrders(l.startPostgres()), in.toFile(), in.toStream(false)
}

// mainSuite sets batchd beside the delivery limit and the peers.
func mainSuite(l *lab) {
	table, file, stream := l.orderRoutes(l.messages)
	in, batchd := table.In, l.batchdContender("batchd")
	limit := in.broker.deliveryLimit(in)
	streamPeers := l.peerTrials(stream)
	races := []struct {
		route             *route
		peers             []*trial
		overPeer, ofLimit float64
		own               *trial
	}{
		{route: table, peers: l.peerTrials(table), overPeer: 3, ofLimit: 0.34},
		{route: file, peers: l.peerTrials(file), overPeer: 2.3, ofLimit: 0.56},
		{route: stream, peers: streamPeers, overPeer: 2.5, ofLimit: 0.17},
		{route: in.toStream(true), peers: streamPeers, overPeer: 2.5, ofLimit: 0.17},
	}
	trials := []*trial{limit}
	for i := range races {
		race := &races[i]
		race.own = race.route.drain(batchd)
		for _, t := range append([]*trial{race.own}, race.peers...) {
			if !slices.Contains(trials, t) {
				t.name += " to " + race.route.name
				trials = append(trials, t)
			}
		}
	}
	l.interleave(trials...)

	l.trialTable(fmt.Sprintf("%s orders of about %d bytes, nats-server %s.", count(l.messages), in.want.bytes/l.messages, in.broker.conn.ConnectedServerVersion()))
	var polling, elapsed float64
	for _, t := range trials {
		l.trialRow(t)
		for _, r := range t.readings {
			polling, elapsed = polling+r.polling.Seconds(), elapsed+r.elapsed.Seconds()
		}
	}
	l.table(fmt.Sprintf("The benchmark's polling took %.1f%% of a core.", 100*polling/elapsed),
		"Case", "× the fastest peer", "Share of the limit", "Highest peak, MB")
	for _, race := range races {
		overPeer := "no peer given"
		if best := fastest(race.peers); best != nil {
			overPeer = atLeast(race.own.over(best), race.overPeer)
		}
		l.row(race.own.name, overPeer, atLeast(race.own.over(limit), race.ofLimit), atMost(slices.Max(race.own.of(peakMB)), memoryGoalMB))
	}
}
