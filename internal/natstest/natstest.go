// Package natstest runs real NATS servers for tests, on free loopback ports. They end with the test.
package natstest

import (
	"context"
	"net"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const patience = 30 * time.Second

// A Server has JetStream, and keeps its port and its folder across restarts.
type Server struct {
	// Dir holds the streams.
	Dir string

	t      testing.TB
	port   int
	launch func() (stop func())
	stop   func()
	nats   *server.Server
}

// Start runs a server in this process. Each configure function may change its options.
func Start(t testing.TB, configure ...func(*server.Options)) *Server {
	t.Helper()
	s := &Server{Dir: t.TempDir(), t: t, port: server.RANDOM_PORT}
	s.launch = func() func() {
		options := &server.Options{Host: "127.0.0.1", Port: s.port, JetStream: true, StoreDir: s.Dir, NoSigs: true}
		for _, change := range configure {
			change(options)
		}
		running, err := server.NewServer(options)
		s.must(err)
		running.Start()
		if !running.ReadyForConnections(patience) {
			t.Fatal("the NATS server did not start")
		}
		s.nats, s.port = running, running.Addr().(*net.TCPAddr).Port
		return func() {
			running.Shutdown()
			running.WaitForShutdown()
		}
	}
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// StartProgram runs a nats-server binary as a process of its own, which Stop kills without warning.
func StartProgram(t testing.TB, program string) *Server {
	t.Helper()
	s := &Server{Dir: t.TempDir(), t: t}
	reserved := listen(t)
	s.port = reserved.Addr().(*net.TCPAddr).Port
	s.must(reserved.Close())
	s.launch = func() func() {
		cmd := exec.Command(program, "-js", "-a", "127.0.0.1", "-p", strconv.Itoa(s.port), "-sd", s.Dir)
		s.must(cmd.Start())
		stop := func() {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
		for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
			conn, err := nats.Connect(s.URL())
			if err == nil {
				conn.Close()
				return stop
			}
			if time.Now().After(deadline) {
				stop()
				t.Fatalf("%s did not start: %v", program, err)
			}
		}
	}
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// URL returns the server's address.
func (s *Server) URL() string { return "nats://" + s.address() }

func (s *Server) address() string { return "127.0.0.1:" + strconv.Itoa(s.port) }

// Stop stops the server, if it is running.
func (s *Server) Stop() {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Restart stops the server if it is running, and starts it again.
func (s *Server) Restart() {
	s.Stop()
	s.stop = s.launch()
}

// LameDuck shuts a server of [Start] down as an operator would, with notice to its clients.
func (s *Server) LameDuck() {
	s.nats.LameDuckShutdown()
	s.Stop()
}

// Conn returns a new connection that reconnects quickly, and closes with the test.
func (s *Server) Conn(opts ...nats.Option) *nats.Conn {
	s.t.Helper()
	own := []nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(10 * time.Millisecond), nats.ReconnectJitter(0, 0)}
	conn, err := nats.Connect(s.URL(), append(own, opts...)...)
	s.must(err)
	s.t.Cleanup(conn.Close)
	return conn
}

// JetStream returns the JetStream API on a new connection.
func (s *Server) JetStream() jetstream.JetStream {
	s.t.Helper()
	js, err := jetstream.New(s.Conn())
	s.must(err)
	return js
}

// CreateStream creates a stream.
func (s *Server) CreateStream(config jetstream.StreamConfig) jetstream.Stream {
	s.t.Helper()
	stream, err := s.JetStream().CreateStream(context.Background(), config)
	s.must(err)
	return stream
}

// Publish stores one message for each body, in order.
func (s *Server) Publish(subject string, bodies ...string) {
	s.t.Helper()
	s.PublishEach(len(bodies), func(i int) (string, string) { return subject, bodies[i] })
}

// PublishEach stores message(0) to message(n-1), in order.
func (s *Server) PublishEach(n int, message func(i int) (subject, body string)) {
	s.t.Helper()
	js := s.JetStream()
	defer js.Conn().Close()
	unconfirmed := 0
	for i := range n {
		subject, body := message(i)
		// The server drops what outruns its queue, so wait for it about once a megabyte.
		if unconfirmed += len(body) + 200; unconfirmed < 1<<20 && i < n-1 {
			s.must(js.Conn().Publish(subject, []byte(body)))
			continue
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		_, err := js.Publish(ctx, subject, []byte(body))
		cancel()
		s.must(err)
		unconfirmed = 0
	}
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
