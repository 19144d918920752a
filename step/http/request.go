package http

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/batchd/batchd/internal/capture"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// The results of a [Request]. The body is its value if it is JSON, and otherwise its text.
const (
	Status = step.Key[int]("status")
	Body   = step.Key[item.Value]("body")
)

// A Request is a tasklet that makes one request, at least once. Any status but 2xx is an error.
type Request struct {
	URL     string            `yaml:"url" as:"url" short:"true" required:"true" doc:"The address. A user and password in it are sent as basic authentication."`
	Method  string            `yaml:"method" default:"POST with a body, else GET" doc:"The method."`
	Headers map[string]string `yaml:"headers" as:"header" doc:"Headers for the request."`
	Body    item.Value        `yaml:"body" doc:"Text is sent as it is, and any other value as JSON."`
	Timeout time.Duration     `yaml:"timeout" default:"30s" doc:"The longest that the request may take. One that takes longer is an outage, and is sent again."`
}

// Validate checks the settings, with no I/O.
func (r Request) Validate() error {
	_, err := r.endpoint()
	return err
}

func (r Request) endpoint() (*endpoint, error) {
	method := http.MethodPost
	if r.Body.Kind() == item.KindNull {
		method = http.MethodGet
	}
	return newEndpoint(cmp.Or(r.Method, method), r.URL, r.Headers, r.Timeout)
}

// Call implements a tasklet.
func (r Request) Call(ctx context.Context, x *step.Execution) (step.Repeat, error) {
	e, err := r.endpoint()
	if err != nil {
		return step.Finished, err
	}
	defer e.close()
	body, header := r.body()
	answer, err := e.send(ctx, body, header)
	if step.ClassOf(err) == step.ClassBad {
		err = step.Fatal(err) // There is no item to blame.
	}
	if err = cmp.Or(err, answer.cut); err != nil {
		return step.Finished, err
	}
	return step.Finished, errors.Join(Status.Set(x.Result, answer.status), answer.body.Store(x, Body, valueOrText))
}

func (r Request) body() ([]byte, http.Header) {
	switch r.Body.Kind() {
	case item.KindNull:
		return nil, nil
	case item.KindText:
		return r.Body.AppendText(nil), http.Header{"Content-Type": {"text/plain; charset=utf-8"}}
	}
	return r.Body.AppendJSON(nil), http.Header{"Content-Type": {"application/json"}}
}

func valueOrText(body []byte) item.Value {
	if v, err := item.ParseJSON(body); err == nil {
		return v
	}
	return capture.Text(body)
}
