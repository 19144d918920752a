package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

// A shell calls the command as a user would, with a folder and variables of its own.
type shell struct {
	t     *testing.T
	dir   string
	env   map[string]string
	opts  cli.Options
	stdin string
}

func newShell(t *testing.T) shell {
	t.Parallel()
	dir := t.TempDir()
	return shell{t: t, dir: dir, env: map[string]string{"BATCHD_DATA": filepath.Join(dir, "data")}}
}

// with returns a shell that has one more variable.
func (s shell) with(name, value string) shell {
	s.env = maps.Clone(s.env)
	s.env[name] = value
	return s
}

// elsewhere returns a shell that does not share the data folder.
func (s shell) elsewhere() shell { return s.with("BATCHD_DATA", filepath.Join(s.t.TempDir(), "data")) }

func (s shell) feed(stdin string) shell {
	s.stdin = stdin
	return s
}

func (s shell) path(name string) string { return filepath.Join(s.dir, name) }

func (s shell) write(name, text string) string {
	s.t.Helper()
	path := s.path(name)
	must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s shell) read(name string) string {
	data, _ := os.ReadFile(s.path(name)) // A missing file is empty, and fails the caller's comparison.
	return string(data)
}

func (s shell) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

func (s shell) wantFile(name, want string) {
	s.t.Helper()
	if got := s.read(name); got != want {
		s.t.Fatalf("%s holds %q, want %q", name, got, want)
	}
}

// A call is one command line, running or ended.
type call struct {
	t              *testing.T
	args           []string
	stdout, stderr transcript
	interrupt      func()
	ended          chan struct{}
	status         int
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(data)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func (s shell) background(args ...string) *call {
	ctx, cancel := context.WithCancel(context.Background())
	c := &call{t: s.t, args: args, interrupt: cancel, ended: make(chan struct{})}
	opts := s.opts
	opts.Stdin, opts.Stdout, opts.Stderr = strings.NewReader(s.stdin), &c.stdout, &c.stderr
	opts.Getenv = func(name string) string { return s.env[name] }
	go func() {
		defer close(c.ended)
		c.status = cli.Main(ctx, args, opts)
	}()
	s.t.Cleanup(func() { cancel(); <-c.ended })
	return c
}

func (s shell) exits(status int, args ...string) *call {
	s.t.Helper()
	return s.background(args...).exits(status)
}

func (s shell) ok(args ...string) *call {
	s.t.Helper()
	return s.exits(cli.ExitCompleted, args...)
}

// serving keeps a service off the default ports.
var serving = []string{"--listen", "127.0.0.1:0", "--http", "off"}

// serve starts a service on the folder "jobs", and waits until it is ready.
func (s shell) serve(flags ...string) *call {
	s.t.Helper()
	must(s.t, os.MkdirAll(s.path("jobs"), 0o700))
	return s.background(slices.Concat([]string{"serve", s.path("jobs")}, serving, flags)...).reaches(`"message":"ready"`)
}

// withAndWithoutService runs a test twice. It calls begin once its job files are in the folder "jobs", and
// gets back how to name one of them.
func withAndWithoutService(t *testing.T, test func(s shell, begin func(name string) (ref string))) {
	t.Parallel()
	t.Run("service", func(t *testing.T) {
		s := newShell(t)
		test(s, func(name string) string { s.serve(); return name })
	})
	t.Run("alone", func(t *testing.T) {
		s := newShell(t)
		test(s, func(name string) string { return s.path("jobs/" + name + ".yaml") })
	})
}

func (c *call) over() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *call) output() string { return c.stdout.String() + c.stderr.String() }

// reaches waits for the call to print something.
func (c *call) reaches(text string) *call {
	c.t.Helper()
	testenv.Eventually(c.t, text, func() bool { return c.over() || strings.Contains(c.output(), text) })
	return c.says(text)
}

func (c *call) exits(status int) *call {
	c.t.Helper()
	testenv.Eventually(c.t, "the end of "+strings.Join(c.args, " "), c.over)
	if c.status != status {
		c.t.Fatalf("%q exits with %d, want %d:\n%s", c.args, c.status, status, c.output())
	}
	return c
}

// stop interrupts a service, and waits for its end.
func (c *call) stop() {
	c.t.Helper()
	c.interrupt()
	c.exits(cli.ExitCompleted)
}

func (c *call) says(texts ...string) *call {
	c.t.Helper()
	for _, text := range texts {
		if !strings.Contains(c.output(), text) {
			c.t.Fatalf("%q does not say %q:\n%s", c.args, text, c.output())
		}
	}
	return c
}

func (c *call) omits(texts ...string) *call {
	c.t.Helper()
	for _, text := range texts {
		if strings.Contains(c.output(), text) {
			c.t.Fatalf("%q says %q:\n%s", c.args, text, c.output())
		}
	}
	return c
}

// decoded returns the last line of standard output.
func decoded[T any](c *call) (value T) {
	c.t.Helper()
	lines := strings.Split(strings.TrimSpace(c.stdout.String()), "\n")
	if err := json.Unmarshal([]byte(lines[len(lines)-1]), &value); err != nil {
		c.t.Fatalf("%q: %v:\n%s", c.args, err, c.output())
	}
	return value
}

func (s shell) status(ref string) job.Run {
	s.t.Helper()
	return decoded[job.Run](s.ok("status", ref, "--json"))
}

// deadServer returns an address that hangs up on whoever dials it, and whether anyone has.
func deadServer(t *testing.T) (address string, dialled *atomic.Bool) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	dialled = new(atomic.Bool)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			dialled.Store(true)
			conn.Close()
		}
	}()
	return listener.Addr().String(), dialled
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

const (
	squaresJob = `
steps:
  - name: square
    read: {range: {from: 1, to: 1000}}
    chunk: {size: 50}
    process:
      - filter: item % 3 == 0
      - map: item * item
    write: {stdout: {}}
`
	dailyJob = `
params: {day: {type: date}}
steps:
  - name: greet
    read: {list: [1]}
    write: {file: {path: "../out/${params.day}.jsonl", if_exists: replace}}
`
	// drainJob copies the messages of subject in.items to out.jsonl, and followJob never ends doing so.
	drainJob = `
streams: {IN: {subjects: ["in.>"]}}
steps:
  - name: copy
    read: {stream: {subject: "in.>", follow: false}}
    write: {file: {path: ../out.jsonl}}
`
	// gatedJob uses no NATS, and runs until the file "gate" is there.
	gatedJob = `
steps:
  - name: first
    tasklet: {set: {began: "true"}}
  - name: wait
    tasklet: {await: {file: ../gate, settle: 1ms}}
`
)

var followJob = strings.Replace(drainJob, "follow: false", "follow: true", 1)
