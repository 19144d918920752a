package shared

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/clustertest"
	"github.com/batchd/batchd/internal/kvtest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

func TestKeepsTheContractInACluster(t *testing.T) {
	t.Parallel()
	js, buckets := clustertest.Start(t)["n1"].JetStream(), 0
	kvtest.Run(t, func(t *testing.T) kv.Store {
		buckets++
		s := open(t, js, "state"+strconv.Itoa(buckets))
		if replicas := s.stream.CachedInfo().Config.Replicas; replicas != 3 {
			t.Errorf("the bucket has %d replicas", replicas)
		}
		return s
	})
}

func TestLosingTheLeaderLosesNoWrite(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t)
	var connections []jetstream.JetStream
	for _, srv := range cluster {
		connections = append(connections, srv.JetStream())
	}
	countAcross(t, connections, func() { cluster.StopLeader(t, connections[0], "KV_state") })
}

// countAcross has a store on each connection add to one counter, before and after a fault.
func countAcross(t *testing.T, connections []jetstream.JetStream, fault func()) {
	var acked, unknown atomic.Int64
	var stop atomic.Bool
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop.Store(true)
	first := open(t, connections[0], "state")
	put(t, first, "a.count", []byte("0"))
	for _, js := range connections {
		s := open(t, js, "state")
		writers.Go(func() {
			for !stop.Load() {
				floor := acked.Load()
				entry, err := s.Get(t.Context(), "a.count")
				if err == nil {
					count, _ := strconv.ParseInt(string(entry.Value), 10, 64)
					if count < floor {
						t.Errorf("read %d after %d writes had returned", count, floor)
					}
					_, err = s.Put(t.Context(), entry.Key, strconv.AppendInt(nil, count+1, 10), entry.Revision)
					if step.ClassOf(err) == step.ClassOutage {
						unknown.Add(1)
					}
				}
				switch {
				case err == nil:
					acked.Add(1)
				case step.ClassOf(err) == step.ClassOutage:
					time.Sleep(20 * time.Millisecond)
				case !errors.Is(err, kv.ErrConflict):
					t.Errorf("neither a conflict nor an outage: %v", err)
					return
				}
			}
		})
	}
	testenv.Eventually(t, "writes before the fault", func() bool { return acked.Load() >= 50 })
	listed(t, first, "a")
	fault()
	before := acked.Load()
	testenv.Eventually(t, "writes after the fault", func() bool { return acked.Load() >= before+50 })
	stop.Store(true)
	writers.Wait()

	count, err := strconv.ParseInt(listed(t, first, "a")[len("a.count="):], 10, 64)
	must(t, err)
	if count < acked.Load() || count > acked.Load()+unknown.Load() {
		t.Errorf("the count is %d after %d writes and %d of unknown outcome", count, acked.Load(), unknown.Load())
	}
}
