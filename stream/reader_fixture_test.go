package stream_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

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
