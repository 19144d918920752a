package examples_test

import (
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
)

func TestLedgerHasEachMessageOnceAndTheNewestOfEachEvent(t *testing.T) {
	t.Parallel()
	s := newSite(t, "ledger").withDatabase(pgtest.New(t))
	s.ok("publish", "quakes.north", "events.jsonl", "--job", "job.yaml")
	s.gate("insert", "quake_ledger", "true").kill(s.serve())

	service := s.serve()
	service.Until("both steps had read all", func() bool {
		run := s.record(0, "status", "ledger")
		return run.Step("append").Read == 10 && run.Step("current").Read == 10
	})
	s.equal("ledger", s.db.Text("select count(*), count(distinct seq), sum(significance), min(subject) from quake_ledger"), "9|9|1061|quakes.north")
	s.equal("present state", s.db.Text("select string_agg(id || '=' || magnitude, ' ' order by id) from quakes"),
		"ex01=1.20 ex02=3.6 ex04=2 ex05=5.10 ex06=0.9 ex07=1.7")
	s.equal("skipped", s.record(0, "status", "ledger").Step("append").Skipped, 1)
	service.Signal(syscall.SIGTERM)
	service.Expect(0)
}

func TestLedgerOfPublicEarthquakes(t *testing.T) {
	t.Parallel()
	path, postgres := testenv.Shared(t, "earthquakes.ndjson"), pgtest.Own(t)
	s := newSite(t, "ledger").withDatabase(postgres.Database(t)).withNATS(natstest.Start(t))
	s.ok("publish", "quakes.none", os.DevNull, "--job", "job.yaml")
	rows := func() int {
		n, err := strconv.Atoi(s.db.Text("select count(*) from quake_ledger"))
		s.must(err)
		return n
	}

	var service *proctest.Process
	published := 0
	for round, part := range slices.Collect(slices.Chunk(lines(s.read(path)), 200)) {
		service = s.serve()
		before := rows()
		s.nats.Publish("quakes.world", part[:len(part)/2]...)
		service.Until("it wrote", func() bool { return rows() > before })
		switch round {
		case 2:
			s.nats.Restart()
		case 4:
			s.must(postgres.Kill())
		}
		s.nats.Publish("quakes.world", part[len(part)/2:]...)
		if published += len(part); round == 4 {
			s.must(postgres.Restart())
		}
		if round == 2 || round == 4 {
			service.Until("it got over the restart", func() bool { return rows() >= published })
		}
		if s.kill(service); round == 6 {
			s.must(os.RemoveAll(s.path("batchd-data")))
		}
	}

	service = s.serve()
	service.Until("it had read all", func() bool {
		return s.db.Text("select (select max(seq) from quake_ledger), count(*) from quakes") == "1707|1707"
	})
	s.figure("rows|events|sum of sig", s.db.Text("select count(*), count(distinct id), sum(significance) from quake_ledger"), "1707|1707|104666")
	s.figure("null felt|sum of time", s.db.Text("select count(*) - count(felt), sum(extract(epoch from happened_at) * 1000)::bigint from quake_ledger"),
		"1580|2590660358845828")
}
