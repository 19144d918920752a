package faults

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A natsServer is a process of its own, so that it can be killed.
type natsServer struct {
	t       *testing.T
	command proctest.Command
	port    int
	process *proctest.Process
	// js is the test's own connection.
	js jetstream.JetStream
}

func startNATS(t *testing.T) *natsServer {
	t.Helper()
	s := &natsServer{t: t, command: proctest.Command{Binary: proctest.Build(t, "github.com/nats-io/nats-server/v2"), Dir: t.TempDir()}}
	s.port = testenv.FreePort(t)
	s.start()
	return s
}

func (s *natsServer) url() string { return fmt.Sprintf("nats://127.0.0.1:%d", s.port) }

func (s *natsServer) start() {
	s.t.Helper()
	s.process = s.command.Start(s.t, "-js", "-a", "127.0.0.1", "-p", strconv.Itoa(s.port), "-sd", ".")
	s.process.Await("Server is ready")
	conn, err := nats.Connect(s.url(), nats.NoReconnect(), nats.Timeout(time.Minute))
	must(s.t, err)
	s.t.Cleanup(conn.Close)
	s.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	must(s.t, err)
}

func (s *natsServer) restart(signal syscall.Signal) {
	s.t.Helper()
	s.process.Signal(signal)
	s.process.Wait()
	s.start()
}

func (s *natsServer) createStream(config jetstream.StreamConfig) {
	s.t.Helper()
	_, err := s.js.CreateStream(s.t.Context(), config)
	must(s.t, err)
}

func (s *natsServer) stream(name string) jetstream.Stream {
	s.t.Helper()
	stream, err := s.js.Stream(s.t.Context(), name)
	must(s.t, err)
	return stream
}

// publish stores a message in the input stream for each line.
func (s *natsServer) publish(lines []string) {
	s.t.Helper()
	const subject = "in.items"
	for i, line := range lines {
		if i%2000 != 0 && i < len(lines)-1 {
			must(s.t, s.js.Conn().Publish(subject, []byte(line)))
			continue
		}
		_, err := s.js.Publish(s.t.Context(), subject, []byte(line)) // The server drops what outruns it.
		must(s.t, err)
	}
}

// messages returns all that a stream holds, a line each.
func (s *natsServer) messages(name string) []byte {
	s.t.Helper()
	consumer, err := s.stream(name).CreateConsumer(s.t.Context(), jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy})
	must(s.t, err)
	var lines []byte
	for left := int(consumer.CachedInfo().NumPending); left > 0; {
		batch, err := consumer.Fetch(min(left, 5000))
		must(s.t, err)
		for message := range batch.Messages() {
			lines, left = append(append(lines, message.Data()...), '\n'), left-1
		}
		must(s.t, batch.Error())
	}
	return lines
}
