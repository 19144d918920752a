package stream

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/step"
)

const (
	// One pull asks for about pullBytes, in at most pullMessages, and pullsAhead of them are kept open
	// while there is a backlog. That bounds the memory behind a sink that has stopped.
	pullMessages = 4096
	pullBytes    = 1 << 20
	pullsAhead   = 3
	// pullExpiry is how long the pull of a frozen process can go on taking messages from its successor.
	pullExpiry = 10 * time.Second
	// stall is how long a backlog may send nothing before it no longer counts as ready.
	stall = time.Second
)

// A puller is the feed of a pull consumer that has just been created or moved. It has no goroutine:
// it asks for more only as next takes what has come.
//
// It never repairs anything. A delivery that is lost, repeated or taken by another process is an outage,
// after which the engine opens the reader again at the checkpoint.
type puller struct {
	in       *input
	conn     *nats.Conn
	consumer jetstream.ConsumerConfig
	subject  string
	inbox    *nats.Subscription
	arrivals chan *nats.Msg
	broken   chan nats.Status
	timer    *time.Timer

	// seen is the sequence up to which all is delivered; number and pending are the last delivery's.
	seen, tail, number, pending uint64
	prefix                      string
	// probed says that the stream is known to have more before the tail.
	probed bool

	// owed counts the messages that open pulls can still bring. batch and maxBytes size the next pull,
	// by the messages and bytes since the last.
	owed, batch, maxBytes     int
	sampleCount, sampleVolume int
	heartbeat, expiry         time.Duration

	// watching makes a jump in sequence a reason to ask what the stream has removed. taken counts the
	// arrivals, of which those up to cleared need no such question.
	watching, fromOldest bool
	taken, cleared       int
}

func (in *input) pullFrom(consumer *jetstream.ConsumerInfo, after, tail uint64) (_ *puller, err error) {
	state := in.info.State
	p := &puller{
		in: in, conn: in.js.Conn(), consumer: consumer.Config, seen: after, tail: tail,
		subject:  in.NATS.apiPrefix() + "CONSUMER.MSG.NEXT." + in.name + "." + consumer.Name,
		arrivals: make(chan *nats.Msg, (pullsAhead+1)*pullMessages), // The spare part is for statuses.
		timer:    time.NewTimer(stall),
		maxBytes: within(2*pullBytes, consumer.Config.MaxRequestMaxBytes),
		expiry:   within(pullExpiry, consumer.Config.MaxRequestExpires*9/10),

		sampleCount: 1, sampleVolume: int(state.Bytes / max(state.Msgs, 1)),
	}
	// Heartbeats move a filtered reader past other subjects, which must happen before those age out.
	p.heartbeat = p.expiry * 2 / 5
	if !in.takesAll(in.filters) && in.canMiss() {
		p.heartbeat = min(p.heartbeat, max(within(time.Second, in.info.Config.MaxAge/5), 50*time.Millisecond))
	}
	if p.inbox, err = p.conn.ChanSubscribe(p.conn.NewInbox(), p.arrivals); err != nil {
		return nil, err
	}
	p.broken = p.conn.StatusChanged(nats.RECONNECTING, nats.CLOSED)
	return p, nil
}

// within returns want, or limit if that is set and lower.
func within[T int | time.Duration](want, limit T) T {
	if limit > 0 {
		return min(want, limit)
	}
	return want
}

func (p *puller) close() {
	p.timer.Stop()
	p.conn.RemoveStatusListener(p.broken)
	_ = p.inbox.Unsubscribe() // It fails only with the connection, which ends the subscription too.
}

func (p *puller) next(ctx context.Context, due time.Time) (delivery, error) {
	if p.owed == 0 || p.owed <= (pullsAhead-1)*p.batch && p.pending > uint64(p.owed) && p.tail-p.seen > uint64(p.owed) {
		if err := p.pull(); err != nil {
			return delivery{}, err
		}
	}
	select {
	case msg := <-p.arrivals:
		return p.receive(ctx, msg)
	default:
		return p.wait(ctx, due)
	}
}

func (p *puller) pull() error {
	if len(p.broken) > 0 {
		return p.interrupted("the connection was lost")
	}
	if p.sampleCount > 0 {
		p.batch = within(min(pullBytes/(p.sampleVolume/p.sampleCount+1)+1, pullMessages), p.consumer.MaxRequestBatch)
		p.sampleCount, p.sampleVolume = 0, 0
	}
	batch := int(min(uint64(p.batch), p.tail-p.seen-uint64(p.owed)))
	p.owed += batch
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"idle_heartbeat":%d}`,
		batch, p.maxBytes, p.expiry, p.heartbeat)
	return p.conn.PublishRequest(p.subject, p.inbox.Subject, request)
}

// wait is next when nothing has arrived.
func (p *puller) wait(ctx context.Context, due time.Time) (delivery, error) {
	// Only the stream can say that a drain is over: silence may be a stall, and pending is an estimate.
	if p.tail != noTail && p.pending == 0 && !p.probed {
		more, err := p.in.holdsBetween(ctx, p.seen, p.tail)
		if err != nil {
			return delivery{}, err
		}
		if p.probed = more; !more {
			p.cleared = -1
			return p.pass(ctx, p.tail)
		}
	}
	silence := max(3*p.heartbeat, pullExpiry)
	patience := silence
	if !due.IsZero() {
		patience = time.Until(due)
		if p.pending > 0 {
			patience = max(patience, stall)
		}
	}
	p.timer.Reset(min(patience, silence))
	select {
	case msg := <-p.arrivals:
		return p.receive(ctx, msg)
	case <-p.broken:
		return delivery{}, p.interrupted("the connection was lost")
	case <-ctx.Done():
		return delivery{}, ctx.Err()
	case <-p.timer.C:
	}
	if patience >= silence {
		return delivery{}, p.interrupted("the server has sent nothing for %s (check it, and the NATS user's permissions)", silence)
	}
	return delivery{sequence: p.seen, pending: p.pending, overdue: true}, nil
}

func (p *puller) receive(ctx context.Context, msg *nats.Msg) (delivery, error) {
	p.taken++
	if msg.Reply == "" {
		return p.status(ctx, msg.Header)
	}
	if p.prefix == "" || !strings.HasPrefix(msg.Reply, p.prefix) {
		p.prefix = ackPrefix(msg.Reply)
	}
	n, ok := ackNumbers(msg.Reply[len(p.prefix):])
	d := delivery{msg: msg, sequence: n[1], number: n[2], stored: int64(n[3]), pending: n[4]}
	if !ok || d.number != p.number+1 || d.sequence <= p.seen {
		return delivery{}, p.outOfStep()
	}
	p.number, p.pending, p.probed = d.number, d.pending, false
	p.owed, p.sampleCount, p.sampleVolume = max(p.owed-1, 0), p.sampleCount+1, p.sampleVolume+msg.Size()
	if d.sequence > p.tail {
		return p.pass(ctx, p.tail)
	}
	if d.sequence > p.seen+1 || p.fromOldest {
		if _, err := p.pass(ctx, d.sequence-1); err != nil {
			return delivery{}, err
		}
	}
	p.seen = d.sequence
	return d, nil
}

// status deals with a message from the server itself.
func (p *puller) status(ctx context.Context, header nats.Header) (delivery, error) {
	number := func(name string) uint64 {
		n, _ := strconv.ParseUint(header.Get(name), 10, 64) // One that is absent counts as 0.
		return n
	}
	code, text := header.Get("Status"), header.Get("Description")
	switch {
	case code == "100":
		// A last delivery that was lost has no successor to show it.
		if number("Nats-Last-Consumer") != p.number {
			return delivery{}, p.outOfStep()
		}
		p.pending, p.probed = 0, false
		return p.pass(ctx, min(max(number("Nats-Last-Stream"), p.seen), p.tail))
	case code == "409" && text == "Message Size Exceeds MaxBytes":
		if number("Nats-Pending-Bytes") == uint64(p.maxBytes) { // Not even one message fits.
			if p.maxBytes == p.consumer.MaxRequestMaxBytes {
				return delivery{}, fmt.Errorf("the message after %s is larger than the max_bytes of consumer %s: raise that",
					sequenceName(p.in.name, p.seen), p.consumer.Name)
			}
			p.maxBytes = within(2*p.maxBytes, p.consumer.MaxRequestMaxBytes)
		}
	case code == "408", code == "409" && text == "Batch Completed":
	default:
		return delivery{}, p.interrupted("the server answered %s %s", code, cmp.Or(text, "No Responders"))
	}
	p.owed = max(p.owed-int(number("Nats-Pending-Messages")), 0)
	return delivery{sequence: p.seen, pending: p.pending}, nil
}

// pass moves past sequences that were not delivered. A server skips removed messages as silently as
// those of other subjects, so only the stream's first sequence can tell the two apart.
func (p *puller) pass(ctx context.Context, through uint64) (delivery, error) {
	switch {
	case p.fromOldest:
		p.fromOldest = through == p.seen && p.number == 0
		if !p.in.takesAll(p.in.filters) {
			// The oldest messages of a full stream go by the moment: let the reader get clear of them.
			p.cleared = p.taken + int(min(p.pending, 1000))
		}
	case p.watching && through > p.seen && p.taken > p.cleared:
		p.cleared = p.taken + len(p.arrivals) // The answer also holds for all that has arrived by now.
		info, err := p.in.stream.Info(ctx)
		if err != nil {
			return delivery{}, fmt.Errorf("stream %s: %w", p.in.name, err)
		}
		gone := min(goneThrough(info.State), through)
		if err := p.in.reportMissed(p.seen, gone); err != nil {
			return delivery{}, err
		}
		p.watching = gone <= p.seen // A loss that is ignored is noted once.
	}
	p.seen = through
	return delivery{sequence: through, pending: p.pending}, nil
}

func (p *puller) outOfStep() error {
	return p.interrupted("a delivery was lost, repeated or taken by another client of the consumer")
}

func (p *puller) interrupted(format string, args ...any) error {
	return step.Outage(fmt.Errorf("consumer %s, after %s: %s",
		p.consumer.Name, sequenceName(p.in.name, p.seen), fmt.Sprintf(format, args...)))
}
