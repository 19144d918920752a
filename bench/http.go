package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// A receiver is an HTTP server that keeps the bodies that it is sent, to be checked after the timing.
type receiver struct {
	url    string
	mu     sync.Mutex
	bodies map[string][][]byte
}

func (l *lab) startReceiver(latency time.Duration) *receiver {
	r := &receiver{bodies: map[string][][]byte{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body := bytes.NewBuffer(make([]byte, 0, max(0, req.ContentLength)+bytes.MinRead))
		if _, err := body.ReadFrom(req.Body); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		time.Sleep(latency)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.bodies[req.URL.Path] = append(r.bodies[req.URL.Path], body.Bytes())
	}))
	l.cleanup(server.Close)
	r.url = server.URL
	return r
}

// items returns those that a path has been sent so far.
func (r *receiver) items(path string) records {
	r.mu.Lock()
	defer r.mu.Unlock()
	return elements(r.bodies[path]...)
}
