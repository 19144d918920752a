package cluster_test

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/testenv"
)

const partitions = 6

// witness records which replica made each commit, and holds each transaction open for a while.
const witness = `
create table commits (id bigint generated always as identity primary key, part integer, replica text);
create function witness() returns trigger language plpgsql as $$ begin
	insert into commits (part, replica) select distinct part, current_setting('application_name') from added;
	perform pg_sleep(%f);
	return null;
end $$;
create trigger witness after insert on events referencing new table as added execute function witness()`

// A load is a steady flow of events through a fleet into PostgreSQL. Each round has one event of each account.
type load struct {
	*fleet
	nats     *servers
	accounts int
	enough   chan int
	rounds   chan int
}

func startLoad(t *testing.T, nats *servers, db pgtest.DB, jobFile string, accounts int, hold time.Duration) *load {
	db.Exec(example(t, "schema.sql"))
	db.Exec(fmt.Sprintf(witness, hold.Seconds()))
	l := &load{
		fleet: newFleet(t, nats, db, map[string]string{"job.yaml": jobFile}), nats: nats, accounts: accounts,
		enough: make(chan int, 1), rounds: make(chan int, 1),
	}
	l.start(0, 1, 2)
	go l.publish(t.Context())
	return l
}

func account(i int) string { return "a" + strconv.Itoa(i) }

func (l *load) publish(ctx context.Context) {
	pace := time.NewTicker(50 * time.Millisecond)
	defer pace.Stop()
	for round, last := 1, -1; ctx.Err() == nil; <-pace.C {
		if !l.publishRound(round) {
			continue
		}
		select {
		case last = <-l.enough:
		default:
		}
		if last >= 0 && round >= last {
			l.rounds <- round
			return
		}
		round++
	}
}

// publishRound may be repeated, because the stream drops an id that it has seen.
func (l *load) publishRound(round int) (stored bool) {
	var acks []jetstream.PubAckFuture
	for i := range l.accounts {
		event := fmt.Sprintf(`{"account":%q,"number":%d}`, account(i), round)
		ack, err := l.nats.js.PublishAsync("events."+account(i), []byte(event), jetstream.WithMsgID(event), jetstream.WithRetryAttempts(0))
		if err != nil {
			break
		}
		acks = append(acks, ack)
	}
	stored = len(acks) == l.accounts
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			stored = stored && err == nil
		}
	}
	return stored
}

func (l *load) rows() int {
	rows, err := strconv.Atoi(l.db.Text("select count(*) from events"))
	must(l.t, err)
	return rows
}

// owners maps each partition to the replica of its latest commit.
type owners map[string]int

func (o owners) replicas() []int { return slices.Compact(slices.Sorted(maps.Values(o))) }

// awaitOwners waits until so many partitions have committed from now on, by owners that are as wanted.
func (l *load) awaitOwners(what string, count int, wanted func(owners) bool) (o owners) {
	l.t.Helper()
	now := l.db.Text("select coalesce(max(id), 0) from commits")
	testenv.Eventually(l.t, what, func() bool {
		o = owners{}
		for _, line := range l.db.Lines("select distinct on (part) part, replica from commits where id > " + now + " order by part, id desc") {
			part, replica, _ := strings.Cut(line, "|")
			o[part], _ = strconv.Atoi(replica)
		}
		return len(o) == count && wanted(o)
	})
	return o
}

func (l *load) awaitCommits() {
	l.t.Helper()
	l.awaitOwners("a commit of each partition", partitions, func(owners) bool { return true })
}

func (l *load) awaitBalance() {
	l.t.Helper()
	l.awaitOwners("two partitions on each replica", partitions, func(o owners) bool {
		return slices.Equal(slices.Sorted(maps.Values(o)), []int{0, 0, 1, 1, 2, 2})
	})
}

func (l *load) awaitTakeover(from, count int) {
	l.t.Helper()
	l.awaitOwners(fmt.Sprint("the work of replica ", from, " to move"), count, func(o owners) bool { return !slices.Contains(o.replicas(), from) })
}

// finish ends the flow once it has had so many events, and checks the table against what was published.
func (l *load) finish(atLeast int) (events int) {
	l.t.Helper()
	l.enough <- (atLeast + l.accounts - 1) / l.accounts
	var rounds int
	select {
	case rounds = <-l.rounds:
	case <-time.After(10 * time.Minute):
		l.t.Fatal("the stream takes no more events")
	}
	events = rounds * l.accounts
	testenv.Eventually(l.t, "the last event of each account", func() bool {
		return l.db.Text(fmt.Sprint("select count(distinct account) from events where number = ", rounds)) == strconv.Itoa(l.accounts)
	})
	for _, p := range l.replicas {
		if !p.Kill() {
			l.t.Errorf("process %d had ended by itself", p.PID())
		}
	}
	for fault, query := range map[string]string{
		"are missing or too many": fmt.Sprintf("select count(*) - %d from events", events),
		"do not follow the one before of their account": `select count(*) from (select number - lag(number, 1, 0::bigint)
			over (partition by account order by arrival) as step from events) e where step <> 1`,
		"are out of order in their partition": `select count(*) from (select seq - lag(seq)
			over (partition by part order by arrival) as step from events) e where step <= 0`,
	} {
		if count := l.db.Text(query); count != "0" {
			l.t.Errorf("of %d events, %s %s", events, count, fault)
		}
	}
	l.expectNoFailure()
	return events
}

// expectHashedPartitions checks each account's partition against the hash that NATS documents.
func (l *load) expectHashedPartitions() {
	l.t.Helper()
	for _, line := range l.db.Lines("select distinct account, part from events") {
		name, part, _ := strings.Cut(line, "|")
		hash := fnv.New32a()
		hash.Write([]byte(name))
		if want := fmt.Sprint(hash.Sum32() % partitions); part != want {
			l.t.Errorf("account %s went through partition %s, want %s", name, part, want)
		}
	}
}
