package examples_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

// numbered has a line for each number from 1 to last for which line gives one.
func numbered(last int, line func(n int) string) (text string) {
	for n := 1; n <= last; n++ {
		text += line(n)
	}
	return text
}

func TestEveryExampleIsValid(t *testing.T) {
	t.Parallel()
	s := newSite(t, ".")
	s.batchd = s.batchd.With("DATABASE_URL=postgres://unused")
	s.must(os.RemoveAll(s.path("library"))) // It needs its own binary.
	s.equal("warnings", s.ok(append([]string{"check"}, s.glob("*/*.yaml")...)...).Stderr(), "")
}

func TestTutorialJobsPrintTheirItemsAndCounts(t *testing.T) {
	t.Parallel()
	squares := numbered(333, func(n int) string { return fmt.Sprintln(9 * n * n) })
	for command, want := range map[string]struct{ counts, output string }{
		"three.yaml":                 {"[count] COMPLETED read=3 filtered=0 written=3 commits=1 skipped=0", "1\n2\n3\n"},
		"squares.yaml":               {"[square] COMPLETED read=1000 filtered=667 written=333 commits=20 skipped=0", squares},
		"squares.yaml count=written": {"[square] COMPLETED read=1000 filtered=667 written=333 commits=7 skipped=0", squares},
		"prepare.yaml": {
			"[append] COMPLETED read=100 filtered=0 written=100 commits=10 skipped=0",
			numbered(100, func(n int) string { return fmt.Sprintf("item %d processed\n", n) }),
		},
	} {
		t.Run(command, func(t *testing.T) {
			s := newSite(t, "tutorial")
			s.equal("output", s.start(strings.Fields("run "+command)...).Expect(0, want.counts).Stdout(), want.output)
		})
	}
}

func TestTutorialSkipsUpToOneLimitOverAllPhases(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tutorial")
	wantWithout := func(ids string) {
		t.Helper()
		s.equal("output", s.read("out/items.txt"), numbered(20, func(n int) string {
			if strings.Contains(ids, fmt.Sprintf("<%d>", n)) {
				return ""
			}
			return fmt.Sprintf("item %d\n", n)
		}))
	}
	s.start("run", "skip.yaml").Expect(0, "read=20 filtered=0 written=19 commits=4 skipped=1")
	wantWithout("<3>")
	s.start("run", "skip.yaml", "refuse=8").Expect(0, "written=18 commits=4 skipped=2")
	wantWithout("<3><8>")
	s.start("run", "skip.yaml", "garble=14").Expect(0, "written=18 commits=4 skipped=2")
	wantWithout("<3><14>")

	s.start("run", "skip.yaml", "refuse=8", "garble=14").Expect(1, "line 14", "over the skip limit of 2", "read=11 filtered=0 written=9 commits=2 skipped=2")
	wantWithout("<3><14>")
	counts := s.record(0, "run", "skip.yaml", "refuse=8", "garble=14", "limit=3").Step("copy").Counts
	s.equal("written and skipped by phase", []int64{counts.Written, counts.ReadSkipped, counts.ProcessSkipped, counts.WriteSkipped}, []int{17, 1, 1, 1})
	wantWithout("<3><8><14>")
}

func TestTutorialTaskletsShareTheJobContextOnly(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tutorial")
	run := s.record(0, "run", "context.yaml")
	s.equal("context and result", []string{string(run.Context["shared"]), string(run.Step("second").Result["stdout"])}, []string{"10", `"shared is 10"`})
	s.write("peek.yaml", strings.ReplaceAll(s.read("context.yaml"), "context.shared", "steps.first.context"))
	s.start("check", "peek.yaml").Expect(2, "peek.yaml:8:")
}

func TestTutorialCleanupIsStartedByAMessage(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tutorial")
	s.must(os.Remove(s.path("rounds.yaml"))) // It needs a database.
	conn, err := nats.Connect(s.serve().Listen)
	s.must(err)
	defer conn.Close()
	reports, err := conn.SubscribeSync("reports.cleanup")
	s.must(err)
	clean := func(want string) {
		t.Helper()
		reply, err := conn.Request("batchd.start.cleanup", []byte(`{"wait": true}`), time.Minute)
		s.must(err)
		var run job.Run
		s.must(json.Unmarshal(reply.Data, &run))
		report, err := reports.NextMsg(time.Minute)
		s.must(err)
		s.equal("status and report", []any{run.Status, string(report.Data)}, []any{job.Completed, want})
	}
	clean("deleted 0 files")

	for name, hours := range map[string]time.Duration{"new.log": 7*24 - 1, "old.log": 7*24 + 1, "app/older.log": 30 * 24} {
		s.write("logs/"+name, "text")
		s.must(os.Chtimes(s.path("logs/"+name), time.Time{}, time.Now().Add(-hours*time.Hour)))
	}
	clean("deleted 2 files")
	s.equal("files left", append(s.glob("logs/*.log"), s.glob("logs/app/*")...), []string{s.path("logs/new.log")})
}

func TestTutorialTaskletGoesOnAfterItsLastCall(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tutorial").withDatabase(pgtest.New(t))
	s.db.Exec("create table chores as select generate_series(1, 100) as id, 0 as times_done")
	s.gate("update", "chores", "new.id = 45").kill(s.start("run", "rounds.yaml"))
	testenv.Eventually(t, "the fifth call to show", func() bool { return s.db.Text("select sum(times_done) from chores") == "50" })
	run := s.record(0, "run", "rounds.yaml")
	s.equal("attempts and affected", []any{run.Attempts, string(run.Step("work").Result["affected"])}, []int{2, 100})
	s.equal("chores", s.db.Text("select times_done, count(*) from chores group by 1"), "1|100")
}
