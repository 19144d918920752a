package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

func TestRunPrintsAStepLineAndEndsWithTheRecord(t *testing.T) {
	s := newShell(t)
	c := s.ok("run", s.write("squares.yaml", squaresJob), "--json")
	want(t, "standard error", c.stderr.String(), "[square] COMPLETED read=1000 filtered=667 written=333 commits=20 skipped=0\n")
	want(t, "the lines of standard output", strings.Count(c.stdout.String(), "\n"), 334)
	run := decoded[job.Run](c)
	want(t, "the run", run.Job+" "+string(run.Status), "squares COMPLETED")
}

func TestTheOrdersExampleCanBeRepeated(t *testing.T) {
	s := newShell(t)
	for _, name := range []string{"job.yaml", "orders.jsonl"} {
		data, err := os.ReadFile("../examples/orders/" + name)
		must(t, err)
		s.write(name, string(data))
	}
	for range 2 {
		s.ok("run", s.path("job.yaml")).says("[total] COMPLETED read=24 filtered=4 written=20 commits=3 skipped=0")
	}
	lines := strings.Split(s.read("out/totals.jsonl"), "\n")
	want(t, "the number of totals", len(lines)-1, 40)
	want(t, "the second run's second total", lines[21], `{"id":1002,"customer_id":"c-101","total":59.97,"seq":26}`)
}

func TestAJobWithoutStreamsNeverTouchesNATS(t *testing.T) {
	s := newShell(t)
	address, dialled := deadServer(t)
	file := s.write("squares.yaml", squaresJob)
	s.ok("run", file)
	s.ok("run", file, "--nats", address)
	want(t, "a connection to --nats", dialled.Load(), false)
	want(t, "a folder of the embedded server", s.has("data/nats"), false)
}

func TestTheDataFolderIsPrivate(t *testing.T) {
	s := newShell(t)
	must(t, os.Mkdir(s.path("data"), 0o755))
	s.ok("run", s.write("squares.yaml", squaresJob))
	info, err := os.Stat(s.path("data"))
	must(t, err)
	want(t, "the mode", info.Mode().Perm(), 0o700)
}

func TestAFinishedRunIsNotRepeatedUnlessAskedAgain(t *testing.T) {
	withAndWithoutService(t, func(s shell, begin func(string) string) {
		s.write("jobs/daily.yaml", dailyJob)
		start := []string{"start", begin("daily"), "day=2026-03-31", "--wait", "--json"}
		first := decoded[job.Run](s.ok(start...).says("[greet] COMPLETED read=1"))
		second := decoded[job.Run](s.ok(start...).says("COMPLETED already", "--again").omits("[greet]"))
		third := decoded[job.Run](s.ok(append(start, "--again")...))
		want(s.t, "the second run", second.ID, first.ID)
		want(s.t, "that the third run is new", third.ID != first.ID, true)
	})
}

func TestAFailedRunExitsWithOneAndResumesWithMoreSkips(t *testing.T) {
	s := newShell(t)
	file := s.write("picky.yaml", `
steps:
  - name: pick
    read: {list: [1, 2, 3]}
    process: [require: item != 2]
    write: {stdout: {}}
`)
	c := s.exits(cli.ExitFailed, "run", file, "--json").says("[pick] FAILED", "step pick")
	want(t, "the lines of standard error", strings.Count(c.stderr.String(), "\n"), 2)
	want(t, "the status", decoded[job.Run](c).Status, job.Failed)
	run := decoded[job.Run](s.ok("run", file, "--skip", "1", "--json").says("written=2 commits=1 skipped=1"))
	want(t, "the attempts", run.Attempts, 2)
}

func TestRunLoadsChildJobsFromTheSameFolder(t *testing.T) {
	s := newShell(t)
	parent := s.write("parent.yaml", "steps: [{name: call, tasklet: {job: {name: middle}}}]")
	s.exits(cli.ExitWrongCall, "run", parent).says(`child job "middle"`)
	s.write("other-name.yaml", "name: middle\nsteps: [{name: call, tasklet: {job: {name: squares}}}]")
	s.write("squares.yml", squaresJob)
	s.write("broken.yaml", "steps: [")
	s.ok("run", parent).says("[squares/square] COMPLETED read=1000", "[middle/call] COMPLETED", "\n[call] COMPLETED")
}

func TestAnInterruptedRunExitsWithThreeAndResumes(t *testing.T) {
	s := newShell(t)
	file := s.write("jobs/gated.yaml", gatedJob)
	c := s.background("run", file, "--json").reaches("[first] COMPLETED")
	c.interrupt()
	stopped := decoded[job.Run](c.exits(cli.ExitStopped))
	want(t, "that it was interrupted", stopped.Interrupted, true)
	s.write("gate", "")
	resumed := decoded[job.Run](s.ok("run", file, "--json").omits("[first]"))
	want(t, "the run", resumed.ID, stopped.ID)
}

func TestOtherCommandsReachAForegroundRun(t *testing.T) {
	s := newShell(t)
	file := s.write("jobs/follow.yaml", followJob)
	run := s.background("run", file, "--log-level", "debug").reaches("step started")
	s.feed("1\n2\n").ok("publish", "in.items")
	testenv.Eventually(t, "the items", func() bool { return s.status("follow").Step("copy").Written == 2 })
	s.exits(cli.ExitFailed, "run", file).says("in use by batchd run (process", "--data")
	s.exits(cli.ExitFailed, "start", file).says("in use by batchd run (process")
	s.ok("stop", "follow").says("is STOPPED")
	run.exits(cli.ExitStopped).says("[copy] STOPPED read=2")
	s.wantFile("out.jsonl", "1\n2\n")
}

func TestAForegroundRunWithoutNATSAnswersOnDemand(t *testing.T) {
	s := newShell(t)
	run := s.background("run", s.write("jobs/gated.yaml", gatedJob)).reaches("[first] COMPLETED")
	want(t, "a folder of the embedded server", s.has("data/nats"), false)
	want(t, "the status", s.status("gated").Status, job.Running)
	s.ok("stop", "gated")
	run.exits(cli.ExitStopped)
}
