package http

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

const idempotencyKey = "Idempotency-Key"

// A Writer sends each chunk as one JSON array, at least once. A request that is repeated has the same
// Idempotency-Key and the same items, so a server that honours the key takes each item once.
type Writer struct {
	URL     string            `yaml:"url" as:"url" short:"true" required:"true" doc:"Where to send the items. A user and password in it are sent as basic authentication."`
	Method  string            `yaml:"method" default:"POST" doc:"The method, such as POST, PUT or PATCH."`
	Headers map[string]string `yaml:"headers" as:"header" doc:"Headers for each request."`
	Timeout time.Duration     `yaml:"timeout" default:"30s" doc:"The longest that one request may take. One that takes longer is an outage, and is sent again."`
}

// Validate checks the settings, with no I/O.
func (w Writer) Validate() error {
	_, err := w.endpoint()
	return err
}

func (w Writer) endpoint() (*endpoint, error) {
	e, err := newEndpoint(cmp.Or(w.Method, http.MethodPost), w.URL, w.Headers, w.Timeout)
	switch {
	case err != nil:
		return nil, err
	case e.method == http.MethodGet || e.method == http.MethodHead:
		return nil, fmt.Errorf("method %s carries no items: use POST, PUT or PATCH", e.method)
	case e.header.Values(idempotencyKey) != nil:
		return nil, errors.New("headers: leave Idempotency-Key out, as each request gets its own")
	}
	return e, nil
}

// Open implements [step.Sink].
func (w Writer) Open(_ context.Context, _ *step.Execution, saved step.Checkpoint) (step.Writer[item.Item], step.Checkpoint, error) {
	e, err := w.endpoint()
	if err != nil {
		return nil, saved, err
	}
	return &sender{endpoint: e, scope: fmt.Appendf(nil, "%q %d ", saved.Key, saved.Generation)}, saved, nil
}

type sender struct {
	*endpoint
	// scope names the way through the input within which sequences name items.
	scope []byte
}

func (s *sender) Encode(items []item.Item, sequences []uint64) (step.Write, error) {
	// Item i is all[starts[i]:starts[i+1]], with the [ or comma before it.
	all, starts := []byte{'['}, make([]int, len(items)+1)
	for i, it := range items {
		all = append(it.AppendJSON(all), ',')
		starts[i+1] = len(all) - 1
	}
	all[len(all)-1] = ']'
	return func(ctx context.Context, from, to int) error {
		body := all
		if to-from < len(items) {
			body = slices.Concat([]byte{'['}, all[starts[from]+1:starts[to]], []byte{']'})
		}
		_, err := s.send(ctx, body, http.Header{"Content-Type": {"application/json"}, idempotencyKey: {s.key(sequences[from:to], body)}})
		return err
	}, nil
}

// key covers every sequence, as two requests with the same first and last may differ in between. It covers
// the body, or after an edit of the job or its input a server would drop new items as a repeat.
func (s *sender) key(sequences []uint64, body []byte) string {
	content := sha256.Sum256(body)
	name := slices.Concat(s.scope, content[:])
	for _, sequence := range sequences {
		name = binary.BigEndian.AppendUint64(name, sequence)
	}
	sum := sha256.Sum256(name)
	return hex.EncodeToString(sum[:16])
}

func (s *sender) Commit(context.Context, *step.Checkpoint) error { return nil }
func (s *sender) Resends()                                       {}

func (s *sender) Close() error {
	s.close()
	return nil
}
