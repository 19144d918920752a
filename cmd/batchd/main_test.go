package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/internal/testenv"
)

// asProgram makes the test binary be batchd, which spares the tests a second link.
const asProgram = "RUN_AS_BATCHD"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

// A process is batchd at work in a folder, with none of the test's variables.
type process struct {
	*exec.Cmd
	t   *testing.T
	log string
}

func start(t *testing.T, dir string, stdout *os.File, args ...string) process {
	t.Helper()
	program, err := os.Executable()
	must(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	p := process{exec.CommandContext(t.Context(), program, args...), t, log.Name()}
	p.Dir, p.Env, p.Stdout, p.Stderr = dir, []string{asProgram + "=1"}, log, log
	if stdout != nil {
		p.Stdout = stdout
	}
	must(t, p.Start())
	t.Cleanup(func() { _ = p.Wait() }) // The end of the test's context has killed it.
	return p
}

func (p process) output() string {
	data, _ := os.ReadFile(p.log) // start has created it.
	return string(data)
}

func (p process) reaches(text string) process {
	p.t.Helper()
	testenv.Eventually(p.t, text, func() bool { return strings.Contains(p.output(), text) })
	return p
}

func (p process) send(signal syscall.Signal) process {
	p.t.Helper()
	must(p.t, p.Process.Signal(signal))
	return p
}

const killed = -1

func (p process) exits(status int, texts ...string) {
	p.t.Helper()
	_ = p.Wait() // The status tells.
	if got := p.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("%q exits with %d, want %d:\n%s", p.Args[1:], got, status, p.output())
	}
	for _, text := range texts {
		if !strings.Contains(p.output(), text) {
			p.t.Fatalf("%q does not say %q:\n%s", p.Args[1:], text, p.output())
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folderWith(t *testing.T, job string) string {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "job.yaml"), []byte(job), 0o600))
	return dir
}

const gatedJob = `
triggers: [startup]
steps:
  - {name: first, tasklet: {set: {began: "true"}}}
  - {name: wait, tasklet: {await: {file: gate, settle: 1ms}}}
`

func openGate(t *testing.T, dir string) {
	must(t, os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600))
}

func TestARunResumesAfterAnySignal(t *testing.T) {
	for signal, status := range map[syscall.Signal]int{syscall.SIGINT: cli.ExitStopped, syscall.SIGTERM: cli.ExitStopped, syscall.SIGKILL: killed} {
		t.Run(fmt.Sprint(signal), func(t *testing.T) {
			dir := folderWith(t, gatedJob)
			start(t, dir, nil, "run", "job.yaml").reaches("[first] COMPLETED").send(signal).exits(status)
			start(t, dir, nil, "status", "job").exits(cli.ExitCompleted, "STOPPED (interrupted)")
			openGate(t, dir)
			start(t, dir, nil, "run", "job.yaml", "--json").exits(cli.ExitCompleted, `"attempts":2`)
		})
	}
}

func TestASecondSignalDoesNotWaitForTheChunkInHand(t *testing.T) {
	dir := folderWith(t, "steps: [{name: flood, read: {range: {from: 1, to: 9000000}}, chunk: {size: 100000}, write: {stdout: {}}}]")
	pipe, stdout, err := os.Pipe()
	must(t, err)
	defer pipe.Close()
	defer stdout.Close()
	p := start(t, dir, stdout, "run", "job.yaml", "--grace", "1h")
	_, err = pipe.Read(make([]byte, 1)) // The rest of the chunk never fits in the pipe.
	must(t, err)
	p.send(syscall.SIGINT).reaches("a second signal exits at once").send(syscall.SIGINT).exits(cli.ExitStopped)
}

func TestAServiceOutlivesAHangupAndResumesItsRunsAfterAnEnd(t *testing.T) {
	dir := folderWith(t, gatedJob)
	serve := func() process {
		return start(t, dir, nil, "serve", ".", "--listen", "127.0.0.1:0", "--http", "off").reaches("run started").reaches(`"ready"`)
	}
	service := serve().send(syscall.SIGHUP)
	start(t, dir, nil, "status", "job").exits(cli.ExitCompleted, "RUNNING")
	service.send(syscall.SIGTERM).exits(cli.ExitCompleted)
	serve().send(syscall.SIGKILL).exits(killed)
	start(t, dir, nil, "status", "job").exits(cli.ExitCompleted, "STOPPED (interrupted)")
	openGate(t, dir)
	serve().reaches(`"status":"COMPLETED","outcome"`)
}
