package stream

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/step"
)

// noTail is the tail of a reader that follows its stream.
const noTail = math.MaxUint64

// An extent is what a step settles at its first start, and keeps in its context.
type extent struct {
	// Stream, Subjects and Began tell a later [Purge] what was read.
	Stream   string    `json:"stream"`
	Subjects []string  `json:"subjects"`
	Began    uint64    `json:"began,omitempty"`
	Created  time.Time `json:"created"`
	// After is where the step began. It stands in for the position until the first commit, because the
	// ack floor can move without an ack: a server acks a delivered message that the stream removes.
	After  uint64 `json:"after"`
	Oldest bool   `json:"oldest,omitempty"`
	// Tail is the stream's last sequence at that time, or the end of the range.
	Tail uint64 `json:"tail"`
}

const extentKey step.Key[extent] = "stream_extent"

func (in *input) open(ctx context.Context, from step.Checkpoint) (_ *reading, err error) {
	var consumer *durable
	if !in.ranged() {
		if consumer, err = in.findDurable(ctx); err != nil {
			return nil, err
		}
	}
	at, span, err := in.resume(ctx, consumer, from)
	if err == nil && consumer != nil {
		at, err = consumer.checkProgress(at, from)
	}
	if err != nil {
		return nil, err
	}
	r := &reading{in: in, at: at, began: min(span.After, at.Sequence), tail: span.Tail, reported: at.Sequence}
	if in.Follow && !in.x.Preview {
		r.tail = noTail
	}
	if in.canMiss() && !at.Oldest && !from.Done && (consumer != nil || in.keepsAcked()) {
		if err := in.reportMissed(at.Sequence, min(in.gone(), r.tail)); err != nil {
			return nil, err
		}
		r.at.Sequence = max(at.Sequence, min(in.gone(), r.tail))
	}
	r.at.Created, r.at.Subjects, r.at.Delivered, r.at.Sought = in.info.Created, in.filters, 0, false
	r.unreported = len(from.Position) == 0 || at.Sought

	switch {
	case consumer != nil && !in.x.Preview:
		err = r.attachDurable(ctx, consumer)
	case in.keepsAcked():
		err = r.attachTransient(ctx)
	default:
		r.feed = &browser{in: in, seen: r.at.Sequence, tail: r.tail}
	}
	return r, err
}

// resume returns the place to go on from and the step's extent, which it settles if this is the first start.
func (in *input) resume(ctx context.Context, consumer *durable, from step.Checkpoint) (at place, _ extent, err error) {
	span, settled := extentKey.Get(in.x.Context)
	settled = settled && span.Created.Equal(in.info.Created) && (!in.x.Preview || !from.Done)
	switch {
	case len(from.Position) > 0:
		if json.Unmarshal(from.Position, &at) != nil || at.Stream == "" {
			return at, span, errors.New("the step began with another kind of reader: put it back, or abandon the run")
		}
		err = in.recognise(ctx, at)
	case settled:
		at = in.placeAfter(span.After)
		at.Oldest = span.Oldest
	case consumer != nil:
		at, err = consumer.firstPlace(ctx, from.Rewound)
	default:
		mark, _ := parseLandmark("from", cmp.Or(in.From, "first")) // Validate has seen it.
		at, err = in.placeBefore(ctx, mark)
	}
	if err != nil {
		return at, span, err
	}
	if settled {
		span.Tail = min(span.Tail, in.info.State.LastSeq)
	} else {
		span = extent{Created: in.info.Created, After: at.Sequence, Oldest: at.Oldest}
		if span.Tail, err = in.tail(ctx); err != nil {
			return at, span, err
		}
	}
	span.Stream, span.Subjects, span.Began = in.name, in.filters, at.Began
	return at, span, extentKey.Set(in.x.Context, span)
}

func (in *input) tail(ctx context.Context) (uint64, error) {
	until, _ := parseLandmark("until", cmp.Or(in.Until, "last")) // Validate has seen it.
	switch {
	case until.end:
		return in.info.State.LastSeq, nil
	case until.sequence != 0:
		return min(until.sequence, in.info.State.LastSeq), nil
	}
	return in.lastBefore(ctx, until.time)
}

func (r *reading) attachDurable(ctx context.Context, consumer *durable) error {
	after, err := consumer.moveTo(ctx, r.at.Sequence)
	if err != nil {
		return err
	}
	if owed, err := r.in.holdsBetween(ctx, after, r.at.Sequence); err != nil {
		return err
	} else if owed {
		if err := consumer.ackThrough(ctx, after, r.at.Sequence); err != nil {
			return err
		}
		if after, err = consumer.moveTo(ctx, r.at.Sequence); err != nil {
			return err
		}
	}
	r.at.Sequence = max(r.at.Sequence, after)
	if !r.in.keepsAcked() {
		if err := consumer.noteMove(ctx, r.at.Sequence); err != nil {
			return err
		}
	}
	r.acks = newAcker(r.in.js.Conn(), consumer.info.Config)
	return r.attach(consumer.info)
}

// ackThrough acks the messages in (after, through], which are committed but still in the stream.
func (d *durable) ackThrough(ctx context.Context, after, through uint64) error {
	pulls, err := d.pullFrom(d.info, after, through)
	if err != nil {
		return err
	}
	defer pulls.close()
	acks := newAcker(d.js.Conn(), d.info.Config)
	for pulls.seen < through {
		next, err := pulls.next(ctx, time.Time{})
		if err == nil && next.msg != nil {
			err = acks.send(ctx, next.msg.Reply)
		}
		if err != nil {
			return err
		}
	}
	return acks.confirm(ctx)
}

// attachTransient reads through a consumer of its own, which the server removes if Close never does.
func (r *reading) attachTransient(ctx context.Context) error {
	expiry := 5 * time.Minute
	if limit := r.in.info.Config.ConsumerLimits.InactiveThreshold; limit > 0 {
		expiry = min(expiry, limit)
	}
	created, err := r.in.stream.CreateConsumer(ctx, r.in.reading(jetstream.ConsumerConfig{
		Name: "batchd-range-" + rand.Text(), AckPolicy: jetstream.AckNonePolicy,
		InactiveThreshold: expiry, MemoryStorage: true, Replicas: 1,
	}, r.at.Sequence))
	if err != nil {
		return fmt.Errorf("create a transient consumer of stream %s: %w", r.in.name, err)
	}
	r.transient = created.CachedInfo().Name
	return r.attach(created.CachedInfo())
}

func (r *reading) attach(consumer *jetstream.ConsumerInfo) error {
	pulls, err := r.in.pullFrom(consumer, r.at.Sequence, r.tail)
	if err != nil {
		return err
	}
	pulls.watching, pulls.fromOldest = r.in.canMiss(), r.at.Oldest
	r.feed = pulls
	return nil
}
