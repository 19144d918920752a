package daemon_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"

	"github.com/batchd/batchd/config"
	"github.com/batchd/batchd/daemon"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

// A site is a NATS server, a state store and a job folder, which outlast the services started on them.
type site struct {
	*testing.T
	server *natstest.Server
	client *control.Client
	store  kv.Store
	dir    string
	jobs   []job.Job
	said   *diary
}

func newSite(t *testing.T) *site {
	t.Parallel()
	server := natstest.Start(t)
	return &site{T: t, server: server, client: control.NewClient(server.Conn(), "batchd"), store: kv.Memory(), dir: t.TempDir(), said: &diary{}}
}

// A diary collects what the say tasklet is given.
type diary struct {
	mu    sync.Mutex
	lines []string
}

func (d *diary) add(line string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, line)
}

func (d *diary) all() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.lines)
}

func (d *diary) Write(line []byte) (int, error) {
	d.add(string(bytes.TrimSpace(line)))
	return len(line), nil
}

type say struct {
	To   *diary `yaml:"-"`
	Text string `yaml:"text"`
}

func (s say) Call(context.Context, *step.Execution) (step.Repeat, error) {
	if s.Text == "fail" {
		return step.Finished, errors.New("as asked")
	}
	s.To.add(s.Text)
	return step.Finished, nil
}

type service struct {
	*site
	log    *diary
	reload chan struct{}
	ready  chan struct{}
	// stop shuts the service down and returns its error.
	stop func() error
	done chan struct{}
}

func (s *site) launch(configure ...func(*daemon.Options)) *service {
	svc := &service{site: s, log: &diary{}, reload: make(chan struct{}), ready: make(chan struct{}), done: make(chan struct{})}
	client := stream.NewClient(stream.Dial(s.server.URL()))
	loader := config.Loader{Kinds: []config.Kind{
		config.Tasklet("say", say{To: s.said}, "Notes a text."),
		config.Reader("stream", stream.Reader{NATS: client}, "Reads a stream."),
		config.Writer("stream", stream.Writer{NATS: client}, "Writes to a stream."),
	}}
	opts := daemon.Options{
		Store: s.store, NATS: client, Dir: s.dir, Load: loader.Load, Jobs: s.jobs, Reload: svc.reload,
		Runner: job.Options{Log: new(zerolog.New(svc.log))}, Ready: func() { close(svc.ready) },
	}
	for _, change := range configure {
		change(&opts)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var err error
	go func() {
		defer close(svc.done)
		err = errors.Join(daemon.Serve(ctx, opts), client.Close())
	}()
	svc.stop = func() error { cancel(); <-svc.done; return err }
	s.Cleanup(func() { _ = svc.stop() })
	return svc
}

func (s *site) serve(configure ...func(*daemon.Options)) *service {
	s.Helper()
	return s.launch(configure...).awaitReady()
}

func (s *service) awaitReady() *service {
	s.Helper()
	testenv.Eventually(s.T, "the service to be ready", func() bool {
		if isClosed(s.done) {
			s.Fatalf("the service ended: %v", s.stop())
		}
		return isClosed(s.ready)
	})
	return s
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (s *service) awaitLog(text string) {
	s.Helper()
	testenv.Eventually(s.T, "the log to say "+text, func() bool { return strings.Contains(strings.Join(s.log.all(), "\n"), text) })
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) write(name, content string) {
	s.Helper()
	path := filepath.Join(s.dir, name)
	s.check(os.MkdirAll(filepath.Dir(path), 0o700))
	s.check(os.WriteFile(path, []byte(content), 0o600))
}

func saying(text string) string {
	return "steps:\n  - name: speak\n    tasklet:\n      say:\n        text: " + text + "\n"
}

// expectSaid waits for as many lines as are wanted, and for the job's runs to end, and compares.
func (s *site) expectSaid(name string, want ...string) {
	s.Helper()
	testenv.Eventually(s.T, "the runs to end", func() bool {
		run, err := s.client.Status(s.Context(), name, control.RunRequest{})
		return len(s.said.all()) >= len(want) && err == nil && !run.Status.Going()
	})
	if got := s.said.all(); !slices.Equal(got, want) {
		s.Fatalf("the job said %q, want %q", got, want)
	}
}

func (s *site) runHello() job.Run {
	s.Helper()
	run, err := s.client.Start(s.Context(), "hello", control.StartRequest{Wait: true})
	s.check(err)
	return run
}

func (s *site) info(name string) control.JobInfo {
	s.Helper()
	jobs, err := s.client.Jobs(s.Context())
	s.check(err)
	for _, info := range jobs {
		if info.Name == name {
			return info
		}
	}
	return control.JobInfo{}
}

// keep returns a function that puts the checkpoints under a prefix back to where they are once they have
// passed a sequence.
func (s *site) keep(prefix string, sequence int) (restore func()) {
	var kept []kv.Entry
	testenv.Eventually(s.T, "the checkpoint", func() bool {
		kept = nil
		for entry, err := range s.store.List(s.Context(), kv.Range{Prefix: prefix}) {
			s.check(err)
			kept = append(kept, entry)
		}
		return len(kept) == 1 && strings.Contains(string(kept[0].Value), fmt.Sprintf(`"last_sequence":%d`, sequence))
	})
	return func() {
		_, err := s.store.Put(s.Context(), kept[0].Key, kept[0].Value, kv.Any)
		s.check(err)
	}
}
