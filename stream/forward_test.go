package stream_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

func TestForwardKeepsTheItemAndSendsItOnce(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{MaxMsgSize: 4000})
	items := []step.Skipped{
		{Err: errors.New("not\r\nJSON"), Phase: step.ReadPhase, Origin: step.Origin{
			Where: "ORDERS sequence 7", Sequence: 7, Subject: "orders.new", Data: []byte("{\xff"), Layout: []byte(`{"names":["a  b"]}`),
			Headers: nats.Header{"Trace": {"a", "b"}, "Nats-Expected-Stream": {"ORDERS"}, "Nats-Msg-Id": {"7"}, "Batchd-Error": {"old"}},
		}},
		{Err: errors.New("too large"), Origin: step.Origin{Where: "ORDERS sequence 8", Data: make([]byte, 5000)}},
	}
	forward := stream.Forward(r.client, "out.bad")
	for _, generation := range []uint64{1, 1} {
		r.must(forward(t.Context(), readerExecution(), step.Checkpoint{Key: "k", Generation: generation}, items))
		items[0].Index++
	}
	r.holds("out.bad {\xff", "out.bad ")
	msgs := r.messages()
	for name, want := range map[string]string{
		"Trace": "a,b", "Nats-Expected-Stream": "", "Batchd-Error": "not JSON", "Batchd-Phase": "read", "Batchd-Job": "orders",
		"Batchd-Origin": "ORDERS sequence 7", "Batchd-Subject": "orders.new", "Batchd-Sequence": "7", "Batchd-Layout": `{"names":["a  b"]}`,
	} {
		if got := strings.Join(msgs[0].Header[name], ","); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if omitted := msgs[1].Header.Get("Batchd-Omitted"); omitted != "5000" {
		t.Errorf("the large item says %q", omitted)
	}

	r.must(forward(t.Context(), readerExecution(), step.Checkpoint{Key: "k", Generation: 2}, items[:1]))
	r.holds("out.bad {\xff", "out.bad ", "out.bad {\xff") // After a seek it is a new failure.
}

func TestForwardToAFullOrMissingStreamHoldsTheChunkBack(t *testing.T) {
	t.Parallel()
	srv := natstest.Start(t)
	r := newWriteRig(t, srv, jetstream.StreamConfig{})
	orders := srv.CreateStream(jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders"}})
	srv.Publish("orders", "1", "{", "2")
	r.opts.Skip = step.Skip{Limit: 1, Forward: stream.Forward(r.client, "dead")}
	load := step.Copy("load", stream.Reader{NATS: r.client, Subject: []string{"orders"}, Consumer: "load"}, r.writer, r.opts)
	acked := func() uint64 {
		consumer, err := orders.Consumer(t.Context(), "load")
		r.must(err)
		return consumer.CachedInfo().AckFloor.Stream
	}
	held := func(want string) {
		cp, err := r.start(load)
		if r.fails(err, want); cp.Counts.Read != 0 || acked() != 0 || r.prefix() != 0 {
			t.Fatalf("moved on to %+v, with %d acked and %d written", cp.Counts, acked(), r.prefix())
		}
	}
	held("no stream stores subject dead")
	dead := srv.CreateStream(jetstream.StreamConfig{Name: "DEAD", Subjects: []string{"dead"}, MaxMsgs: 1, Discard: jetstream.DiscardNew})
	srv.Publish("dead", "earlier")
	held("the stream is full")

	r.must(dead.Purge(t.Context()))
	cp, err := r.start(load)
	r.must(err)
	letter, err := dead.GetLastMsgForSubject(t.Context(), "dead")
	if r.must(err); string(letter.Data) != "{" || cp.Counts.Skipped != 1 || r.prefix() != 2 {
		t.Errorf("forwarded %q, with %+v", letter.Data, cp.Counts)
	}
	testenv.Eventually(t, "the ack", func() bool { return acked() == 3 })
}
