package stream_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

// A writeRig is a server with the stream OUT, and a step's state.
type writeRig struct {
	t      testing.TB
	js     jetstream.JetStream
	out    jetstream.Stream
	client *stream.Client
	writer stream.Writer
	opts   step.Options
	state  writeStore
	run    string
	emit   func(step.Event)
}

func newWriteRig(t testing.TB, srv *natstest.Server, config jetstream.StreamConfig) *writeRig {
	config.Name, config.Subjects = "OUT", []string{"out.>"}
	r := &writeRig{
		t: t, js: srv.JetStream(), out: srv.CreateStream(config), client: readerClient(t, srv.URL()), run: "run1",
		opts: step.Options{Size: 500, Retry: step.Retry{Attempts: 1}},
	}
	r.writer = stream.Writer{NATS: r.client, Subject: "out.x"}
	return r
}

// eachWriteTarget runs a test on each way of publishing.
func eachWriteTarget(t *testing.T, config jetstream.StreamConfig, test func(*testing.T, *writeRig)) {
	t.Run("chain", func(t *testing.T) { test(t, newWriteRig(t, natstest.Start(t), config)) })
	t.Run("batches", func(t *testing.T) {
		config := config
		config.AllowAtomicPublish = true
		test(t, newWriteRig(t, natstest.Start(t, func(o *server.Options) { o.SyncAlways = true }), config))
	})
	t.Run("installed server", func(t *testing.T) {
		test(t, newWriteRig(t, natstest.StartProgram(t, testenv.Program(t, "nats-server", "/usr/sbin")), config))
	})
}

var errWriteCrash = errors.New("crash")

// A writeStore is a state store that can fail in place of a save.
type writeStore struct {
	data    []byte
	crash   func(step.Checkpoint) bool
	skipped []step.Skipped
}

func (s *writeStore) Load(context.Context) (cp step.Checkpoint, err error) {
	if s.data != nil {
		err = json.Unmarshal(s.data, &cp)
	}
	return cp, err
}

func (s *writeStore) Save(_ context.Context, cp step.Checkpoint) (err error) {
	if s.crash != nil && s.crash(cp) {
		s.crash = nil
		return errWriteCrash
	}
	s.data, err = json.Marshal(cp)
	return err
}

func (s *writeStore) SaveSkipped(_ context.Context, items []step.Skipped) error {
	s.skipped = append(s.skipped, items...)
	return nil
}

func (r *writeRig) start(s step.Step) (step.Checkpoint, error) {
	x := readerExecution()
	x.RunID = r.run
	return s.Run(r.t.Context(), x, step.Start{Store: &r.state, Key: "job.step", Emit: r.emit})
}

// count writes the numbers from 1 to n.
func (r *writeRig) count(n int) (step.Checkpoint, error) {
	number := func(_ context.Context, i int) (item.Item, error) { return item.New(item.Int(int64(i)), nil), nil }
	return r.start(step.Chunk("count", step.Range(1, n), number, r.writer, r.opts))
}

// documents writes JSON texts.
func (r *writeRig) documents(texts ...string) (step.Checkpoint, error) {
	parse := func(_ context.Context, text string) (item.Item, error) { return item.FromJSON([]byte(text), nil) }
	return r.start(step.Chunk("documents", step.List(texts...), parse, r.writer, r.opts))
}

// finish writes the numbers to n, and checks that the stream then holds each once, in order.
func (r *writeRig) finish(n int) {
	r.t.Helper()
	cp, err := r.count(n)
	r.must(err)
	if cp.Counts.Written != int64(n) {
		r.t.Errorf("counted %d as written, want %d", cp.Counts.Written, n)
	}
	if got := r.prefix(); got != n {
		r.t.Fatalf("the stream holds 1 to %d, want to %d", got, n)
	}
}

// prefix checks that the stream holds the numbers from 1 in order, among foreign messages, and returns the last.
func (r *writeRig) prefix() (n int) {
	r.t.Helper()
	for _, msg := range r.messages() {
		if body := strings.TrimSpace(string(msg.Data)); body != "foreign" {
			if n++; body != strconv.Itoa(n) {
				r.t.Fatalf("message %d is %.20s", n, body)
			}
		}
	}
	return n
}

func (r *writeRig) messages() (msgs []*nats.Msg) {
	r.t.Helper()
	info, err := r.out.Info(r.t.Context())
	r.must(err)
	consumer, err := r.out.OrderedConsumer(r.t.Context(), jetstream.OrderedConsumerConfig{})
	r.must(err)
	it, err := consumer.Messages()
	r.must(err)
	defer it.Stop()
	for range info.State.Msgs {
		msg, err := it.Next(jetstream.NextMaxWait(30 * time.Second))
		r.must(err)
		msgs = append(msgs, &nats.Msg{Subject: msg.Subject(), Header: msg.Headers(), Data: msg.Data()})
	}
	return msgs
}

func (r *writeRig) foreign(n int) {
	r.t.Helper()
	for range n - 1 {
		r.must(r.js.Conn().Publish("out.x", []byte("foreign")))
	}
	_, err := r.js.Publish(r.t.Context(), "out.x", []byte("foreign"))
	r.must(err)
}

// amongPublishers runs f while another publisher keeps writing to the writer's subject. That one awaits
// each ack: at any fixed rate, it would bury a server that syncs to a slow disk.
func (r *writeRig) amongPublishers(f func()) {
	var stop atomic.Bool
	var other sync.WaitGroup
	defer other.Wait()
	defer stop.Store(true)
	other.Go(func() {
		for !stop.Load() {
			ctx, cancel := context.WithTimeout(r.t.Context(), time.Second) // A change of leader drops messages.
			_, _ = r.js.Publish(ctx, "out.x", []byte("foreign"))
			cancel()
			time.Sleep(200 * time.Microsecond)
		}
	})
	f()
}

func (r *writeRig) change(edit func(*jetstream.StreamConfig)) {
	r.t.Helper()
	config := r.out.CachedInfo().Config
	edit(&config)
	_, err := r.js.UpdateStream(r.t.Context(), config)
	r.must(err)
}

// outliveIDs waits until the stream, whose duplicate window is short, has forgotten all ids so far.
func (r *writeRig) outliveIDs() {
	r.t.Helper()
	id, stored := fmt.Sprint(time.Now().UnixNano()), 0
	testenv.Eventually(r.t, "the end of the duplicate window", func() bool {
		ack, err := r.js.Publish(r.t.Context(), "out.x", []byte("foreign"), jetstream.WithMsgID(id))
		if r.must(err); !ack.Duplicate {
			stored++
		}
		return stored == 2
	})
}

// open opens the writer with no engine, and returns a function that commits the numbers in a range.
func (r *writeRig) open() (commit func(from, to int) error) {
	r.t.Helper()
	x := readerExecution()
	x.Owner = rand.Text()
	w, cp, err := r.writer.Open(r.t.Context(), x, step.Checkpoint{Format: 1, Key: "k", Generation: 1})
	r.must(err)
	r.t.Cleanup(func() { _ = w.Close() })
	return func(from, to int) error {
		var items []item.Item
		var sequences []uint64
		for i := from; i <= to; i++ {
			items, sequences = append(items, item.New(item.Int(int64(i)), nil)), append(sequences, uint64(i))
		}
		write, err := w.Encode(items, sequences)
		r.must(err)
		r.must(write(r.t.Context(), 0, len(items)))
		cp.Serial++
		return w.Commit(r.t.Context(), &cp)
	}
}

func (r *writeRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *writeRig) fails(err error, want string) {
	r.t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		r.t.Fatalf("got error %v, want %q", err, want)
	}
}
