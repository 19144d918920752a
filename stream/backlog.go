package stream

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/step"
)

var _ step.Gauge = Reader{}

// Backlog returns the messages that the consumer has not had acked.
func (r Reader) Backlog(ctx context.Context, x *step.Execution) (step.Backlog, error) {
	in, err := r.locate(ctx, x)
	if err != nil {
		return step.Backlog{}, Classify(err)
	}
	consumer, err := in.findDurable(ctx)
	if err != nil {
		return step.Backlog{}, Classify(err)
	}
	if consumer.info == nil {
		return step.Backlog{}, consumer.failed("look up", jetstream.ErrConsumerNotFound)
	}
	backlog := step.Backlog{Items: int64(consumer.info.NumPending) + int64(consumer.info.NumAckPending)}
	if backlog.Items == 0 {
		return backlog, nil
	}
	oldest, err := in.nextStored(ctx, consumer.floor(), in.filters...)
	if oldest != nil {
		backlog.Oldest = oldest.Time
	}
	return backlog, Classify(err)
}
