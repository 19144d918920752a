package stream

import (
	"testing"
	"time"
)

// publishAtCost returns the share of a million messages that went in batches, if a chained one takes cost.
func publishAtCost(p *publishPace, cost time.Duration) float64 {
	const total = 1_000_000
	batched := 0
	for left := total; left > 0; {
		n, atomic := p.next(min(left, 5000))
		if left -= n; atomic {
			batched += n
		} else {
			p.chained(n, time.Duration(n)*cost)
		}
	}
	return float64(batched) / total
}

func TestPublishPaceFollowsTheServer(t *testing.T) {
	p := &publishPace{window: minPublishRound, batch: maxPublishBatch}
	if share := publishAtCost(p, 4*time.Microsecond); share != 0 {
		t.Errorf("a quick server got %g in batches", share)
	}
	if share := publishAtCost(p, 150*time.Microsecond); share < 0.99 {
		t.Errorf("a syncing server got only %g in batches", share)
	}
	publishAtCost(p, 4*time.Microsecond)
	if share := publishAtCost(p, 4*time.Microsecond); share != 0 {
		t.Errorf("a server that is quick again still gets %g in batches", share)
	}
}

func TestPublishPaceWithNoBatchesFitsItsRoundsToTheTimeout(t *testing.T) {
	p := &publishPace{window: minPublishRound}
	p.broken(0)
	if publishAtCost(p, 4*time.Microsecond); p.window < 4096 {
		t.Errorf("rounds stay at %d after one broken chain", p.window)
	}
	const slowDisk = 10 * time.Millisecond
	if publishAtCost(p, slowDisk); time.Duration(p.window)*slowDisk > publishTimeout/2 {
		t.Errorf("rounds of %d would time out", p.window)
	}
}

func TestPublishPaceNeverChainsInACluster(t *testing.T) {
	for _, batch := range []int{0, maxPublishBatch} {
		p := &publishPace{window: minPublishRound, batch: batch, unchained: true}
		for round := range 300 {
			n, atomic := p.next(1 + round)
			if n < 1 || n > 1 && !atomic {
				t.Fatalf("round %d is a chain of %d", round, n)
			}
			if round == 100 {
				p.batchRefused()
			}
		}
	}
}
