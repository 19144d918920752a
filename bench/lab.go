package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// patience bounds every wait.
const patience = 5 * time.Minute

// A lab owns the temporary folder and all that the suites start. As in a test, a failed check ends the
// suite at once, so a lab is for one goroutine.
type lab struct {
	options
	ctx      context.Context
	out      io.Writer
	dir      string
	cleanups []func()
}

// A failure is the panic that carries an error up to try.
type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func require(holds bool, format string, args ...any) {
	if !holds {
		must(fmt.Errorf(format, args...))
	}
}

// try is scope, and returns the failure that ended f.
func (l *lab) try(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	l.scope(f)
	return nil
}

// scope calls f and then, however that ends, the cleanups that it added, last first.
func (l *lab) scope(f func()) {
	outer := l.cleanups
	l.cleanups = nil
	defer func() {
		inner := l.cleanups
		l.cleanups = outer
		for _, cleanup := range inner {
			defer cleanup()
		}
	}()
	f()
}

func (l *lab) cleanup(f func()) { l.cleanups = append(l.cleanups, f) }

func (l *lab) printf(format string, args ...any) { fmt.Fprintf(l.out, format, args...) }

func (l *lab) setUp() {
	l.dir = l.folder()
	if l.batchd == "" {
		l.batchd = l.build("batchd", "github.com/batchd/batchd/cmd/batchd")
	}
	if l.natsServer == "" {
		l.natsServer = l.build("nats-server", "github.com/nats-io/nats-server/v2")
	}
	for _, path := range []*string{&l.batchd, &l.natsServer, &l.bento, &l.wombat, &l.telegraf} {
		if *path != "" {
			*path = get(filepath.Abs(get(exec.LookPath(*path))))
		}
	}
}

func (l *lab) build(name, pkg string) string {
	path := filepath.Join(l.dir, name)
	l.goCommand("build", "-o", path, pkg)
	return path
}

// goCommand gives the go command a process group, so that an interrupt also ends what that has started.
func (l *lab) goCommand(args ...string) string {
	cmd := exec.CommandContext(l.ctx, "go", args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(os.Environ(), "GOTMPDIR="+l.dir)
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.CombinedOutput()
	require(err == nil, "%s: %v\n%s", cmd, err, out)
	return string(out)
}

// folder returns an empty folder that lasts as long as the scope.
func (l *lab) folder() string {
	dir := get(os.MkdirTemp(l.dir, "bench"))
	l.cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// scaled adapts a size to -messages.
func (l *lab) scaled(standard int) int { return max(1, standard*l.messages/standardMessages) }

func (l *lab) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-l.ctx.Done():
		must(context.Cause(l.ctx))
	}
}

// pollPause keeps polling cheap, and its error within 2 ms or a hundredth of the wait.
func pollPause(began time.Time) time.Duration { return max(2*time.Millisecond, time.Since(began)/100) }

// until polls a condition, and returns when the last poll that failed and the one that succeeded began.
// It fails if p, which may be nil, ends first.
func (l *lab) until(what string, p *process, holds func() bool) (before, after time.Time) {
	began := time.Now()
	for before = began; ; l.sleep(pollPause(began)) {
		ended := p != nil && p.hasEnded()
		if after = time.Now(); holds() {
			return before, after
		}
		before = after
		if ended || time.Since(began) > patience {
			must(fmt.Errorf("gave up waiting for %s%s", what, p.lastWords()))
		}
	}
}

// freePorts returns different loopback ports that nothing listened on a moment ago.
func freePorts(n int) (ports []string) {
	for range n {
		listener := get(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func writeFile(dir, name, text string) string {
	path := filepath.Join(dir, name)
	must(os.WriteFile(path, []byte(text), 0o600))
	return path
}
