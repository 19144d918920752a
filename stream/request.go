package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// Request is a tasklet that sends a message and waits for the answer, which is its result "reply": the
// value if the answer is JSON, and otherwise its text. An answer with the error headers of a NATS service
// fails the step.
type Request struct {
	NATS    *Client           `yaml:"-"`
	Subject string            `yaml:"subject" as:"subject" required:"true" doc:"The subject of the request."`
	Data    item.Value        `yaml:"data" doc:"The body. Text is sent as it is, and any other value as JSON."`
	Headers map[string]string `yaml:"headers" as:"header" doc:"Headers for the request."`
	Timeout time.Duration     `yaml:"timeout" default:"30s" doc:"How long to wait for the reply. A request that is not answered in time is an outage, and is sent again."`
}

func (r Request) publish() Publish {
	return Publish{Subject: r.Subject, Data: r.Data, Headers: r.Headers}
}

// Validate checks the settings, with no I/O.
func (r Request) Validate() error {
	if r.Timeout < 0 {
		return errors.New("timeout cannot be negative")
	}
	return r.publish().Validate()
}

// Call implements a tasklet.
func (r Request) Call(ctx context.Context, x *step.Execution) (step.Repeat, error) {
	if err := r.Validate(); err != nil {
		return step.Finished, err
	}
	reply, err := r.send(ctx)
	if err == nil {
		err = requestFailure(reply.Header)
	}
	if err == nil {
		err = step.Key[json.RawMessage]("reply").Set(x.Result, bodyAsJSON(reply.Data))
	}
	if err != nil {
		return step.Finished, fmt.Errorf("request to %s: %w", r.Subject, err)
	}
	return step.Finished, nil
}

func (r Request) send(ctx context.Context) (*nats.Msg, error) {
	msg, err := r.publish().message()
	if err != nil {
		return nil, err
	}
	conn, err := r.NATS.Conn(ctx)
	if err != nil {
		return nil, err
	}
	timeout, old := cmp.Or(r.Timeout, 30*time.Second), conn.LastError()
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := conn.RequestMsgWithContext(waiting, msg)
	switch denied := publishDenied(conn, old, r.Subject); {
	case err == nil:
		return reply, nil
	case denied != nil:
		return nil, Classify(denied)
	case errors.Is(err, nats.ErrNoResponders):
		return nil, step.Outage(errors.New("nothing is listening: check the subject, and that the service is running"))
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return nil, step.Outage(fmt.Errorf("no reply within %s: raise timeout if the service needs longer", timeout))
	}
	return nil, Classify(err)
}

func requestFailure(header nats.Header) error {
	text, code := header.Get(micro.ErrorHeader), header.Get(micro.ErrorCodeHeader)
	if text == "" && code == "" {
		return nil
	}
	return fmt.Errorf("the service answered with error %s: %s", cmp.Or(code, "(no code)"), strconv.Quote(text))
}

func bodyAsJSON(data []byte) json.RawMessage {
	value, err := item.ParseJSON(data)
	switch {
	case err == nil:
	case utf8.Valid(data):
		value = item.Text(string(data))
	default:
		value = item.Bytes(data)
	}
	return value.AppendJSON(nil)
}
