package cluster_test

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/testenv"
)

const stateStream = "KV_batchd-state"

// A fault breaks something, waits until the load has got over it, and mends it.
type fault struct {
	name   string
	strike func(storm)
}

type storm struct {
	*load
	postgres *pgtest.Server
	random   *rand.Rand
}

var everyday = []fault{
	{"kill a replica", func(s storm) { s.endReplica(syscall.SIGKILL) }},
	{"end a replica", func(s storm) { s.endReplica(syscall.SIGTERM) }},
	{"freeze a replica", func(s storm) {
		i := s.signalReplica(syscall.SIGSTOP)
		s.awaitTakeover(i, partitions)
		s.replicas[i].Signal(syscall.SIGCONT)
	}},
	{"kill the leader of the events", func(s storm) { s.killLeader("EVENTS", func() {}) }},
	{"crash PostgreSQL", storm.crashPostgres},
}

var rare = []fault{
	{"kill the leader of the state", func(s storm) { s.killLeader(stateStream, func() {}) }},
	{"kill a leader, a replica and PostgreSQL at once", func(s storm) {
		var i int
		s.killLeader(stateStream, func() {
			i = s.random.IntN(len(s.replicas))
			s.replicas[i].Kill()
			s.crashPostgres()
		})
		s.start(i)
	}},
}

// signalReplica strikes a replica while it has a transaction open, as far as a signal can be aimed.
func (s storm) signalReplica(signal syscall.Signal) int {
	i := s.random.IntN(len(s.replicas))
	testenv.Eventually(s.t, "an open transaction", func() bool {
		return slices.Contains(s.db.Lines("select application_name from pg_stat_activity where wait_event = 'PgSleep'"), string(rune('0'+i)))
	})
	s.replicas[i].Signal(signal)
	return i
}

func (s storm) endReplica(signal syscall.Signal) {
	i := s.signalReplica(signal)
	s.awaitTakeover(i, partitions)
	s.replicas[i].Wait()
	s.start(i)
}

func (s storm) killLeader(stream string, meanwhile func()) {
	s.nats.leader("EVENTS")
	s.nats.leader(stateStream)
	i := s.nats.leader(stream)
	s.nats.processes[i].Kill()
	meanwhile()
	// A partition may commit a few chunks that it had in hand, which shows nothing.
	for range 8 {
		s.awaitCommits()
	}
	s.nats.start(i)
}

func (s storm) crashPostgres() {
	must(s.t, s.postgres.Kill())
	must(s.t, s.postgres.Restart())
}

func TestEveryMessageOnceAndInOrderThroughFaults(t *testing.T) {
	t.Parallel()
	faults, accounts, events := slices.Clone(everyday), 100, 10_000
	if *long {
		faults, accounts, events = slices.Concat(everyday, rare), 1000, 1_000_000
	}
	s := storm{postgres: pgtest.Own(t), random: rand.New(rand.NewPCG(*seed, 0))}
	s.load = startLoad(t, startServers(t, 3), s.postgres.Database(t), example(t, "job.yaml"), accounts, 50*time.Millisecond)

	s.awaitBalance()
	// The long form deals the faults again and again, so that they last as long as the load.
	for again := true; again; again = *long && s.rows() < events {
		s.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, f := range faults {
			began := time.Now()
			t.Logf("at %d rows: %s", s.rows(), f.name)
			f.strike(s)
			s.awaitBalance()
			t.Logf("  in balance again after %.1f s", time.Since(began).Seconds())
		}
	}
	t.Logf("seed %d: %d events", *seed, s.finish(events))
	s.expectHashedPartitions()
}
