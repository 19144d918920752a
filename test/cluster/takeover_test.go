package cluster_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/pgtest"
)

// withoutPartitions makes the example one step that reads the whole stream.
var withoutPartitions = strings.NewReplacer(
	"    partition: [0, 1, 2, 3, 4, 5]\n", "", "events.${partition}.*", "events.*.*", "part: partition", "part: 0")

// A takeover is timed from the signal until all the work that moved has committed elsewhere.
func TestTakeover(t *testing.T) {
	t.Parallel()
	goals, repeats := map[syscall.Signal]time.Duration{syscall.SIGKILL: 10 * time.Second, syscall.SIGTERM: time.Second}, 1
	if *long {
		repeats = 4
	}
	partitioned := example(t, "job.yaml")
	for _, c := range []struct {
		name, file string
		parts      int
	}{{"run", withoutPartitions.Replace(partitioned), 1}, {"partitions", partitioned, partitions}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			l := startLoad(t, startServers(t, 3), pgtest.New(t), c.file, 60, 0)
			for round := range 2 * repeats {
				signal := []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}[round%2]
				working := l.awaitOwners("the work to be shared", c.parts, func(o owners) bool {
					return len(o.replicas()) == min(c.parts, len(l.replicas))
				}).replicas()
				i, began := working[round%len(working)], time.Now()
				l.replicas[i].Signal(signal)
				l.awaitTakeover(i, c.parts)
				took := time.Since(began)
				if t.Logf("%s: %.2f s", signal, took.Seconds()); *long && took > goals[signal] {
					t.Errorf("the goal is %s", goals[signal])
				}
				l.replicas[i].Wait()
				l.start(i)
			}
			l.finish(0)
		})
	}
}
