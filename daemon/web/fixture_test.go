package web_test

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"

	"github.com/batchd/batchd/daemon"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

// A service is a daemon on a free port.
type service struct {
	t    *testing.T
	url  string
	stop func()
}

func connect(t *testing.T, server *natstest.Server) *stream.Client {
	client := stream.NewClient(stream.Dial(server.URL()))
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// launch returns once the service listens, at the address that it logs.
func launch(t *testing.T, opts daemon.Options) *service {
	t.Helper()
	if opts.Store == nil {
		opts.Store = kv.Memory()
	}
	if opts.NATS == nil {
		opts.NATS = connect(t, natstest.Start(t))
	}
	urls := make(urlLog, 1)
	opts.HTTP, opts.Runner.Log = "127.0.0.1:0", new(zerolog.New(urls))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- daemon.Serve(ctx, opts) }()
	s := &service{t: t}
	select {
	case s.url = <-urls:
	case err := <-ended:
		t.Fatal(err)
	}
	s.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(s.stop)
	return s
}

type urlLog chan string

func (l urlLog) Write(line []byte) (int, error) {
	if found := regexp.MustCompile(`"url":"(http://[^"]+)"`).FindSubmatch(line); found != nil {
		l <- string(found[1])
	}
	return len(line), nil
}

func serve(t *testing.T, opts daemon.Options) *service {
	t.Helper()
	s := launch(t, opts)
	s.awaitReady()
	return s
}

func (s *service) awaitReady() {
	testenv.Eventually(s.t, "readiness", func() bool { return s.ask("GET /readyz", "").code == http.StatusOK })
}

type answer struct {
	t       *testing.T
	request string
	code    int
	header  http.Header
	body    string
}

// ask takes a method with a path, and headers as "Name: value". It follows no redirect.
func (s *service) ask(request, body string, headers ...string) answer {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			req.Host = value
		} else {
			req.Header.Set(name, value)
		}
	}
	response, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return answer{s.t, request + " " + strings.Join(headers, ", "), response.StatusCode, response.Header, string(text)}
}

func (a answer) expect(code int, text string) answer {
	a.t.Helper()
	if a.code != code || !strings.Contains(a.body, text) {
		a.t.Fatalf("%s: got %d %s, want %d with %q", a.request, a.code, a.body, code, text)
	}
	return a
}

// metric returns the value of a series, or -1 if there is none.
func (s *service) metric(series string) float64 {
	s.t.Helper()
	for line := range strings.Lines(s.ask("GET /metrics", "").expect(http.StatusOK, "").body) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, _ := strconv.ParseFloat(strings.TrimSpace(text), 64)
			return value
		}
	}
	return -1
}

func (s *service) awaitMetric(series string, want float64) {
	s.t.Helper()
	testenv.Eventually(s.t, series+" to be "+strconv.FormatFloat(want, 'f', -1, 64), func() bool { return s.metric(series) == want })
}

func discard[T any]() step.Sink[T] {
	return step.WriteFunc[T](func(context.Context, []T) error { return nil })
}

func tally() job.Job {
	return job.Job{Name: "tally", Steps: []step.Step{step.Copy("count", step.Range(1, 10), discard[int](), step.Options{})}}
}
