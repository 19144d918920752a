package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// Publish is a tasklet that sends one message. If a stream stores the subject it waits for the stream's
// ack, and otherwise until the server has the message.
type Publish struct {
	NATS    *Client           `yaml:"-"`
	Subject string            `yaml:"subject" as:"subject" required:"true" doc:"The subject of the message."`
	Data    item.Value        `yaml:"data" doc:"The body. Text is sent as it is, and any other value as JSON."`
	Headers map[string]string `yaml:"headers" as:"header" doc:"Headers for the message."`
}

// Validate checks the settings, with no I/O.
func (p Publish) Validate() error {
	_, err := p.message()
	return err
}

func (p Publish) message() (*nats.Msg, error) {
	msg := nats.NewMsg(p.Subject)
	for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
		if err := checkPublishHeader(name); err != nil {
			return nil, err
		}
		if strings.ContainsAny(p.Headers[name], "\r\n") {
			return nil, fmt.Errorf("header %s has a line break: put such text in data", name)
		}
		msg.Header.Set(name, p.Headers[name])
	}
	if p.Data.Kind() != item.KindNull {
		msg.Data = appendPublished(nil, p.Data)
	}
	return msg, checkPublishSubject(p.Subject)
}

// Call implements a tasklet.
func (p Publish) Call(ctx context.Context, _ *step.Execution) (step.Repeat, error) {
	msg, err := p.message()
	if err != nil {
		return step.Finished, err
	}
	js, err := p.NATS.JetStream(ctx)
	if err != nil {
		return step.Finished, err
	}
	if err := publishOne(ctx, js, msg); err != nil {
		return step.Finished, classifyPublish(fmt.Errorf("publish to %s: %w", p.Subject, err))
	}
	return step.Finished, nil
}

func publishOne(ctx context.Context, js jetstream.JetStream, msg *nats.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	conn := js.Conn()
	old := conn.LastError()
	_, err := js.StreamNameBySubject(ctx, msg.Subject)
	switch {
	case err == nil:
		_, err = js.PublishMsg(ctx, msg)
	case errors.Is(err, jetstream.ErrStreamNotFound), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount),
		errors.Is(err, nats.ErrNoResponders) && !publishesToJetStream(conn):
		if err = conn.PublishMsg(msg); err == nil {
			err = conn.FlushWithContext(ctx)
		}
	}
	if denied := publishDenied(conn, old, msg.Subject); denied != nil {
		return denied
	}
	return err
}

// publishesToJetStream tells a server whose JetStream is not answering from one that has none.
func publishesToJetStream(conn *nats.Conn) bool {
	enabled, _ := conn.ConnectedServerJetStream()
	return enabled
}

// appendPublished appends text and bytes as they are, and any other value as JSON.
func appendPublished(dst []byte, v item.Value) []byte {
	if kind := v.Kind(); kind == item.KindText || kind == item.KindBytes {
		return v.AppendText(dst)
	}
	return v.AppendJSON(dst)
}
