package batchtest

import (
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/stream"
)

// Stream creates a stream on the kit's server.
func (k *Kit) Stream(name string, subjects ...string) {
	k.t.Helper()
	k.check(stream.Declare(k.t.Context(), k.NATS, name, stream.Spec{Subjects: subjects}))
}

// Publish stores messages of one line each in the stream that takes the subject.
func (k *Kit) Publish(subject string, bodies ...string) {
	k.t.Helper()
	_, err := stream.PublishLines(k.t.Context(), k.NATS, subject, strings.NewReader(strings.Join(bodies, "\n")))
	k.check(err)
}

// Messages returns the bodies of all that a stream holds.
func (k *Kit) Messages(name string) (bodies []string) {
	k.t.Helper()
	ctx := k.t.Context()
	js, err := k.NATS.JetStream(ctx)
	k.check(err)
	s, err := js.Stream(ctx, name)
	k.check(err)
	state := s.CachedInfo().State
	for sequence := max(state.FirstSeq, 1); sequence <= state.LastSeq; sequence++ {
		message, err := s.GetMsg(ctx, sequence)
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			k.check(err)
			bodies = append(bodies, string(message.Data))
		}
	}
	return bodies
}
