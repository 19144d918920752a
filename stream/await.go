package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/step"
)

// Await is a tasklet that waits for the next message on a subject, also one sent while batchd is down.
// Its result "message" is the value if the message is JSON, and otherwise its text.
type Await struct {
	NATS    *Client `yaml:"-"`
	Subject string  `yaml:"subject" as:"subject" required:"true" doc:"The subject to wait on. Wildcards are allowed. If no stream stores it, batchd makes one for as long as the step waits."`
}

// awaitedKey holds the position of the message, between saving it and letting the stream go.
const awaitedKey step.Key[place] = "stream_awaited"

// Validate checks the settings, with no I/O.
func (a Await) Validate() error { return checkPublishFilter(a.Subject) }

// Call implements a tasklet. The first call takes the message, and the second, once that is saved,
// removes the consumer that held the wait's place.
func (a Await) Call(ctx context.Context, x *step.Execution) (step.Repeat, error) {
	repeat, err := step.Continuable, error(nil)
	if at, taken := awaitedKey.Get(x.Context); taken {
		repeat, err = step.Finished, a.release(ctx, x, at)
	} else {
		err = a.take(ctx, x)
	}
	if err != nil {
		return step.Finished, fmt.Errorf("await %s: %w", a.Subject, Classify(err))
	}
	return repeat, nil
}

// reader has a consumer for each run, so that runs which wait at once each get the message.
func (a Await) reader(x *step.Execution, stream string) Reader {
	r := Reader{NATS: a.NATS, Stream: stream, Subject: []string{a.Subject}, Follow: true, Format: "bytes", Missed: "ignore"}
	r.Consumer = r.Cursor(x).Name + "+" + escapeName(x.RunID)
	return r
}

func (a Await) take(ctx context.Context, x *step.Execution) error {
	stream, err := a.NATS.Cover(ctx, x.Namespace, a.Subject)
	if err != nil {
		return err
	}
	in, err := a.reader(x, stream).locate(ctx, x)
	if err != nil {
		return err
	}
	in.expiry = within(coverAge, in.info.Config.ConsumerLimits.InactiveThreshold) // For a run that is abandoned.
	if !in.isWorkQueue() {
		in.Start = "new"
	}
	reader, err := in.open(ctx, step.Checkpoint{})
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		batch, err := reader.Read(ctx, step.Limit{Items: 1, Bytes: math.MaxInt})
		if err != nil {
			return err
		}
		if len(batch.Items) > 0 {
			message := requestResult(batch.Origin(0).Data)
			return errors.Join(step.Key[json.RawMessage]("message").Set(x.Result, message), awaitedKey.Set(x.Context, reader.at))
		}
	}
}

// release may be called again after a crash, and so takes what is already gone for done.
func (a Await) release(ctx context.Context, x *step.Execution, at place) error {
	in, err := a.reader(x, at.Stream).locate(ctx, x)
	if errors.Is(err, errNoStream) {
		return nil
	} else if err != nil {
		return err
	}
	if in.isWorkQueue() { // Opening at the message acks it, which takes it from the queue.
		reader, err := in.open(ctx, step.Checkpoint{Position: at.position()})
		if err != nil {
			return err
		}
		_ = reader.Close()
	}
	if err := in.stream.DeleteConsumer(ctx, in.Cursor(x).Name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return err
	}
	if in.name != coverName(x.Namespace, a.Subject) {
		return nil
	}
	info, err := in.stream.Info(ctx)
	if err == nil && info.State.Consumers == 0 {
		err = in.js.DeleteStream(ctx, in.name)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	return err
}
