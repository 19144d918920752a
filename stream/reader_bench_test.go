package stream_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

// BenchmarkReader drains and acks a stream on a server of its own process: $BATCHD_NATS_SERVER, or nats-server.
func BenchmarkReader(b *testing.B) {
	program := testenv.Program(b, cmp.Or(os.Getenv("BATCHD_NATS_SERVER"), "nats-server"))
	for _, c := range []struct {
		name                         string
		messages, size, oneIn, chunk int
		retention                    jetstream.RetentionPolicy
	}{
		{"200B", 500_000, 200, 1, 5000, jetstream.LimitsPolicy},
		{"20B", 500_000, 20, 1, 5000, jetstream.LimitsPolicy},
		{"500KB", 400, 500_000, 1, 5000, jetstream.LimitsPolicy},
		{"OneIn1000", 500_000, 200, 1000, 5000, jetstream.LimitsPolicy},
		{"ChunksOfOne", 100_000, 200, 1, 1, jetstream.LimitsPolicy},
		{"Interest", 100_000, 200, 1, 5000, jetstream.InterestPolicy},
		{"WorkQueue", 100_000, 200, 1, 5000, jetstream.WorkQueuePolicy},
	} {
		b.Run(c.name, func(b *testing.B) {
			server := natstest.StartProgram(b, program)
			server.CreateStream(jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}, Retention: c.retention})
			reader := stream.Reader{NATS: readerClient(b, server.URL()), Subject: []string{"orders.new"}}
			note := strings.Repeat("x", max(c.size-20, 0))
			for round := 0; b.Loop(); round++ {
				b.StopTimer()
				x := readerExecution()
				if c.retention == jetstream.LimitsPolicy {
					x.StepName = fmt.Sprint("round", round)
				}
				if err := reader.Prepare(b.Context(), x); err != nil {
					b.Fatal(err)
				}
				if round == 0 || c.retention != jetstream.LimitsPolicy {
					server.PublishEach(c.messages, func(i int) (string, string) {
						return [2]string{"orders.new", "orders.old"}[min(i%c.oneIn, 1)], fmt.Sprintf(`{"id":%d,"n":"%s"}`, i, note)
					})
				}
				b.StartTimer()
				if read := drainAndAck(b, reader, x, c.chunk); read != c.messages/c.oneIn {
					b.Fatalf("read %d messages", read)
				}
			}
			b.ReportMetric(float64(b.N*c.messages)/b.Elapsed().Seconds(), "msgs/s")
		})
	}
}

func drainAndAck(b *testing.B, source stream.Reader, x *step.Execution, chunk int) (read int) {
	reader, err := source.Open(b.Context(), x, step.Checkpoint{})
	if err != nil {
		b.Fatal(err)
	}
	defer reader.Close()
	acks, acked := make(chan func(context.Context) error, 4), make(chan error)
	go func() {
		var err error
		for ack := range acks {
			err = cmp.Or(err, ack(b.Context()))
		}
		acked <- err
	}()
	for last := false; !last; {
		batch, err := reader.Read(b.Context(), step.Limit{Items: chunk, Bytes: 8 << 20, Wait: 50 * time.Millisecond})
		if err != nil {
			b.Fatal(err)
		}
		if read, last = read+len(batch.Items), batch.Last; batch.Ack != nil {
			acks <- batch.Ack
		}
	}
	close(acks)
	if err := <-acked; err != nil {
		b.Fatal(err)
	}
	return read
}
