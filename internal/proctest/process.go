package proctest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/testenv"
)

const patience = 2 * time.Minute

// A Command says how to start a binary. It may be started any number of times.
type Command struct {
	Binary Binary
	// Dir is the working folder and HOME, and so holds the default data folder.
	Dir string
	// Env holds NAME=value. Of the test's own variables only PATH and TMPDIR are passed on.
	Env   []string
	Stdin io.Reader
}

// New returns a command for batchd in an empty folder.
func New(t testing.TB, env ...string) Command {
	t.Helper()
	return Command{Binary: Batchd(t), Dir: t.TempDir(), Env: env}
}

// With returns the command with more variables, which replace any of the same name.
func (c Command) With(env ...string) Command {
	c.Env = slices.Concat(c.Env, env)
	return c
}

// Run starts the command and waits for it.
func (c Command) Run(t testing.TB, args ...string) *Process {
	t.Helper()
	p := c.Start(t, args...)
	p.Wait()
	return p
}

// Start starts the command, which is killed when the test ends. Unless told other addresses, serve
// listens on free loopback ports.
func (c Command) Start(t testing.TB, args ...string) *Process {
	t.Helper()
	j, err := sharedJanitor()
	if err != nil {
		t.Fatal(err)
	}
	p := &Process{t: t, cmd: exec.Command(string(c.Binary), args...), exited: make(chan struct{})}
	env := []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.TempDir(), "HOME=" + c.Dir, "AWS_EC2_METADATA_DISABLED=true"}
	if slices.Contains(args, "serve") {
		p.Listen, p.HTTP = freeAddress(t), freeAddress(t)
		env = append(env, "BATCHD_LISTEN="+p.Listen, "BATCHD_HTTP="+p.HTTP)
	}
	p.cmd.Dir, p.cmd.Env, p.cmd.SysProcAttr = c.Dir, slices.Concat(env, c.Env), inGroup(j.group)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = c.Stdin, &p.stdout, &p.stderr
	p.cmd.WaitDelay = time.Second // A child of a killed process may hold its output open.
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState has the result.
		close(p.exited)
	}()
	t.Cleanup(func() {
		// A binary built with GOFLAGS=-race cannot tell by its exit status once it is killed.
		if p.Kill(); strings.Contains(p.Stderr(), "WARNING: DATA RACE") {
			t.Errorf("%s has a data race:\n%s", p.cmd, p.Stderr())
		}
	})
	return p
}

func freeAddress(t testing.TB) string { return fmt.Sprintf("127.0.0.1:%d", testenv.FreePort(t)) }

// inGroup puts a process in a process group, or in one of its own for 0.
func inGroup(group int) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true, Pgid: group} }

// Killed is the status of a process that a signal ended.
const Killed = -1

// A Process is a started command. Its methods fail the test that started it.
type Process struct {
	// Listen and HTTP are the addresses that serve got by default.
	Listen, HTTP string

	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Fatal(err)
	}
}

// Kill sends SIGKILL and waits. It reports whether a signal is what ended the process.
func (p *Process) Kill() bool {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	return p.Wait() == Killed
}

// Wait returns the exit status, or [Killed]. A process that hangs is made to print its goroutines.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.Signal(syscall.SIGQUIT)
		time.Sleep(time.Second)
		p.t.Fatalf("%s did not end:\n%s", p.cmd, p.Stderr())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Expect waits for an exit status, and for standard error to hold each of the texts.
func (p *Process) Expect(status int, texts ...string) *Process {
	p.t.Helper()
	if got := p.Wait(); got != status {
		p.t.Fatalf("%s ended with status %d, want %d:\n%s", p.cmd, got, status, p.Stderr())
	}
	p.Await(texts...)
	return p
}

// Await waits until standard error holds each of the texts.
func (p *Process) Await(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.Until(fmt.Sprintf("it printed %q", text), func() bool { return strings.Contains(p.Stderr(), text) })
	}
}

// Until waits for a condition, and fails if the process ends first.
func (p *Process) Until(what string, holds func() bool) {
	p.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 10*time.Millisecond) {
		over := p.Exited() || time.Now().After(deadline)
		if holds() {
			return
		}
		if over {
			p.t.Fatalf("%s ended or took too long before %s:\n%s", p.cmd, what, p.Stderr())
		}
		time.Sleep(pause)
	}
}

// An output may be read while the process writes it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
