package examples_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

const strikeTotals = "select count(*), count(*) - count(speed), sum(cost) from strikes"

// partnerSite has a file in its inbox.
func partnerSite(t *testing.T, csv string) *site {
	s := newSite(t, "partner-file").withDatabase(pgtest.New(t)).withNATS(natstest.Start(t))
	s.write("inbox/strikes.csv", s.read(csv))
	return s
}

// loadWithKills kills the job as it commits a line of the file and as it commits the merge, and then finishes it.
func (s *site) loadWithKills(line string, params ...string) job.Run {
	s.Helper()
	args := append([]string{"run", "job.yaml", "day=2026-03-01"}, params...)
	s.gate("insert", "strikes_staging", "new.line = "+line).kill(s.start(args...))
	s.gate("insert", "strikes", "true").kill(s.start(args...))
	return s.record(0, args...)
}

func TestPartnerFileIsLoadedOnceAndItsRejectsAreListed(t *testing.T) {
	t.Parallel()
	s := partnerSite(t, "strikes.csv")
	run := s.loadWithKills("2")
	s.equal("attempts", run.Attempts, 3)
	s.equal("totals", s.db.Text(strikeTotals), "6|2|63950.50")
	s.equal("files in the inbox", len(s.glob("inbox/*")), 0)
	s.equal("file put away", s.read("done/2026-03-01/strikes.csv"), s.read("strikes.csv"))
	s.equal("news", string(s.messages("STRIKE_NEWS")[0].Data), `{"day":"2026-03-01","rows":6,"rejects":2,"cost":63950.50}`)

	listed := s.ok("skipped", "strikes").Stdout()
	for _, want := range []string{"line 4", "line 8", "damage"} {
		if !strings.Contains(listed, want) {
			t.Errorf("the rejects lack %q:\n%s", want, listed)
		}
	}
	rejects := s.messages("REJECTS")
	s.equal("rejects", len(rejects), 2)
	s.equal("a reject", string(rejects[1].Data), "Harbour Point,Maine,2026-02-14,Gull,C,300,120")

	again := s.record(0, "run", "job.yaml", "day=2026-03-01")
	s.equal("the run of a repeated start", []any{again.ID, again.Attempts, len(s.messages("STRIKE_NEWS"))}, []any{run.ID, 3, 1})
}

func TestPartnerFileThatIsEmptyOrWrongLeavesTheLiveTable(t *testing.T) {
	t.Parallel()
	header := lines(newSite(t, "partner-file").read("strikes.csv"))[0]
	for name, c := range map[string]struct{ content, alert string }{
		"no bytes":       {"", "EMPTY"},
		"only a header":  {header, "EMPTY"},
		"another header": {"Airport,Cost\nTwin Lakes,1\n", "no column"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := partnerSite(t, "strikes.csv")
			s.db.Exec("insert into strikes values ('2026-01-01', 'old.csv', 2, 'Twin Lakes', null, '2026-01-01', 'None', 5, 100)")
			s.write("inbox/strikes.csv", c.content)
			s.start("run", "job.yaml", "day=2026-03-01").Expect(1, c.alert)
			s.equal("totals", s.db.Text(strikeTotals), "1|0|5")
			if news := s.messages("STRIKE_NEWS")[0]; news.Subject != "strikes.news.failed" || !strings.Contains(string(news.Data), c.alert) {
				t.Errorf("%s says %s", news.Subject, news.Data)
			}

			s.write("inbox/strikes.csv", s.read("strikes.csv"))
			s.ok("run", "job.yaml", "day=2026-03-01")
			s.equal("totals once the right file has come", s.db.Text(strikeTotals), "6|2|63950.50")
		})
	}
}

func TestPartnerFileIsLoadedOnceForARepeatedMessage(t *testing.T) {
	t.Parallel()
	s := partnerSite(t, "strikes.csv")
	s.write("inbox/next.csv", s.read("strikes.csv"))
	service := s.serve()
	const arrived = `{"day": "2026-03-01", "file": "strikes.csv"}`
	s.nats.Publish("strikes.arrived", arrived, arrived, `{"day": "2026-03-02", "file": "next.csv"}`)
	service.Until("both files were announced", func() bool { return len(s.messages("STRIKE_NEWS")) == 2 })
	var runs []job.Run
	s.must(json.Unmarshal([]byte(s.ok("runs", "strikes", "--json").Stdout()), &runs))
	s.equal("runs", len(runs), 2)
	s.equal("live rows", s.db.Text("select file, count(*) from strikes group by 1"), "next.csv|6")
}

func TestPartnerFileOfPublicBirdStrikes(t *testing.T) {
	t.Parallel()
	s := partnerSite(t, testenv.Shared(t, "birdstrikes.csv"))
	s.loadWithKills("100", "damage=None,Minor,Medium,Substantial,B,C")
	s.figure("rows|null speeds|cost", s.db.Text(strikeTotals), "10000|2836|40545276")
}

func TestPartnerFileThatNeverComesRaisesAnAlert(t *testing.T) {
	t.Parallel()
	s := partnerSite(t, "strikes.csv")
	s.write("job.yaml", strings.Replace(s.read("job.yaml"), "timeout: 4h", "timeout: 50ms", 1))
	run := s.record(1, "run", "job.yaml", "file=other.csv")
	if alert := string(s.messages("STRIKE_NEWS")[0].Data); !strings.Contains(alert, "step arrive") {
		t.Errorf("the alert for %q is %s", run.Error, alert)
	}
}
