package control

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/batchd/batchd/job"
)

const (
	// maxSlow bounds the requests that are waiting for something, such as the end of a run.
	maxSlow = 1000
	// headerRoom is kept free in a reply for its error headers.
	headerRoom     = 1024
	maxDescription = 800
)

// A Server offers a Service on the control subjects of a namespace, as a NATS micro service.
type Server struct {
	conn    *nats.Conn
	service Service
	micro   micro.Service
	slots   chan struct{}
	refused func(subject string, err error)

	cancel   context.CancelFunc
	mu       sync.Mutex
	closed   bool
	handling sync.WaitGroup
}

// A ServerOption configures a [Server].
type ServerOption func(*Server)

// OnRefusal has f told why a plain publish failed, since its sender cannot be.
func OnRefusal(f func(subject string, err error)) ServerOption {
	return func(s *Server) { s.refused = f }
}

var semver = regexp.MustCompile(`^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)`)

// Serve answers requests until the server is closed.
func Serve(conn *nats.Conn, namespace, version string, service Service, opts ...ServerOption) (*Server, error) {
	ctx, cancel := context.WithCancel(context.Background())
	s := &Server{conn: conn, service: service, slots: make(chan struct{}, maxSlow), cancel: cancel, refused: func(string, error) {}}
	for _, opt := range opts {
		opt(s)
	}
	release := semver.FindString(strings.TrimPrefix(version, "v"))
	if release == "" {
		release = "0.0.0"
	}
	var err error
	s.micro, err = micro.AddService(conn, micro.Config{
		Name: strings.ReplaceAll(namespace, ".", "_"), Version: release, Description: "batchd: starts, stops and shows batch jobs",
	})
	if err != nil {
		cancel()
		return nil, err
	}
	for _, verb := range []string{Jobs, Start, Stop, Abandon, Status, Runs, Skipped, Replay, Seek, Backup} {
		handler := micro.HandlerFunc(func(req micro.Request) { s.handle(ctx, verb, req) })
		err = errors.Join(err, s.micro.AddEndpoint(verb, handler, micro.WithEndpointSubject(subject(namespace, verb, "*"))))
	}
	if err = errors.Join(err, conn.Flush()); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func subject(namespace, verb, name string) string {
	if verb == Jobs || verb == Backup {
		return namespace + "." + verb
	}
	return namespace + "." + verb + "." + name
}

// Stopped reports whether the service has ended, which it does by itself on some errors of its connection.
func (s *Server) Stopped() bool { return s.micro.Stopped() }

// Leave stops taking requests, so that other replicas get them. Those that are waiting are still answered.
func (s *Server) Leave() error { return s.micro.Stop() }

// Close stops taking requests, and ends those that are waiting.
func (s *Server) Close() error {
	err := s.Leave()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.cancel()
	s.handling.Wait()
	return err
}

// handle is called for one request of a verb at a time.
func (s *Server) handle(ctx context.Context, verb string, req micro.Request) {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		s.reply(req, nil, fmt.Errorf("%w: batchd is shutting down", job.ErrBusy))
		return
	}
	s.handling.Add(1)
	s.mu.Unlock()
	defer s.handling.Done()

	finish, slow := accept(ctx, s.service, Request{
		Verb: verb, Job: req.Subject()[strings.LastIndexByte(req.Subject(), '.')+1:], Body: req.Data(),
		By: "control subject", MaxReply: int(s.conn.MaxPayload()) - headerRoom,
	})
	answer := func() {
		body, err := finish()
		s.reply(req, body, err)
	}
	if !slow {
		answer()
		return
	}
	select {
	case s.slots <- struct{}{}:
		s.handling.Go(func() { answer(); <-s.slots })
	default:
		s.reply(req, nil, fmt.Errorf("%w: %d requests are waiting already", job.ErrBusy, maxSlow))
	}
}

// reply does not go through req, which may not be changed once its handler has returned.
func (s *Server) reply(req micro.Request, body []byte, err error) {
	if req.Reply() == "" {
		if err != nil {
			s.refused(req.Subject(), err)
		}
		return
	}
	msg := &nats.Msg{Subject: req.Reply(), Data: body}
	if err != nil {
		line := strings.Join(strings.Fields(err.Error()), " ")
		msg.Header = nats.Header{
			micro.ErrorHeader:     {strings.ToValidUTF8(line[:min(len(line), maxDescription)], "")},
			micro.ErrorCodeHeader: {strconv.Itoa(Code(err))},
		}
	}
	_ = s.conn.PublishMsg(msg) // Without a connection the caller times out, and asks again.
}
