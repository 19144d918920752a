package faults

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/test/faults/check"
)

func (tr *trial) consumer() *jetstream.ConsumerInfo {
	tr.t.Helper()
	consumer, err := tr.nats.stream("IN").Consumer(tr.t.Context(), "job-load")
	must(tr.t, err)
	return consumer.CachedInfo()
}

// request returns a service's reply, or "" if none listens.
func (tr *trial) request(subject, body string) string {
	reply, err := tr.nats.js.Conn().Request(subject, []byte(body), time.Minute)
	if err != nil {
		return ""
	}
	return string(reply.Data)
}

func runID(t *testing.T, record string) string {
	t.Helper()
	var run struct{ ID string }
	if err := json.Unmarshal([]byte(record), &run); err != nil || run.ID == "" {
		t.Fatalf("no run in %q", record)
	}
	return run.ID
}

// blockWriterAfter makes the rows after an id wait in the database.
func (tr *trial) blockWriterAfter(id int) (release func()) {
	tr.t.Helper()
	tr.db.Exec(fmt.Sprintf(`create function hold() returns trigger language plpgsql as
		'begin perform pg_advisory_xact_lock_shared(1); return new; end';
		create trigger hold before insert on output for each row when (new.id > %d) execute function hold()`, id))
	conn, err := pgconn.Connect(tr.t.Context(), tr.db.URL)
	must(tr.t, err)
	release = func() { _ = conn.Close(tr.t.Context()) }
	tr.t.Cleanup(release)
	must(tr.t, conn.Exec(tr.t.Context(), "select pg_advisory_lock(1)").Close())
	return release
}

// holdsFloor watches the ack floor for a while, since only time can show that something does not happen.
func (tr *trial) holdsFloor(want uint64) {
	tr.t.Helper()
	for range 20 {
		if floor := tr.consumer().AckFloor.Stream; floor != want {
			tr.t.Fatalf("the ack floor is %d, want %d", floor, want)
		}
		time.Sleep(25 * time.Millisecond)
	}
}

func TestAckFloorStandsWhileTheWriterIsBlocked(t *testing.T) {
	t.Parallel()
	for _, retention := range []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy, jetstream.WorkQueuePolicy} {
		t.Run(retention.String(), func(t *testing.T) {
			t.Parallel()
			p := load(postgresWriter(), 2000, "chunk: {size: 100, wait: 1m}")
			p.reader = streamReader(retention)
			tr := p.setUp(t)
			release := tr.blockWriterAfter(500)
			tr.start().Until("it had read ahead of five acked chunks", func() bool {
				return tr.written() == 500 && tr.consumer().AckFloor.Stream >= 500 && tr.consumer().Delivered.Stream >= 800
			})
			tr.holdsFloor(500)
			release()
			tr.finish()
			tr.holdsFloor(2000)
		})
	}
}

func TestNothingIsAckedWhilePostgresIsDown(t *testing.T) {
	t.Parallel()
	p := load(postgresWriter(), 1, "")
	p.postgres, p.reader.yaml = pgtest.Own(t), "stream: {subject: in.items, follow: true}"
	tr := p.setUp(t)
	tr.start().Until("it acked the first message", func() bool { return tr.written() == 1 && tr.consumer().AckFloor.Stream == 1 })
	must(t, tr.postgres.Stop())
	rows := check.All(1001)
	tr.nats.publish(jsonLines(t, rows[1:]))
	tr.process.Await(outage)
	tr.holdsFloor(1)
	tr.process.Kill()

	must(t, tr.postgres.Restart())
	tr.start().Until("it acked all", func() bool { return tr.consumer().AckFloor.Stream == 1001 })
	tr.items = len(rows)
	tr.compare(check.Same)
}
