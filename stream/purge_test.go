package stream_test

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

func TestPurgeRemovesThroughASequenceAndNoMore(t *testing.T) {
	t.Parallel()
	srv := natstest.Start(t)
	r := newWriteRig(t, srv, jetstream.StreamConfig{})
	srv.PublishEach(5, func(i int) (string, string) { return "out." + "ab"[i%2:][:1], strconv.Itoa(i + 1) })
	purge := func(p stream.Purge) error {
		p.NATS = r.client
		_, err := p.Call(t.Context(), readerExecution())
		return err
	}
	r.fails(purge(stream.Purge{Stream: "OUT"}), "through is missing")
	r.fails(purge(stream.Purge{Stream: "OUT", Through: new(uint64(6))}), "ends at sequence 5")
	r.fails(purge(stream.Purge{Stream: "GONE", Through: new(uint64(1))}), "there is no stream GONE")
	r.must(purge(stream.Purge{Stream: "OUT", Through: new(uint64(0))}))
	r.holds("out.a 1", "out.b 2", "out.a 3", "out.b 4", "out.a 5")
	r.must(purge(stream.Purge{Subject: "out.a", Through: new(uint64(3))}))
	r.holds("out.b 2", "out.b 4", "out.a 5")
	for range 2 {
		r.must(purge(stream.Purge{Stream: "OUT", Through: new(uint64(4))}))
		r.holds("out.a 5")
	}
}

func TestPurgeKeepsWhatTheRunDidNotRead(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		reader  stream.Reader
		subject string
		kept    []string
	}{
		"everything read":       {stream.Reader{Stream: "IN"}, "", nil},
		"other subjects":        {stream.Reader{Subject: []string{"in.a.*"}}, "", []string{"2", "4"}},
		"a wider subject":       {stream.Reader{Subject: []string{"in.a.*"}}, "in.>", []string{"2", "4"}},
		"a crossing subject":    {stream.Reader{Subject: []string{"in.a.*"}}, "in.*.x", []string{"2", "3", "4"}},
		"an unrelated subject":  {stream.Reader{Subject: []string{"in.a.*"}}, "in.b.>", []string{"1", "3", "5"}},
		"after a range":         {stream.Reader{Stream: "IN", Until: "3"}, "", []string{"4", "5"}},
		"messages before start": {stream.Reader{Stream: "IN", Start: "3"}, "", []string{"1", "2", "3", "4", "5"}},
		"messages before range": {stream.Reader{Stream: "IN", From: "3"}, "", []string{"1", "2", "3", "4", "5"}},
	} {
		t.Run(name, func(t *testing.T) {
			kit := batchtest.New(t)
			kit.Stream("IN", "in.>")
			for i, subject := range []string{"in.a.x", "in.b.x", "in.a.y", "in.b.y", "in.a.x"} {
				kit.Publish(subject, strconv.Itoa(i+1))
			}
			test.reader.NATS = kit.NATS
			run := kit.Run(job.Job{Name: "archive", Steps: []step.Step{
				step.Copy("drain", test.reader, &batchtest.Sink[item.Item]{}, step.Options{}),
				step.Tasklet("purge", func(ctx context.Context, x *step.Execution) (step.Repeat, error) {
					return stream.Purge{NATS: kit.NATS, Stream: "IN", Subject: test.subject, Through: new(uint64(5))}.Call(ctx, x)
				}),
			}})
			if got := kit.Messages("IN"); run.Status != job.Completed || !slices.Equal(got, test.kept) {
				t.Errorf("the stream keeps %v, want %v; the run's error is %q", got, test.kept, run.Error)
			}
		})
	}
}

func TestPurgeKeepsWhatEarlierRunsPassedOver(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"start", "seek"} {
		t.Run(way, func(t *testing.T) {
			kit := batchtest.New(t)
			kit.Stream("IN", "in.>")
			kit.Publish("in.x", "1", "2")
			reader := stream.Reader{NATS: kit.NATS, Stream: "IN"}
			if way == "start" {
				reader.Start = "new"
			}
			archive := job.Job{Name: "archive", Steps: []step.Step{
				step.Copy("drain", reader, &batchtest.Sink[item.Item]{}, step.Options{}),
				step.Tasklet("purge", func(ctx context.Context, x *step.Execution) (step.Repeat, error) {
					return stream.Purge{NATS: kit.NATS, Stream: "IN", Through: new(x.Steps["drain"].LastSequence)}.Call(ctx, x)
				}),
			}}
			if way == "seek" {
				runner := kit.Runner(archive)
				if _, err := runner.Seek(t.Context(), "archive", job.Seek{To: "last"}); err != nil {
					t.Fatal(err)
				}
			}
			kit.Run(archive)
			kit.Publish("in.x", "3")
			run := kit.Run(archive)
			if got := kit.Messages("IN"); run.Status != job.Completed || run.Step("drain").Read != 1 || !slices.Equal(got, []string{"1", "2", "3"}) {
				t.Errorf("the stream keeps %v after %+v", got, run)
			}
		})
	}
}
