package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/step"
)

// publishWatch is how often a wait for an ack looks at the connection.
const publishWatch = 100 * time.Millisecond

// A publishAck is a stream's answer to one message.
type publishAck struct {
	jetstream.PubAck
	Error *jetstream.APIError `json:"error"`
}

// publishAnswers are the answers to one round.
type publishAnswers struct {
	*publisher
	msgs   []outgoing
	prefix string
	watch  *time.Ticker
}

func (p *publisher) answers(msgs []outgoing) *publishAnswers {
	return &publishAnswers{
		publisher: p, msgs: msgs, prefix: p.inbox + "." + strconv.Itoa(p.rounds) + ".",
		watch: time.NewTicker(publishWatch),
	}
}

func (a *publishAnswers) stop() { a.watch.Stop() }

// wait returns the stream's answer to message i.
func (a *publishAnswers) wait(ctx context.Context, i int) (publishAck, error) {
	for {
		reply, err := a.receive(ctx, i)
		if err != nil {
			return publishAck{}, err
		}
		if len(reply.Data) == 0 && reply.Header.Get("Status") == "503" {
			return publishAck{}, jetstream.ErrNoStreamResponse
		}
		// A service that listens on the subject may answer too.
		var ack publishAck
		if json.Unmarshal(reply.Data, &ack) == nil && ack.Stream == a.to.Config.Name {
			return ack, nil
		}
	}
}

func (a *publishAnswers) receive(ctx context.Context, i int) (*nats.Msg, error) {
	// Ticks are counted, and not the time, so that a process that was frozen first reads what has arrived.
	for ticks := 0; ticks < int(publishTimeout/publishWatch); {
		select {
		case reply := <-a.replies:
			index, current := strings.CutPrefix(reply.Subject, a.prefix)
			if n, _ := strconv.Atoi(index); current && n == i {
				return reply, nil
			}
		case <-a.watch.C:
			if ticks++; a.interrupted() {
				return nil, nats.ErrDisconnected
			}
			if err := publishDenied(a.conn, a.oldError, a.msgs[i].subject); err != nil {
				return nil, err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, nats.ErrTimeout
}

// publishDenied returns the server's refusal of a publish to subject, if that is the connection's last
// error and is not old. The server tells of it in no other way.
func publishDenied(conn *nats.Conn, old error, subject string) error {
	err := conn.LastError()
	if errors.Is(err, nats.ErrPermissionViolation) && !errors.Is(err, old) && strings.Contains(err.Error(), strconv.Quote(subject)) {
		return err
	}
	return nil
}

// interrupted reports whether the connection has broken since the publisher was made.
func (p *publisher) interrupted() bool {
	return !p.conn.IsConnected() || p.conn.Stats().Reconnects != p.reconnects
}

// classifyPublish is Classify for the errors of a publish.
func classifyPublish(err error) error {
	const accountFull, noResources, storeFailed, idInFlight = 10002, 10023, 10077, 10158
	switch code := errorCodeOf(err); {
	case code == storeFailed && strings.Contains(err.Error(), " large"):
		return step.Fatal(fmt.Errorf("%w (raise the stream's size limits)", err))
	case code == accountFull, code == noResources, code == storeFailed:
		return step.Outage(fmt.Errorf("%w (the stream is full: make room in it, or raise its limits)", err))
	case code == idInFlight:
		return step.Outage(err)
	}
	return Classify(err)
}
