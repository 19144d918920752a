package faults

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/pgtest"
)

var (
	wanted = flag.Int("faults", 0, "the least number of faults to inject, spread over the pairs (default one each for a third of them)")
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
	t.Parallel()
	h := &harness{counts: map[string]int{}, lanes: make(chan *pgtest.Server, lanes)}
	for range lanes {
		h.lanes <- pgtest.Own(t)
	}
	var all sync.WaitGroup
	for _, p := range pairs() {
		all.Go(func() { t.Run(p.reader.name+"-to-"+p.writer.name, func(t *testing.T) { h.runPair(t, p.plan, p.due) }) })
	}
	all.Wait()
	total := 0
	for _, name := range slices.Sorted(maps.Keys(h.counts)) {
		t.Logf("%5d %s", h.counts[name], name)
		total += h.counts[name]
	}
	t.Logf("%5d faults in %d runs, with seed %d", total, h.trials, *seed)
}

// A pair is a reader and a writer, with the faults that they are to meet.
type pair struct {
	plan
	due []fault
}

// pairs deals out the faults. Each pair goes round the kinds that fit it, beginning with those dealt least.
func pairs() (all []pair) {
	for i, r := range readers() {
		for j, w := range writers() {
			if *wanted > 0 || (uint64(i+j)+*seed)%3 == 0 {
				all = append(all, pair{reader: r, writer: w})
			}
		}
	}
	random, dealt := rand.New(rand.NewPCG(*seed, 0)), map[string]int{}
	for _, i := range random.Perm(len(all)) {
		p := &all[i]
		p.random = rand.New(rand.NewPCG(*seed, random.Uint64()))
		kinds := slices.DeleteFunc(faults(), func(f fault) bool { return !f.fits(p.plan) })
		slices.SortStableFunc(kinds, func(a, b fault) int { return dealt[a.name] - dealt[b.name] })
		for turn := range max(1, (*wanted+len(all)-1)/len(all)) {
			kind := kinds[turn%len(kinds)]
			p.due = slices.Insert(p.due, random.IntN(turn+1), kind)
			dealt[kind.name]++
		}
	}
	return all
}

type harness struct {
	// lanes holds a server for each trial that may start.
	lanes chan *pgtest.Server

	mu     sync.Mutex
	counts map[string]int
	trials int
}

// runPair runs trials until the pair has had its faults.
func (h *harness) runPair(t *testing.T, p plan, due []fault) {
	p.postgres = <-h.lanes
	defer func() { h.lanes <- p.postgres }()
	for round, misses := 1, 0; len(due) > 0; round++ {
		batch, hits := due[:min(len(due), faultsPerTrial)], 0
		p.items = endZone + itemsPerFault*(len(batch)+misses)/either(p.writer.in == inS3, 2, 1) + 500 + p.random.IntN(500)
		p.smallDisk = slices.ContainsFunc(batch, func(f fault) bool { return f.name == fullOutputDisk })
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
