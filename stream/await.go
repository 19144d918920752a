package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/step"
)

// Await is a tasklet that waits for a message on a subject, also one sent while batchd is down. Where
// a stream already stores the subject, any message since the run began counts.
//
// Its result "message" is the value if the message is JSON, and otherwise its text.
type Await struct {
	NATS    *Client `yaml:"-"`
	Subject string  `yaml:"subject" as:"subject" required:"true" doc:"The subject to wait on. Wildcards are allowed. If no stream stores it, batchd makes one for as long as the step waits."`
}

// awaitedKey holds the position of the message, between saving it and letting the stream go.
const awaitedKey step.Key[place] = "stream_awaited"

// Validate checks the settings, with no I/O.
func (a Await) Validate() error { return checkFilter(a.Subject) }

// Call implements a tasklet. The first call takes the message, and the second, once that is saved,
// removes the consumer that held the wait's place.
func (a Await) Call(ctx context.Context, x *step.Execution) (step.Repeat, error) {
	if at, taken := awaitedKey.Get(x.Context); taken {
		return step.Finished, a.failed(a.release(ctx, x, at))
	}
	return step.Continuable, a.failed(a.take(ctx, x))
}

func (a Await) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("await %s: %w", a.Subject, Classify(err))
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
		if in.Start, err = awaitStart(ctx, in); err != nil {
			return err
		}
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
			message := bodyAsJSON(batch.Origin(0).Data)
			return errors.Join(step.Key[json.RawMessage]("message").Set(x.Result, message),
				awaitedKey.Set(x.Context, reader.at), lastAwaited(in).Set(x.JobContext, batch.Origin(0).Time))
		}
	}
}

// lastAwaited is when the run's last awaited message was stored, so that no later wait takes it again.
func lastAwaited(in *input) step.Key[time.Time] {
	return step.Key[time.Time]("awaited " + in.filters[0])
}

// awaitStart goes back to the start of the run, because the answer to what an earlier step sent may
// come before the wait begins.
func awaitStart(ctx context.Context, in *input) (string, error) {
	if in.x.RunStarted.IsZero() {
		return "new", nil
	}
	since := in.x.RunStarted
	if taken, ok := lastAwaited(in).Get(in.x.JobContext); ok {
		since = taken.Add(time.Nanosecond)
	}
	after, err := in.lastBefore(ctx, since)
	return strconv.FormatUint(after+1, 10), err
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
