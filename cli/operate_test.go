package cli_test

import (
	"strings"
	"testing"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

func TestLookingAtJobsRunsAndStatus(t *testing.T) {
	withAndWithoutService(t, func(s shell, begin func(string) string) {
		s.write("jobs/daily.yaml", dailyJob)
		ref := begin("daily")
		first := decoded[job.Run](s.ok("start", ref, "day=2026-03-30", "--wait", "--json"))
		s.ok("start", ref, "day=2026-03-31", "--wait")

		s.ok("jobs").says("JOB", "daily  COMPLETED")
		want(s.t, "the job", decoded[[]control.JobInfo](s.ok("jobs", "--json"))[0].Name, "daily")
		s.ok("runs").says("day=2026-03-30", "day=2026-03-31")
		s.ok("runs", ref, "--limit", "1").says("day=2026-03-31", "--limit").omits("day=2026-03-30")
		want(s.t, "the oldest run", decoded[[]job.Run](s.ok("runs", "daily", "--json"))[1].ID, first.ID)
		s.ok("status", ref).says("day=2026-03-31", "greet  COMPLETED")
		s.ok("status", "daily", "--run", first.ID).says("day=2026-03-30")
		for _, command := range []string{"status", "runs", "skipped", "stop", "abandon"} {
			s.exits(cli.ExitWrongCall, command, "dialy").says(`no job "dialy"`)
		}
		s.exits(cli.ExitWrongCall, "start", ref, "dya=2026-03-31").says("dya")
	})
}

func TestLookingCreatesNoDataFolder(t *testing.T) {
	s := newShell(t)
	file := s.write("jobs/squares.yaml", squaresJob)
	s.ok("jobs").says("no service was found", "is no data folder")
	want(t, "the list", s.ok("runs", "--json").stdout.String(), "[]\n")
	s.ok("preview", file)
	s.ok("check", file)
	s.ok("__complete", "status", "")
	for _, args := range [][]string{{"status", file}, {"skipped", "squares"}, {"stop", "squares"}, {"replay", file}, {"backup", s.path("copy")}} {
		s.exits(cli.ExitWrongCall, args...).says("is no data folder")
	}
	s.exits(cli.ExitFailed, "publish", "in.items")
	want(t, "a data folder", s.has("data"), false)
}

func TestLookersWaitForEachOther(t *testing.T) {
	s := newShell(t)
	s.ok("run", s.write("squares.yaml", squaresJob))
	for _, c := range []*call{s.background("jobs"), s.background("runs"), s.background("status", "squares")} {
		c.exits(cli.ExitCompleted).says("COMPLETED")
	}
}

func TestStartWithoutAServiceNeedsAFileAtFirst(t *testing.T) {
	s := newShell(t)
	s.exits(cli.ExitWrongCall, "start", "squares").says("no service was found", "squares.yaml")
	s.ok("start", s.write("squares.yaml", squaresJob)).says("runs in the foreground", "[square] COMPLETED")
}

func TestWithoutAServiceANameMeansTheFileThatWasLastRunOrServed(t *testing.T) {
	s := newShell(t)
	served, run := s.write("jobs/squares.yaml", squaresJob), s.write("other/file.yaml", "name: squares"+squaresJob)
	s.serve().stop()
	s.ok("start", "squares").says("using "+served, "[square] COMPLETED")
	s.ok("run", run)
	s.ok("replay", "squares").says("using "+run, "no skipped items")
	s.write("other/file.yaml", "name: renamed"+squaresJob)
	s.ok("start", "squares").says("using " + served)
	s.write("jobs/squares.yaml", "steps: [")
	s.exits(cli.ExitWrongCall, "start", "squares").says("not valid YAML")
}

func TestStopAndAbandonInAService(t *testing.T) {
	s := newShell(t)
	s.write("jobs/gated.yaml", gatedJob)
	s.serve()
	started := decoded[job.Run](s.ok("start", "gated", "--json"))
	s.exits(cli.ExitFailed, "abandon", "gated").says("stop it first")
	s.ok("stop", "gated").says("run " + started.ID + " of gated is STOPPED")

	waiting := s.background("start", "gated", "--wait")
	testenv.Eventually(t, "the second attempt", func() bool { return s.status("gated").Step("wait").Status == job.Running })
	s.ok("stop", "gated", "--run", started.ID)
	waiting.exits(cli.ExitStopped).says("[wait] STOPPED")
	s.ok("abandon", "gated").says("is ABANDONED")
}

func TestInterruptingAWaitLeavesTheRunGoing(t *testing.T) {
	s := newShell(t)
	s.write("jobs/gated.yaml", gatedJob)
	service := s.serve()
	waiting := s.background("start", "gated", "--wait")
	service.reaches("waiting for ")
	waiting.interrupt()
	waiting.exits(cli.ExitStopped)
	want(t, "the status", s.status("gated").Status, job.Running)
}

func TestStopAndAbandonAnInterruptedRunWithNoService(t *testing.T) {
	s := newShell(t)
	file := s.write("jobs/gated.yaml", "params: {n: {default: one}}"+gatedJob)
	c := s.background("run", file).reaches("[first] COMPLETED")
	c.interrupt()
	c.exits(cli.ExitStopped)
	s.ok("status", "gated").says("STOPPED (interrupted)")
	s.ok("stop", "gated").says("is STOPPED").omits("interrupted")
	s.ok("abandon", file).says("is ABANDONED")
	s.exits(cli.ExitFailed, "run", file).says("ABANDONED already")
}

const sortingJob = `
steps:
  - name: sort
    read: {file: {path: ../in.jsonl}}
    process: [require: item.n < 2]
    write: {file: {path: ../out.jsonl}}
    skip: {limit: 500}
`

func TestSkippedItemsAreListedReplayedAndDismissed(t *testing.T) {
	withAndWithoutService(t, func(s shell, begin func(string) string) {
		s.write("in.jsonl", "{\"n\":1}\n{\"n\":2}\n{\"n\":3}\nbroken \x1b[2J\u009b31m\n")
		s.write("jobs/sorting.yaml", sortingJob)
		ref := begin("sorting")
		s.ok("start", ref, "--wait").says("skipped=3")
		s.ok("skipped", ref).says(`{"n":2}`, "in.jsonl line 3", `broken \u001b[2J\u009b31m`).omits("\x1b", "\u009b")
		items := decoded[[]control.SkippedItem](s.ok("skipped", ref, "--json", "--match", "broken").omits("\x1b", "\u009b"))
		want(s.t, "the bytes", items[0].Data, "broken \x1b[2J\u009b31m")
		s.ok("replay", ref, "--dismiss", "--id", items[0].ID).says("dismissed 1 item")

		s.write("jobs/sorting.yaml", strings.Replace(sortingJob, "< 2", "< 30", 1))
		testenv.Eventually(s.t, "the new definition", func() bool {
			return strings.Contains(s.ok("replay", ref, "--dry-run").output(), `out  {"n":3}`)
		})
		s.wantFile("out.jsonl", "{\"n\":1}\n")
		s.ok("replay", ref, "--match", `"n":3`, "--step", "sort").says("COMPLETED read=1 filtered=0 written=1")
		s.wantFile("out.jsonl", "{\"n\":1}\n{\"n\":3}\n")
		s.ok("skipped", ref).says(`{"n":2}`).omits(`{"n":3}`, "broken")
		s.ok("replay", ref, "--match", "no such text").says("no skipped items")
		s.ok("skipped", ref, "--all").says("unresolved", "replayed", "dismissed")
	})
}

func TestLongListsAreFetchedPageByPage(t *testing.T) {
	s := newShell(t)
	s.write("in.jsonl", strings.Repeat(`{"n":7,"pad":"`+strings.Repeat("x", 10_000)+"\"}\n", 300))
	s.write("jobs/sorting.yaml", sortingJob)
	s.serve()
	s.ok("start", "sorting", "--wait")
	items := decoded[[]control.SkippedItem](s.ok("skipped", "sorting", "--json"))
	want(t, "the number of items", len(items), 300)
	want(t, "the last line", items[299].Origin.Line, 300)
	want(t, "the number under a limit", len(decoded[[]control.SkippedItem](s.ok("skipped", "sorting", "--json", "--limit", "250"))), 250)
}

func TestPublishPreviewAndSeek(t *testing.T) {
	withAndWithoutService(t, func(s shell, begin func(string) string) {
		file := s.write("jobs/drain.yaml", drainJob)
		ref := begin("drain")
		s.exits(cli.ExitFailed, "publish", "elsewhere").says("no stream stores subject elsewhere", "--job")
		s.ok("publish", "in.items", s.write("in.jsonl", "1\n\n2\n"), "--job", file).says("published 2 messages to in.items")
		s.feed("3\n").ok("publish", "in.items", "--json").says(`"published":1`)
		s.ok("preview", file, "--limit", "2").says("IN sequence 1", "out  2").omits("sequence 3")
		s.ok("start", ref, "--wait").says("read=3")
		s.ok("preview", file).says("no items")

		s.exits(cli.ExitWrongCall, "seek", ref).says("--to")
		s.ok("seek", ref, "--to", "3").says("moved drain to 3")
		s.ok("start", ref, "--wait").says("read=1")
		s.wantFile("out.jsonl", "1\n2\n3\n3\n")
		s.ok("runs", "drain").says("drain (seek)")
	})
}

func TestPreviewShowsEachFate(t *testing.T) {
	s := newShell(t)
	file := s.write("fates.yaml", `
steps:
  - name: fates
    read: {list: [{n: 1}, {n: 2}, {n: 3}]}
    process: [filter: item.n != 2, require: item.n != 3, map: {n: item.n * 10, m: item.typo}]
    write: {file: {path: out.jsonl}}
`)
	s.ok("preview", file).says(`out  {"n":10,"m":null}`, "filtered", "bad  ", "item.typo")
	want(t, "the samples", len(decoded[[]job.Preview](s.ok("preview", file, "--json"))[0].Samples), 3)
	want(t, "an output file", s.has("out.jsonl"), false)
	s.exits(cli.ExitFailed, "preview", s.write("jobs/sorting.yaml", sortingJob)).says("cannot be read", "in.jsonl")
}
