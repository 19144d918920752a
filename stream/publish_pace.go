package stream

import "time"

const (
	// minPublishRound is the size of the first round, and of one that tries the chain again.
	minPublishRound = 64
	maxPublishRound = 8192
	// maxPublishBytes keeps a round far below what the server queues for a stream.
	maxPublishBytes = 8 << 20
	// maxPublishBatch is the server's default limit on an atomic batch.
	maxPublishBatch = 1000
	// minPublishBatch is the fewest messages that are worth the disk syncs of an atomic batch.
	minPublishBatch = 8
	// slowPublish is a time per message well above that of atomic batches, and well below a disk sync.
	slowPublish = 20 * time.Microsecond
)

// A publishPace picks the size and the kind of each round. The chain is the faster kind unless the server
// syncs every write, which no client can ask it, or other publishers keep breaking in. So the pace turns to
// batches when the chain does badly, and tries the chain again at growing intervals.
type publishPace struct {
	window int // The most messages in a chain.
	batch  int // The most messages in a batch, or 0 if the stream takes none.

	// unchained is for a stream in a cluster, which gets batches or else one message at a time. There, server
	// 2.15.3 takes a broken chain for a write error of its replicas, and the stream stops for good.
	unchained bool

	batchesLeft, batchesNext int
	singlesLeft              int
}

// next returns how many of the waiting messages to send, and whether as an atomic batch.
func (p *publishPace) next(waiting int) (n int, atomic bool) {
	switch n = min(waiting, p.batch); {
	case p.unchained && p.singlesLeft == 0 && n > 1:
		return n, true
	case p.unchained:
		p.singlesLeft = max(p.singlesLeft-1, 0)
		return 1, false
	case p.batchesLeft > 0 && n >= minPublishBatch:
		p.batchesLeft--
		return n, true
	}
	return min(waiting, p.window), false
}

// chained records that the server took elapsed to store a whole chain of n messages.
func (p *publishPace) chained(n int, elapsed time.Duration) {
	switch {
	case n < minPublishRound/2: // Too few to judge by.
	case p.batch >= minPublishBatch && elapsed > time.Duration(n)*slowPublish:
		p.window = minPublishRound
		p.turnToBatches()
	case elapsed > publishTimeout/5:
		p.window = max(p.window/2, 1)
	case elapsed < publishTimeout/50:
		p.batchesNext = 0
	}
	if n == p.window && p.batchesLeft == 0 && elapsed < publishTimeout/50 {
		p.window = min(p.window*4, maxPublishRound)
	}
}

// broken records that another publisher's message ended a chain after stored messages.
func (p *publishPace) broken(stored int) {
	p.window = max(min(2*stored, p.window/2), 4)
	p.turnToBatches()
}

// batchRefused turns to the other kind of round, which stores what fits and says which message is at fault.
func (p *publishPace) batchRefused() { p.batchesLeft, p.singlesLeft = 0, minPublishRound }

func (p *publishPace) turnToBatches() {
	if p.batch < minPublishBatch {
		return
	}
	p.batchesNext = min(max(4*p.batchesNext, 1), 1024)
	p.batchesLeft = p.batchesNext
}
