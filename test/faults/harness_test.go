package faults

import (
	"flag"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/s3test"
)

var (
	wanted = flag.Int("faults", 0, "the least number of faults to inject, spread over the pairs (default one a pair)")
	seed   = flag.Uint64("seed", 1, "the seed of the choices of faults, moments and settings")
)

const (
	// lanes is how many trials run at once. They mostly wait for servers.
	lanes = 4
	// A trial has at most so many faults, and enough items for a process to be caught at each.
	faultsPerTrial = 6
	itemsPerFault  = 2000
)

// TestEveryPair runs every reader into every writer under random faults. A fault counts if the process
// had committed before it, the fault took effect, and the step committed again after it.
func TestEveryPair(t *testing.T) {
	h := &harness{counts: map[string]int{}, lanes: make(chan *pgtest.Server, lanes)}
	for range lanes {
		h.lanes <- pgtest.Own(t)
	}
	pairs := len(readers()) * len(writers())
	h.perPair = max(1, (*wanted+pairs-1)/pairs)
	var all sync.WaitGroup
	for _, w := range writers() {
		all.Go(func() { t.Run(w.name, func(t *testing.T) { h.runWriter(t, w) }) })
	}
	all.Wait()
	total := 0
	for _, name := range slices.Sorted(maps.Keys(h.counts)) {
		t.Logf("%5d %s", h.counts[name], name)
		total += h.counts[name]
	}
	t.Logf("%5d faults in %d runs, with seed %d", total, h.trials, *seed)
}

type harness struct {
	perPair int
	// lanes holds a server for each trial that may start.
	lanes chan *pgtest.Server

	mu     sync.Mutex
	counts map[string]int
	trials int
}

func (h *harness) runWriter(t *testing.T, w writer) {
	var bucket *s3test.Bucket
	if w.in == inS3 {
		bucket = s3test.NewBucket(t)
	}
	var all sync.WaitGroup
	for i, r := range readers() {
		all.Go(func() {
			t.Run(r.name, func(t *testing.T) { h.runPair(t, plan{reader: r, writer: w, bucket: bucket}, i) })
		})
	}
	all.Wait()
}

// runPair runs trials until the pair has had its faults. It goes round the kinds that fit, beginning
// at another for each reader, so that one fault a pair is enough to meet them all.
func (h *harness) runPair(t *testing.T, p plan, turn int) {
	p.postgres = <-h.lanes
	defer func() { h.lanes <- p.postgres }()
	name := fnv.New64a()
	name.Write([]byte(t.Name()))
	p.random = rand.New(rand.NewPCG(*seed, name.Sum64()))
	kinds := slices.DeleteFunc(faults(), func(f fault) bool { return !f.fits(p) })
	turn += int(*seed%100) + 3*slices.IndexFunc(writers(), func(w writer) bool { return w.name == p.writer.name })
	var due []fault
	for i := range h.perPair {
		due = append(due, kinds[(turn+i)%len(kinds)])
	}
	p.random.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })

	for round, misses := 1, 0; len(due) > 0; round++ {
		batch, hits := due[:min(len(due), faultsPerTrial)], 0
		p.items = endZone + itemsPerFault*(len(batch)+misses)/either(p.writer.in == inS3, 2, 1) + 500 + p.random.IntN(500)
		ran := false
		if !t.Run(fmt.Sprint(round), func(t *testing.T) { hits, ran = h.runTrial(p.setUp(t), batch), true }) || !ran {
			return
		}
		if due = due[hits:]; hits > 0 {
			misses = 0
		} else if misses++; misses == 10 {
			t.Fatalf("%s never hit the step in progress", due[0].name)
		}
	}
}

// runTrial injects the faults in turn until the input runs out, and returns how many counted.
func (h *harness) runTrial(tr *trial, due []fault) (hits int) {
	var story []string
	defer func() {
		if tr.t.Failed() {
			tr.t.Logf("seed %d, %d items, after: %s", *seed, tr.items, strings.Join(story, ", "))
		}
	}()
	tr.start()
	for going := tr.advances(1); going && hits < len(due); {
		time.Sleep(time.Duration(tr.random.IntN(2000)) * time.Microsecond)
		story = append(story, due[hits].name)
		hit := due[hits].inject(tr)
		if going = tr.advances(1 + tr.random.IntN(3)); going && hit {
			hits++
		}
	}
	tr.finish()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.trials++
	for _, f := range due[:hits] {
		h.counts[f.name]++
	}
	return hits
}
