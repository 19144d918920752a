package stream

import (
	"cmp"
	"context"
	"crypto/rand"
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
		if err := checkHeaderName(name); err != nil {
			return nil, err
		}
		if strings.ContainsAny(p.Headers[name], "\r\n") {
			return nil, fmt.Errorf("header %s has a line break: put such text in data", name)
		}
		msg.Header.Set(name, p.Headers[name])
	}
	if p.Data.Kind() != item.KindNull {
		msg.Data = appendBody(nil, p.Data)
	}
	return msg, checkPublishSubject(p.Subject)
}

// Call implements a tasklet.
func (p Publish) Call(ctx context.Context, _ *step.Execution) (step.Repeat, error) {
	msg, err := p.message()
	if err != nil {
		return step.Finished, err
	}
	to, err := p.destination(ctx)
	if err == nil && to != nil {
		return step.Finished, publishStored(ctx, to, msg)
	}
	if err == nil {
		err = p.publishPlain(ctx, msg)
	}
	if err != nil {
		return step.Finished, Classify(fmt.Errorf("publish to %s: %w", p.Subject, err))
	}
	return step.Finished, nil
}

// destination returns the stream that will acknowledge the message, or nil.
func (p Publish) destination(ctx context.Context) (*destination, error) {
	js, err := p.NATS.JetStream(ctx)
	if err != nil {
		return nil, err
	}
	name, err := js.StreamNameBySubject(ctx, p.Subject)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount),
		errors.Is(err, nats.ErrNoResponders) && !hasJetStream(js.Conn()):
		return nil, nil
	case err != nil:
		return nil, err
	}
	to, err := findDestination(ctx, p.NATS, name, p.Subject)
	if err != nil || to.Config.NoAck {
		return nil, err
	}
	return to, nil
}

func publishStored(ctx context.Context, to *destination, msg *nats.Msg) error {
	p, err := newPublisher(to)
	if err != nil {
		return err
	}
	defer p.close()
	m := outgoing{id: cmp.Or(msg.Header.Get(jetstream.MsgIDHeader), rand.Text()), subject: msg.Subject, data: msg.Data}
	for name := range msg.Header {
		m.headers = append(m.headers, outgoingHeader{name, msg.Header.Get(name)})
	}
	result, err := p.round(ctx, []outgoing{m}, nil)
	if err == nil && result.stored == 0 && !result.duplicate {
		return fmt.Errorf("publish to stream %s: what a Nats-Expected header asks for does not hold", to.Config.Name)
	}
	return err
}

func (p Publish) publishPlain(ctx context.Context, msg *nats.Msg) error {
	conn, err := p.NATS.Conn(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	old := conn.LastError()
	if err := conn.PublishMsg(msg); err != nil {
		return err
	}
	if err := conn.FlushWithContext(ctx); err != nil {
		return err
	}
	return publishDenied(conn, old, msg.Subject)
}

// hasJetStream tells a server whose JetStream is not answering from one that has none.
func hasJetStream(conn *nats.Conn) bool {
	enabled, _ := conn.ConnectedServerJetStream()
	return enabled
}

// appendBody appends text and bytes as they are, and any other value as JSON.
func appendBody(dst []byte, v item.Value) []byte {
	if kind := v.Kind(); kind == item.KindText || kind == item.KindBytes {
		return v.AppendText(dst)
	}
	return v.AppendJSON(dst)
}
