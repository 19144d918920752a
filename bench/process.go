package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A process is a program that the lab started. Its output goes to files, so that nothing here has to read
// it while the clock runs.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr string
	began          time.Time
	done           chan struct{}

	// These are set once done is closed.
	ended time.Time
	peak  int64
}

// start runs a program until the scope ends. It gets none of the user's variables, which could change its
// settings or name other servers.
func (l *lab) start(env []string, program string, args ...string) *process {
	dir := l.folder()
	p := &process{stdout: filepath.Join(dir, "stdout"), stderr: filepath.Join(dir, "stderr"), done: make(chan struct{})}
	stdout, stderr := get(os.Create(p.stdout)), get(os.Create(p.stderr))
	defer stdout.Close()
	defer stderr.Close()
	p.cmd = exec.Command(program, args...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, stdout, stderr
	p.cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir}, env...)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the lab, which ends things in order.
	p.began = time.Now()
	must(p.cmd.Start())
	go p.watch()
	l.cleanup(func() {
		_ = p.cmd.Process.Kill() // It may have ended.
		<-p.done
	})
	return p
}

// watch samples the kernel's high-water mark, since ru_maxrss would start from this process's own size.
func (p *process) watch() {
	defer close(p.done)
	exited := make(chan time.Time)
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome.
		exited <- time.Now()
	}()
	for {
		select {
		case p.ended = <-exited:
			return
		case <-time.After(min(time.Second, 2*pollPause(p.began))):
			p.peak = max(p.peak, p.memory("VmHWM"))
		}
	}
}

// proc returns a file of the process under /proc, or nothing where there is none.
func (p *process) proc(name string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, name))
	return string(data)
}

// memory returns a field of the process's status in bytes, or 0 if that is not known.
func (p *process) memory(field string) (bytes int64) {
	_, rest, _ := strings.Cut(p.proc("status"), field+":")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}

// cpuSoFar is for a process that is running.
func (p *process) cpuSoFar() time.Duration {
	const userTime, systemTime, tick = 11, 12, 10 * time.Millisecond
	stat := p.proc("stat")
	require(stat != "", "the CPU time of a running process needs Linux's /proc")
	_, afterName, _ := strings.CutLast(stat, ")")
	fields := strings.Fields(afterName)
	return time.Duration(get(strconv.Atoi(fields[userTime]))+get(strconv.Atoi(fields[systemTime]))) * tick
}

func (p *process) hasEnded() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// lastWords is the end of an error about p, which may be nil.
func (p *process) lastWords() string {
	if p == nil {
		return ""
	}
	words := "; " + strings.Join(p.cmd.Args, " ") + " said:\n"
	for _, path := range []string{p.stdout, p.stderr} {
		data, _ := os.ReadFile(path)
		words += string(data[max(0, len(data)-1500):])
	}
	return words
}

// wait returns what a process used, once it has ended well.
func (l *lab) wait(p *process) reading {
	select {
	case <-p.done:
	case <-l.ctx.Done():
		must(context.Cause(l.ctx))
	case <-time.After(patience):
		must(fmt.Errorf("a process did not end%s", p.lastWords()))
	}
	state := p.cmd.ProcessState
	require(state.Success(), "%s%s", state, p.lastWords())
	whole := p.ended.Sub(p.began)
	return reading{elapsed: whole, whole: whole, cpu: state.UserTime() + state.SystemTime(), peak: p.peak}
}

func (l *lab) stop(p *process) reading {
	must(p.cmd.Process.Signal(syscall.SIGTERM))
	return l.wait(p)
}

// ownCPU returns the time that the benchmark itself has used.
func ownCPU() time.Duration {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
