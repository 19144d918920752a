package stream_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

// A readerRig has a stream ORDERS on orders.>, and plays the engine's part for a reader of it.
type readerRig struct {
	t      *testing.T
	server *natstest.Server
	orders jetstream.Stream
	source stream.Reader
	x      *step.Execution
	// saved is the checkpoint of a sink that keeps one.
	saved     step.Checkpoint
	published int
}

func newReaderRig(t *testing.T, config jetstream.StreamConfig, configure ...func(*server.Options)) *readerRig {
	return readerRigOn(t, natstest.Start(t, configure...), config)
}

func readerRigOn(t *testing.T, server *natstest.Server, config jetstream.StreamConfig) *readerRig {
	config.Name, config.Subjects = "ORDERS", []string{"orders.>"}
	return &readerRig{
		t: t, server: server, orders: server.CreateStream(config), x: readerExecution(), saved: step.Checkpoint{Target: "sink"},
		source: stream.Reader{NATS: readerClient(t, server.URL()), Subject: []string{"orders.>"}},
	}
}

func readerClient(t testing.TB, url string) *stream.Client {
	client := stream.NewClient(stream.Dial(url, nats.ReconnectWait(10*time.Millisecond), nats.ReconnectJitter(0, 0)))
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func readerExecution() *step.Execution {
	return &step.Execution{
		Namespace: "batchd", JobName: "orders", StepName: "load", RunID: "run1",
		Context: step.NewContext(nil), JobContext: step.NewContext(nil), Result: step.NewContext(nil),
	}
}

// eachRetention runs a test on each kind of stream.
func eachRetention(t *testing.T, test func(*testing.T, *readerRig), kinds ...jetstream.RetentionPolicy) {
	t.Parallel()
	if len(kinds) == 0 {
		kinds = []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy, jetstream.WorkQueuePolicy}
	}
	for _, kind := range kinds {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			test(t, newReaderRig(t, jetstream.StreamConfig{Retention: kind}))
		})
	}
}

func (r *readerRig) ctx() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	r.t.Cleanup(cancel)
	return ctx
}

func (r *readerRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *readerRig) prepare() {
	r.t.Helper()
	r.must(r.source.Prepare(r.ctx(), r.x))
}

// send publishes n messages, each of which holds its own sequence.
func (r *readerRig) send(subject string, n int) {
	r.server.PublishEach(n, func(i int) (string, string) { return subject, strconv.Itoa(r.published + i + 1) })
	r.published += n
}

func (r *readerRig) open() step.Reader[item.Item] {
	r.t.Helper()
	reader, err := r.source.Open(r.ctx(), r.x, r.saved)
	r.must(err)
	return reader
}

func (r *readerRig) read(reader step.Reader[item.Item], items int) step.Batch[item.Item] {
	r.t.Helper()
	batch, err := reader.Read(r.ctx(), step.Limit{Items: items, Bytes: 8 << 20, Wait: 10 * time.Millisecond})
	r.must(err)
	return batch
}

func (r *readerRig) commit(batch step.Batch[item.Item]) {
	r.t.Helper()
	if r.saved.Position = batch.End; batch.Ack != nil {
		r.must(batch.Ack(r.ctx()))
	}
}

// drain reads and commits to the end of the run, and returns the sequences read. The next is a new run.
func (r *readerRig) drain() (sequences []uint64) {
	r.t.Helper()
	reader := r.open()
	defer reader.Close()
	for last := false; !last; {
		batch := r.read(reader, 1000)
		r.commit(batch)
		sequences, last = append(sequences, batch.Sequences...), batch.Last
	}
	r.x = readerExecution()
	return sequences
}

// wantDrain drains, and expects the sequences from first to last.
func (r *readerRig) wantDrain(first, last uint64) {
	r.t.Helper()
	var want []uint64
	for sequence := first; sequence <= last; sequence++ {
		want = append(want, sequence)
	}
	if got := r.drain(); !slices.Equal(got, want) {
		r.t.Fatalf("read %d messages %v, want sequences %d to %d", len(got), got[:min(len(got), 20)], first, last)
	}
}

func (r *readerRig) wantRefusal(words ...string) {
	r.t.Helper()
	unsaved := *r.x // What a failed Open puts in the context is dropped.
	unsaved.Context = step.NewContext(r.x.Context.Values())
	reader, err := r.source.Open(r.ctx(), &unsaved, r.saved)
	if err == nil {
		_ = reader.Close()
	}
	wantReaderFailure(r.t, err, words...)
}

func wantReaderFailure(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil || step.ClassOf(err) == step.ClassOutage {
		t.Fatalf("got %v, want a failure that says %q", err, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("%q does not say %q", err, word)
		}
	}
}

func (r *readerRig) seek(to string) {
	r.t.Helper()
	position, err := r.source.Seek(r.ctx(), r.x, to)
	r.must(err)
	r.saved.Position, r.saved.Rewound = position, false
}

func (r *readerRig) consumer() *jetstream.ConsumerInfo {
	r.t.Helper()
	consumer, err := r.orders.Consumer(r.ctx(), "orders-load")
	r.must(err)
	return consumer.CachedInfo()
}

func (r *readerRig) createConsumer(config jetstream.ConsumerConfig) jetstream.Consumer {
	r.t.Helper()
	config.Durable = "orders-load"
	consumer, err := r.orders.CreateConsumer(r.ctx(), config)
	r.must(err)
	return consumer
}

func (r *readerRig) state() jetstream.StreamState {
	r.t.Helper()
	info, err := r.orders.Info(r.ctx())
	r.must(err)
	return info.State
}

func (r *readerRig) storedAt(sequence uint64) string {
	r.t.Helper()
	msg, err := r.orders.GetMsg(r.ctx(), sequence)
	r.must(err)
	return msg.Time.Format(time.RFC3339Nano)
}
