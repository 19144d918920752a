package stream

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/step"
)

// A tail is what a stream holds of one checkpoint's output, past some sequence.
type tail struct {
	// at is the stream sequence of the message with the newest stamp, or 0 if there is none.
	at     uint64
	newest stamp
	// checkpoint is the last of the newest stamp's generation. It is nil if no such message carries one.
	checkpoint *step.Checkpoint

	carried   string // The newest checkpoint header, and the stamp beside it.
	carriedBy stamp
	older     bool // Whether a message of an earlier generation was seen.
}

// A tailSearch looks through a stream, from its end, for the messages of one key.
type tailSearch struct {
	in     *destination
	key    stampKey
	filter string
}

// after returns the tail that follows a stream sequence. It reads back only as far as the last checkpoint,
// which is the last message unless a commit was cut off or there are other publishers.
func (s tailSearch) after(ctx context.Context, floor uint64) (t tail, err error) {
	defer func() {
		if err != nil {
			err = Classify(fmt.Errorf("read the end of stream %s: %w", s.in.Config.Name, err))
		}
	}()
	top, err := s.in.stream.GetLastMsgForSubject(ctx, s.filter)
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && top.Sequence <= floor {
		return t, nil
	}
	if err != nil {
		return t, err
	}
	if err := t.see(s.key, top.Sequence, top.Header); err != nil {
		return t, err
	}
	floor = max(floor+1, s.in.State.FirstSeq) - 1
	for high, span := top.Sequence-1, uint64(maxPublishRound); high > floor && !t.complete(); span *= 4 {
		low := high - min(span, high-floor)
		if err := s.scan(ctx, &t, low+1, high); err != nil {
			return t, err
		}
		high = low
	}
	return t, t.decode()
}

// scan shows t the messages from low to high. A later message must match the filter: the consumer may sit on
// a replica that lags, so only a delivery proves that all before it have come.
func (s tailSearch) scan(ctx context.Context, t *tail, low, high uint64) error {
	config := jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: low, AckPolicy: jetstream.AckNonePolicy,
		HeadersOnly: true, MemoryStorage: true, Replicas: 1, InactiveThreshold: 3 * publishTimeout,
		Description: "batchd: a stream writer is looking for its last message",
	}
	if s.filter != ">" {
		config.FilterSubject = s.filter
	}
	consumer, err := s.in.stream.CreateConsumer(ctx, config)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = s.in.stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) // Left behind, it expires.
	}()
	msgs, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(2000, 8<<20))
	if err != nil {
		return err
	}
	defer msgs.Stop()
	defer context.AfterFunc(ctx, msgs.Stop)()
	for delivery := uint64(1); ; delivery++ {
		msg, err := msgs.Next(jetstream.NextMaxWait(publishTimeout))
		if err != nil {
			return errors.Join(ctx.Err(), step.Outage(err))
		}
		meta, err := msg.Metadata()
		switch {
		case err != nil:
			return err
		case meta.Sequence.Consumer != delivery:
			return step.Outage(errors.New("a message was lost on the way"))
		case meta.Sequence.Stream > high:
			return nil
		}
		if err := t.see(s.key, meta.Sequence.Stream, msg.Headers()); err != nil {
			return err
		}
	}
}

// holds reports whether the stream's message at a sequence has the stamp, and whether there is one at all.
func (s tailSearch) holds(ctx context.Context, sequence uint64, want stamp) (same, exists bool, err error) {
	msg, err := s.in.stream.GetMsg(ctx, sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, false, nil
	}
	if err != nil {
		return false, false, Classify(fmt.Errorf("read stream %s at sequence %d: %w", s.in.Config.Name, sequence, err))
	}
	got, found, err := s.key.find(msg.Header)
	return found && got == want, true, err
}

// see takes in one message. Their order does not matter.
func (t *tail) see(key stampKey, sequence uint64, header nats.Header) error {
	s, found, err := key.find(header)
	if !found {
		return err
	}
	t.older = t.older || t.at != 0 && s.generation != t.newest.generation
	if t.at == 0 || s.after(t.newest) {
		t.at, t.newest = sequence, s
	}
	if carried := header.Get(stampCheckpointHeader); carried != "" && (t.carried == "" || s.after(t.carriedBy)) {
		t.carried, t.carriedBy = carried, s
	}
	return nil
}

// complete reports whether earlier messages have nothing to add.
func (t *tail) complete() bool { return t.carried != "" || t.older }

func (t *tail) decode() error {
	if t.carried == "" || t.carriedBy.generation != t.newest.generation {
		return nil
	}
	data, err := base64.RawURLEncoding.DecodeString(t.carried)
	if err != nil {
		return fmt.Errorf("header %s: %w", stampCheckpointHeader, err)
	}
	return json.Unmarshal(data, &t.checkpoint)
}
