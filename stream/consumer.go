package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/step"
)

const (
	// neverRedeliver is the ack wait. Recovery moves the consumer, so a redelivery could only be a
	// double, and a sink may hold its input for hours.
	neverRedeliver = 365 * 24 * time.Hour
	// movedToKey is the consumer's own note of the checkpoint that it was last moved to.
	movedToKey = "batchd.moved_to"
)

// A durable is the consumer that a step keeps between runs. It follows the checkpoint, and never leads it.
type durable struct {
	*input
	consumer string
	// info is nil while the consumer does not exist.
	info *jetstream.ConsumerInfo
}

func (in *input) findDurable(ctx context.Context) (*durable, error) {
	d := &durable{input: in, consumer: in.Cursor(in.x).Name}
	found, err := in.stream.Consumer(ctx, d.consumer)
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		return d, nil
	case errors.Is(err, jetstream.ErrNotPullConsumer):
		return nil, d.unfit("is a push consumer")
	case err != nil:
		return nil, d.failed("look up", err)
	}
	d.info = found.CachedInfo()
	switch config := d.info.Config; {
	case config.AckPolicy != jetstream.AckExplicitPolicy && config.AckPolicy != jetstream.AckAllPolicy:
		return nil, d.unfit("takes no acks")
	case config.AckPolicy == jetstream.AckAllPolicy && !in.keepsAcked():
		return nil, d.unfit("has the ack policy all, with which the server can delete messages that are not yet committed")
	case config.HeadersOnly:
		return nil, d.unfit("delivers headers only")
	case config.ReplayPolicy != jetstream.ReplayInstantPolicy:
		return nil, d.unfit("replays at the original pace")
	case len(config.PriorityGroups) > 0:
		return nil, d.unfit("has priority groups")
	}
	return d, nil
}

func (d *durable) unfit(why string) error {
	return fmt.Errorf("consumer %s of stream %s %s: set consumer to a new name, and batchd creates one that fits", d.consumer, d.name, why)
}

func (d *durable) failed(action string, err error) error {
	return fmt.Errorf("%s consumer %s of stream %s: %w", action, d.consumer, d.name, err)
}

// floor returns the sequence up to which the consumer wants nothing more.
func (d *durable) floor() uint64 {
	floor := max(d.info.AckFloor.Stream, d.beginning())
	if d.info.Delivered.Consumer == 0 {
		floor = max(floor, d.info.Delivered.Stream)
	}
	return min(floor, d.input.info.State.LastSeq)
}

// beginning returns the sequence after which the consumer was created.
func (d *durable) beginning() uint64 { return max(d.info.Config.OptStartSeq, 1) - 1 }

func (d *durable) hasFilters() bool {
	return d.selectsSame(d.currentFilters()) || d.keepsAcked() && slices.Equal(d.currentFilters(), minimalFilters(nil))
}

func (d *durable) currentFilters() []string {
	if filter := d.info.Config.FilterSubject; filter != "" {
		return []string{filter}
	}
	return minimalFilters(d.info.Config.FilterSubjects)
}

// firstPlace returns where a step with no position begins. rewound says that it had one, which the sink lost.
func (d *durable) firstPlace(ctx context.Context, rewound bool) (place, error) {
	start, err := parseLandmark("start", cmp.Or(d.Start, "first"))
	switch {
	case err != nil:
		return place{}, err
	case d.isWorkQueue() && start != landmark{}:
		return place{}, fmt.Errorf("stream %s is a WorkQueue, which is read from its first message: remove start", d.name)
	case d.isWorkQueue() || d.info == nil:
		return d.placeBefore(ctx, start)
	case rewound:
		return d.placeAfter(d.beginning()), nil
	}
	at := d.placeAfter(d.floor())
	if d.info.AckFloor.Consumer > 0 {
		d.x.Notef("the step has no checkpoint, and goes on after sequence %d, the ack floor of consumer %s", at.Sequence, d.consumer)
	} else if start == (landmark{}) {
		at.Oldest = at.Sequence < d.gone() || at.Sequence == d.gone() && d.input.info.State.Msgs > 0
	}
	return at, nil
}

// ackedBeyond reports whether messages after a checkpoint were acked. The floor's stream sequence alone
// cannot tell, because it also passes the messages of other subjects.
func (d *durable) ackedBeyond(at place) bool {
	movedTo, _ := strconv.ParseUint(d.info.Config.Metadata[movedToKey], 10, 64)
	if movedTo == at.Sequence {
		at.Delivered = 0 // That count is from before the move.
	}
	return movedTo > at.Sequence || d.info.AckFloor.Stream > at.Sequence && d.info.AckFloor.Consumer > at.Delivered
}

// noteMove leaves what ackedBeyond needs, once the consumer has been moved.
func (d *durable) noteMove(ctx context.Context, sequence uint64) error {
	config, note := d.info.Config, strconv.FormatUint(sequence, 10)
	if cmp.Or(config.Metadata[movedToKey], "0") == note {
		return nil
	}
	config.Metadata = map[string]string{}
	maps.Copy(config.Metadata, d.info.Config.Metadata)
	config.Metadata[movedToKey] = note
	return d.save(ctx, config)
}

// moveTo makes the consumer forget its deliveries and go on after a sequence, and returns the sequence
// that it does go on after: a WorkQueue and some Interest consumers cannot be put just anywhere.
//
// Without this, a consumer whose reader crashed would deliver new messages ahead of the unacked ones.
func (d *durable) moveTo(ctx context.Context, after uint64) (uint64, error) {
	interest := !d.keepsAcked() && !d.isWorkQueue()
	if d.isWorkQueue() {
		after = 0 // Moving forward would strand the messages passed.
	}
	resets := isAtLeast(d.serverVersion(), 2, 14)
	switch {
	case interest && !resets:
		return 0, fmt.Errorf("reading Interest stream %s without loss needs nats-server 2.14 or later, and this is %s: "+
			"upgrade it, or use Limits or WorkQueue retention", d.name, d.serverVersion())
	case d.info == nil && interest:
		after = max(after, d.gone())
		fallthrough
	case d.info == nil:
		return after, d.create(ctx, jetstream.ConsumerConfig{InactiveThreshold: d.expiry}, after)
	case interest && !d.hasFilters():
		return 0, d.refuseFilters(d.currentFilters())
	case !interest && (!resets || !slices.Equal(d.currentFilters(), d.filters) && !slices.Equal(d.currentFilters(), d.consumerFilters())):
		return after, d.recreate(ctx, after)
	}
	if err := d.adjust(ctx); err != nil {
		return 0, err
	}
	reset, err := d.js.ResetConsumerToSequence(ctx, d.name, d.consumer, after+1)
	if errors.Is(err, jetstream.ErrConsumerInvalidReset) { // Its deliver policy does not reach that far.
		if !interest {
			return after, d.recreate(ctx, after)
		}
		reset, err = d.js.ResetConsumer(ctx, d.name, d.consumer)
	}
	if err != nil {
		return 0, d.failed("reset", err)
	}
	return reset.ResetSeq - 1, nil
}

// adjust lifts the limits of a consumer made elsewhere, which would repeat, stall or drop messages.
func (d *durable) adjust(ctx context.Context) error {
	old, config := d.info.Config, withoutLimits(d.info.Config)
	if old.AckWait == config.AckWait && old.MaxAckPending == config.MaxAckPending && old.MaxDeliver == config.MaxDeliver &&
		len(old.BackOff) == 0 {
		return nil
	}
	d.x.Notef("lifting the ack wait, max_ack_pending and max_deliver of consumer %s, so that a slow sink repeats and loses nothing", d.consumer)
	return d.save(ctx, config)
}

func withoutLimits(config jetstream.ConsumerConfig) jetstream.ConsumerConfig {
	config.AckWait, config.BackOff, config.MaxDeliver, config.MaxAckPending = neverRedeliver, nil, -1, -1
	return config
}

// recreate is safe wherever messages do not depend on the consumer to exist: not on an Interest stream.
func (d *durable) recreate(ctx context.Context, after uint64) error {
	if err := d.stream.DeleteConsumer(ctx, d.consumer); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return d.failed("delete", err)
	}
	return d.create(ctx, d.info.Config, after)
}

func (d *durable) create(ctx context.Context, config jetstream.ConsumerConfig, after uint64) error {
	config = d.reading(withoutLimits(config), after)
	config.Name, config.Durable, config.AckPolicy = d.consumer, d.consumer, jetstream.AckExplicitPolicy
	if d.keepsAcked() {
		config.AckPolicy = jetstream.AckAllPolicy
	}
	return d.save(ctx, config)
}

func (d *durable) save(ctx context.Context, config jetstream.ConsumerConfig) error {
	saved, err := d.stream.CreateOrUpdateConsumer(ctx, config)
	if err != nil {
		return d.failed("set up", err)
	}
	d.info = saved.CachedInfo()
	return nil
}

// reading returns config with the reader's filters, beginning after a sequence.
func (in *input) reading(config jetstream.ConsumerConfig, after uint64) jetstream.ConsumerConfig {
	config.DeliverPolicy, config.OptStartSeq, config.OptStartTime = jetstream.DeliverAllPolicy, 0, nil
	if after > 0 {
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, after+1
	}
	config.FilterSubject, config.FilterSubjects = "", nil
	if filters := in.consumerFilters(); len(filters) > 1 {
		config.FilterSubjects = filters
	} else if filters[0] != ">" {
		config.FilterSubject = filters[0]
	}
	return config
}

// checkProgress refuses a checkpoint that the stream or the consumer has left behind, and returns the
// place to go on from. It must see the consumer before that is moved.
func (d *durable) checkProgress(at place, from step.Checkpoint) (place, error) {
	if d.info != nil && !at.Sought && !d.hasFilters() {
		return at, d.refuseFilters(d.currentFilters())
	}
	if d.keepsAcked() {
		return at, nil
	}
	acked := d.info != nil && len(from.Position) > 0 && !at.Sought && d.ackedBeyond(at)
	switch {
	case from.Rewound || acked && from.Target != "":
		return at, d.refuse("the sink has gone back to sequence %d, and stream %s has deleted what was acked since; "+
			"restore the sink's latest state, or accept the loss", at.Sequence, d.name)
	case acked: // The state store has gone back, and the sink has those messages.
		if at.Oldest = true; !d.isWorkQueue() {
			at.Sequence = max(at.Sequence, d.floor())
		}
	case d.isWorkQueue() || len(from.Position) == 0 || at.Sought || at.Oldest:
	// An Interest stream dropped what was published while the consumer did not exist.
	case d.info == nil:
		at.Oldest = true
		return at, d.reportMissed(at.Sequence, d.input.info.State.LastSeq)
	case d.beginning() > at.Sequence:
		at.Oldest = true
		return at, d.reportMissed(at.Sequence, d.beginning())
	}
	return at, nil
}
