package web

import (
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/batchd/batchd/daemon/control"
)

const (
	// maxBody is above the limit of package control, which words the refusal.
	maxBody = 2 << 20
	// maxReply keeps a page of large items from stalling a browser; a longer list is paged.
	maxReply = 8 << 20
)

// routeAPI names each verb that it serves. Backup is not among them, because it writes to any folder.
func (s *Server) routeAPI(mux *http.ServeMux, g gate) {
	mux.Handle("GET /api/service", g.guard(s.describe))
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		mux.Handle(method+" /api/"+control.Jobs, g.guard(s.call(control.Jobs)))
		for _, verb := range []string{control.Status, control.Runs, control.Skipped} {
			mux.Handle(method+" /api/"+verb+"/{job}", g.guard(s.call(verb)))
		}
	}
	for _, verb := range []string{control.Start, control.Stop, control.Abandon, control.Replay, control.Seek} {
		mux.Handle("POST /api/"+verb+"/{job}", g.guard(s.whenOperating(s.call(verb))))
	}
}

func (s *Server) whenOperating(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.opts.Operating() {
			next(w, r)
		} else {
			refuse(w, http.StatusServiceUnavailable, "the service is starting, standing by or shutting down")
		}
	}
}

func (s *Server) call(verb string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		service := s.service.Load()
		if service == nil {
			refuse(w, http.StatusServiceUnavailable, "the service is opening its state store")
			return
		}
		body, err := io.ReadAll(io.LimitReader(r.Body, maxBody))
		if err != nil {
			refuse(w, http.StatusBadRequest, "the body was cut short")
			return
		}
		// A request may wait for a run to end, so only the writing of its reply is timed.
		deadlines := http.NewResponseController(w)
		_ = deadlines.SetWriteDeadline(time.Time{})
		reply, err := control.Call(r.Context(), *service, control.Request{Verb: verb, Job: r.PathValue("job"), Body: body, By: "http", MaxReply: maxReply})
		_ = deadlines.SetWriteDeadline(time.Now().Add(writeTimeout))
		code := http.StatusOK
		if err != nil {
			code = control.Code(err)
		}
		respond(w, code, reply)
	}
}

// A description is what the page shows of the service itself.
type description struct {
	Version   string `json:"version"`
	Namespace string `json:"namespace"`
	NotReady  string `json:"not_ready,omitempty"`
	HasToken  bool   `json:"has_token"`
}

func (s *Server) describe(w http.ResponseWriter, _ *http.Request) {
	about := description{Version: s.opts.Version, Namespace: s.opts.Namespace, HasToken: s.opts.Token != ""}
	if err := s.opts.Readiness(); err != nil {
		about.NotReady = err.Error()
	}
	body, _ := json.Marshal(about)
	respond(w, http.StatusOK, body)
}

func refuse(w http.ResponseWriter, code int, why string) {
	body, _ := json.Marshal(control.Refusal{Error: why})
	respond(w, code, body)
}

func respond(w http.ResponseWriter, code int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(append(body, '\n'))
}
