package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

// recorder is a job that notes each of its runs in the table fired. Where its parameter does not identify the
// run, nothing but the trigger keeps a firing from counting twice.
func recorder(name, trigger string, identifying bool) string {
	return fmt.Sprintf(`
params:
  mark: {type: string, identifying: %t}
triggers:
  - %s
steps:
  - name: note
    tasklet:
      sql: {url: "${env.DATABASE_URL}", query: "insert into fired values ('%s', $1)", args: [params.mark]}
`, identifying, trigger, name)
}

const everySecond = `{cron: "@every 1s", catch_up: all, params: {mark: string(meta.time)}}`

func TestTriggersFireOnceThroughAFailover(t *testing.T) {
	t.Parallel()
	nats, db := startServers(t, 3), pgtest.New(t)
	db.Exec("create table fired (job text, mark text)")
	f := newFleet(t, nats, db, map[string]string{
		"tick.yaml":   recorder("tick", everySecond, false),
		"second.yaml": recorder("second", everySecond, true),
		"signal.yaml": recorder("signal", `{subject: signals.go, params: {mark: string(item.n)}}`, false),
	})
	sent, signals := 0, ""
	send := func() {
		for range 10 {
			sent++
			nats.retry("a signal to be stored", func(ctx context.Context) error {
				ack, err := nats.js.Publish(ctx, "signals.go", fmt.Appendf(nil, `{"n":%d}`, sent), jetstream.WithMsgID(strconv.Itoa(sent)))
				if err == nil {
					signals = ack.Stream
				}
				return err
			})
		}
	}
	count := func(name string) int {
		n, _ := strconv.Atoi(db.Text("select count(distinct mark) from fired where job = '" + name + "'"))
		return n
	}
	settle := func() {
		ticks := count("tick")
		testenv.Eventually(t, "a run for each signal, and more ticks", func() bool { return count("signal") == sent && count("tick") > ticks+1 })
	}

	f.start(0) // Alone, so that it is the one that listens.
	f.awaitRun("tick", "to fire", func(job.Run) bool { return true })
	send()
	f.start(1, 2)
	settle()
	leader := nats.leader(signals)
	send()
	f.replicas[0].Kill()
	nats.processes[leader].Kill()
	send()
	settle()
	f.start(0)

	if twice := db.Text("select job, mark from fired group by 1, 2 having count(*) > 1"); twice != "" {
		t.Errorf("fired twice:\n%s", twice)
	}
	testenv.Eventually(t, "a run for every second", func() bool {
		return db.Text(`select count(*) - 1 = extract(epoch from max(mark::timestamptz) - min(mark::timestamptz))
			from fired where job = 'second'`) == "t"
	})
	for i, p := range f.replicas {
		testenv.Eventually(t, fmt.Sprint("the whole history on replica ", i), func() bool { return completedRuns(t, p, "signal") == sent })
	}
	f.expectNoFailure()
}

// completedRuns asks one replica, where a control subject would pick any.
func completedRuns(t *testing.T, replica *proctest.Process, name string) (count int) {
	response, err := http.Get("http://" + replica.HTTP + "/api/runs/" + name)
	must(t, err)
	defer response.Body.Close()
	var page control.RunsPage
	must(t, json.NewDecoder(response.Body).Decode(&page))
	for _, run := range page.Runs {
		if run.Status == job.Completed {
			count++
		}
	}
	return count
}
