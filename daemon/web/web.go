// Package web is the service over HTTP: the page and its API, the metrics and the health checks.
package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

const (
	readTimeout  = 10 * time.Second
	writeTimeout = 30 * time.Second
	idleTimeout  = 2 * time.Minute
	closeTimeout = time.Second
)

// Options configure a server. Only Token and Health may be left out.
type Options struct {
	Address string
	// Token is asked of the page and its API. Any address but loopback needs one.
	Token              string
	Version, Namespace string
	Log                *zerolog.Logger
	// Health reports a fault that only a restart would cure. Its text is logged, and never served.
	Health func() error
	// Readiness says why the service is not ready, in words that anyone may read.
	Readiness func() error
	// Operating reports whether this process may start and stop runs now.
	Operating func() bool
}

// A Server answers health checks from the start, and the rest once it has a service.
type Server struct {
	opts      Options
	listener  net.Listener
	http      *http.Server
	cancel    context.CancelFunc
	service   atomic.Pointer[control.Service]
	activity  *activity
	unhealthy atomic.Bool
}

// Listen starts a server.
func Listen(opts Options) (*Server, error) {
	address, err := net.ResolveTCPAddr("tcp", opts.Address)
	if err != nil {
		return nil, fmt.Errorf("%w: the HTTP address must be host:port: %w", job.ErrInvalid, err)
	}
	if opts.Token == "" && !address.IP.IsLoopback() {
		return nil, fmt.Errorf("%w: other machines can reach the HTTP address %s, so it needs a token: set --http-token", job.ErrInvalid, opts.Address)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w (choose another address with --http, or none with --http off)", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &Server{opts: opts, listener: listener, cancel: cancel, activity: newActivity()}
	s.http = &http.Server{
		Handler:     s.routes(),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       log.New(opts.Log, "", 0),
	}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			opts.Log.Error().Err(err).Msg("HTTP is no longer served")
		}
	}()
	return s, nil
}

// URL is that of the page.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() }

// Offer gives the page and the metrics their service.
func (s *Server) Offer(service control.Service) { s.service.Store(&service) }

// Observe counts an event into the metrics.
func (s *Server) Observe(e step.Event) { s.activity.observe(e) }

// Close cancels the requests in hand and stops listening.
func (s *Server) Close() {
	s.cancel()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
}

func (s *Server) routes() http.Handler {
	gate := gate{token: s.opts.Token}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", s.health)
	mux.HandleFunc("GET /readyz", s.readiness)
	mux.Handle("GET /metrics", s.metrics())
	s.routeAPI(mux, gate)
	routePage(mux, gate)
	return gate.protect(mux)
}

func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	var err error
	if s.opts.Health != nil {
		err = s.opts.Health()
	}
	if known := s.unhealthy.Swap(err != nil); err == nil {
		_, _ = io.WriteString(w, "ok\n")
		return
	} else if !known {
		s.opts.Log.Error().Err(err).Msg("the health check fails")
	}
	http.Error(w, "unhealthy: see the log", http.StatusServiceUnavailable)
}

func (s *Server) readiness(w http.ResponseWriter, _ *http.Request) {
	if err := s.opts.Readiness(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}
