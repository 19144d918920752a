package stream

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// A feed gives the messages of a stream in order, each once, up to a tail.
type feed interface {
	// next waits for a message or for news of the stream, and no longer than due unless that is zero.
	next(ctx context.Context, due time.Time) (delivery, error)
	close()
}

// A delivery is a message or, with a nil msg, the news that there is none up to a sequence.
type delivery struct {
	msg      *nats.Msg
	sequence uint64
	// number counts the consumer's deliveries, and pending is how many more it knew of.
	number, pending uint64
	// stored is in Unix nanoseconds.
	stored int64
	// overdue says that the time to wait is up.
	overdue bool
}

// A reading is an open [Reader]: it forms the deliveries of a feed into batches.
type reading struct {
	in   *input
	feed feed
	// acks is nil unless the consumer is durable. transient names the consumer if it is not.
	acks      *acker
	transient string

	at          place
	began, tail uint64
	pending     uint64
	// reported is the sequence that the last batch ended at. unreported says that the checkpoint needs
	// a position even if it is the same.
	reported   uint64
	unreported bool
	// matched is the last subject that passed the filters.
	matched string
	// failure ended the last batch early, and is the result of the next Read.
	failure error
}

// A record is what a batch keeps of a message.
type record struct {
	meta item.Meta
	data []byte
}

// A gathering is a batch being formed.
type gathering struct {
	step.Batch[item.Item]
	// records describe Items. They are cut from slab, and never move: items point into them.
	records []*record
	slab    []record
	receipt receipt
}

// Read implements [step.Reader].
func (r *reading) Read(ctx context.Context, limit step.Limit) (step.Batch[item.Item], error) {
	var g gathering
	var due time.Time
	for r.failure == nil && r.at.Sequence < r.tail && !limit.Reached(len(g.Items), len(g.Bad), g.Bytes) {
		d, err := r.feed.next(ctx, due)
		if err != nil {
			r.failure = Classify(err)
			break
		}
		r.at.Oldest = r.at.Oldest && d.sequence == r.at.Sequence
		r.at.Sequence, r.pending = d.sequence, d.pending
		if d.msg == nil {
			// With no message in hand, a position that has moved is worth a commit: it keeps a sparse
			// filter ahead of the stream's limits. Heartbeats set the pace.
			if d.overdue || due.IsZero() && (r.unreported || r.reported != r.at.Sequence) {
				break
			}
			continue
		}
		if due.IsZero() {
			due = time.Now().Add(limit.Wait)
			g.Progress.Oldest = time.Unix(0, d.stored).UTC()
		}
		r.take(&g, &d, limit)
	}
	if r.failure != nil && (due.IsZero() || ctx.Err() != nil) {
		return step.Batch[item.Item]{}, r.failure
	}
	return r.finish(&g), nil
}

func (r *reading) take(g *gathering, d *delivery, limit step.Limit) {
	msg := d.msg
	r.at.Witness, r.at.WitnessTime, r.at.Delivered = d.sequence, d.stored, d.number
	if r.acks != nil {
		g.receipt.add(d, r.acks.each)
	}
	size := msg.Size() - len(msg.Subject) - len(msg.Reply)
	g.Bytes += size
	if len(msg.Data) == 0 && msg.Header.Get("Nats-Marker-Reason") != "" {
		return // The server's note that a subject's last message has gone.
	}
	if msg.Subject != r.matched {
		if !anyFilterCovers(r.in.filters, msg.Subject) {
			return // See consumerFilters.
		}
		r.matched = msg.Subject
	}
	if len(g.slab) == 0 {
		g.grow(min(limit.Items-len(g.Items), (limit.Bytes-g.Bytes)/max(size, 1)+2, int(min(d.pending, 1<<16))+1))
	}
	rec := &g.slab[0]
	rec.meta = item.Meta{Subject: msg.Subject, Headers: msg.Header, Sequence: d.sequence, Time: time.Unix(0, d.stored).UTC()}
	rec.data = msg.Data
	it, err := decodeMessage(r.in.Format, rec.data, &rec.meta)
	if err != nil {
		g.Bad = append(g.Bad, step.Skipped{Origin: rec.origin(r.in.name), Err: err})
		return
	}
	g.slab = g.slab[1:]
	g.Items, g.Sequences, g.records = append(g.Items, it), append(g.Sequences, d.sequence), append(g.records, rec)
}

// grow makes room for the items that are expected, so that a batch costs a few allocations.
func (g *gathering) grow(expected int) {
	expected = max(expected, 1)
	g.slab = make([]record, expected)
	if g.Items == nil {
		g.Items, g.Sequences = make([]item.Item, 0, expected), make([]uint64, 0, expected)
		g.records = make([]*record, 0, expected)
	}
}

func (r *reading) finish(g *gathering) step.Batch[item.Item] {
	b, records, stream := g.Batch, g.records, r.in.name
	b.Origin = func(i int) step.Origin { return records[i].origin(stream) }
	b.End, b.Last = r.at.position(), r.at.Sequence >= r.tail
	b.Progress.At, b.Progress.Lag = sequenceName(stream, r.at.Sequence), int64(r.pending)
	switch {
	case b.Last:
		b.Progress.Lag, b.Progress.Fraction = 0, 1
	case r.tail != noTail:
		b.Progress.Lag = int64(min(r.pending, r.tail-r.at.Sequence))
		b.Progress.Fraction = float64(r.at.Sequence-r.began) / float64(r.tail-r.began)
	}
	if acks, receipt := r.acks, g.receipt; receipt.reply != "" {
		b.Ack = func(ctx context.Context) error { return Classify(acks.ack(ctx, receipt)) }
	}
	r.reported, r.unreported = r.at.Sequence, false
	return b
}

func (rec *record) origin(stream string) step.Origin {
	m := rec.meta
	return step.Origin{
		Where: sequenceName(stream, m.Sequence), Data: rec.data,
		Sequence: m.Sequence, Subject: m.Subject, Headers: m.Headers, Time: m.Time,
	}
}

func sequenceName(stream string, sequence uint64) string {
	return stream + " sequence " + strconv.FormatUint(sequence, 10)
}

// Close waits a little for the server to take the last ack, and cannot fail: the next Open makes up
// for a lost ack, and the server removes a transient consumer that is left.
func (r *reading) Close() error {
	r.feed.close()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if r.acks != nil {
		_ = r.acks.confirm(ctx)
	}
	if r.transient != "" {
		_ = r.in.stream.DeleteConsumer(ctx, r.transient)
	}
	return nil
}

// A browser gets messages one by one. It looks into a WorkQueue or an Interest stream, where a second
// consumer would be refused or would change what the stream keeps.
type browser struct {
	in         *input
	seen, tail uint64
}

func (b *browser) next(ctx context.Context, _ time.Time) (delivery, error) {
	stored, err := b.in.nextStored(ctx, b.seen, b.in.filters...)
	if err != nil || stored == nil || stored.Sequence > b.tail {
		return delivery{sequence: b.tail}, err
	}
	b.seen = stored.Sequence
	msg := &nats.Msg{Subject: stored.Subject, Data: stored.Data}
	if len(stored.Header) > 0 {
		msg.Header, err = nats.DecodeHeadersMsg(stored.Header)
	}
	return delivery{msg: msg, sequence: b.seen, stored: stored.Time.UnixNano()}, err
}

func (*browser) close() {}
