package examples_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

func retentionSite(t *testing.T) *site {
	s := newSite(t, "retention").withDatabase(pgtest.New(t)).withNATS(natstest.Start(t))
	s.nats.CreateStream(jetstream.StreamConfig{Name: "REPORTS", Subjects: []string{"reports.>"}})
	return s
}

func (s *site) codes() []string { return s.db.Lines("select zip_code from postal_codes") }

// retire has a run killed in its first round of deleting, and checks that each code is then either in the
// export or in the table. It returns how many are in each.
func (s *site) retire(killAndResume func(gate) job.Run) []int {
	s.Helper()
	before := s.codes()
	run := killAndResume(s.gate("delete", "postal_codes", "true"))
	s.equal("status and attempts", []any{run.Status, run.Attempts}, []any{job.Completed, 2})

	var exported []string
	for _, line := range lines(s.gunzip([]byte(s.read("out/" + run.ID + ".jsonl.gz")))) {
		var row struct {
			Code string `json:"zip_code"`
		}
		s.must(json.Unmarshal([]byte(line), &row))
		exported = append(exported, row.Code)
	}
	remaining := s.codes()
	if slices.Sort(before); !slices.Equal(slices.Sorted(slices.Values(slices.Concat(exported, remaining))), before) {
		s.Fatalf("%d exported and %d remaining codes are not the %d from before", len(exported), len(remaining), len(before))
	}
	s.equal("deleted", string(run.Step("delete").Result["affected"]), len(exported))
	s.equal("reports", len(s.messages("REPORTS")), 1)
	return []int{len(exported), len(remaining)}
}

func (s *site) inOneProcess(g gate) job.Run {
	g.kill(s.start("run", "job.yaml"))
	return s.record(0, "run", "job.yaml")
}

// inTwoReplicas starts the second while the first is deleting, so that it is known which to kill.
func (s *site) inTwoReplicas(g gate) (run job.Run) {
	s.batchd = s.batchd.With("BATCHD_STATE=nats")
	var replicas [2]*proctest.Process
	replicas[0] = s.serve()
	id := s.record(0, "start", "retention").ID
	replicas[0].Until("it reached the gate", g.reached)
	replicas[1] = s.serve()
	s.equal("the run of a second start", s.record(0, "start", "retention").ID, id)
	g.kill(replicas[0])
	replicas[1].Until("it took the run over and ended it", func() bool { return len(s.messages("REPORTS")) > 0 })
	replicas[1].Until("it recorded the end", func() bool {
		run = s.record(0, "status", "retention")
		return run.Status != job.Running
	})
	return run
}

func TestRetentionDeletesWhatItExportedThroughAKill(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]func(*site, gate) job.Run{"one process": (*site).inOneProcess, "two replicas": (*site).inTwoReplicas} {
		t.Run(name+"/sample", func(t *testing.T) {
			t.Parallel()
			s := retentionSite(t)
			s.db.Exec(s.read("sample.sql"))
			s.equal("exported and remaining", s.retire(func(g gate) job.Run { return way(s, g) }), []int{12000, 8000})
		})
		t.Run(name+"/public zip codes", func(t *testing.T) {
			t.Parallel()
			path := testenv.Shared(t, "zipcodes.csv")
			s := retentionSite(t)
			s.write("fill/codes.yaml", `steps:
  - name: fill
    read: {file: {path: "`+path+`"}}
    process: [set: {confirmed_at: 'now() - duration("50d") * (meta.line % 5)'}]
    write: {postgres: {url: "${env.DATABASE_URL}", table: postal_codes}}`)
			s.ok("run", "fill/codes.yaml", "--data", "fill/data")
			counts := s.retire(func(g gate) job.Run { return way(s, g) })
			s.figure("exported, remaining, both", append(counts, counts[0]+counts[1]), []int{25230, 16819, 42049})
		})
	}
}

func TestRetentionKeepsItsCutoffAndEveryRowThatIsNotInTheExport(t *testing.T) {
	t.Parallel()
	s := retentionSite(t)
	s.db.Exec(s.read("sample.sql"))
	dry := s.record(0, "run", "job.yaml", "dry_run=true")
	if report := string(s.messages("REPORTS")[0].Data); !strings.HasSuffix(report, `"due":12000,"deleted":0}`) || len(s.glob("out/*")) > 0 {
		t.Errorf("the dry run %s reports %s", dry.ID, report)
	}
	refused := s.record(1, "run", "job.yaml", "ceiling=11999")
	s.equal("outcome and rows", []any{refused.Step("compare").Outcome, len(s.codes())}, []any{"TOO_MANY", 20000})

	s.db.Exec(`insert into postal_codes (zip_code, confirmed_at) values ('late', '2001-01-01');
		update postal_codes set confirmed_at = now() where zip_code = '00002'`)
	run := s.record(0, "run", "job.yaml", "keep=1s")
	s.equal("run and cutoff", []string{run.ID, string(run.Context["cutoff"])}, []string{refused.ID, string(refused.Context["cutoff"])})
	s.equal("rows", s.db.Text("select count(*), count(*) filter (where zip_code in ('late', '00002')) from postal_codes"), "8002|2")
}
