package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
)

const oneTasklet = `tasklet: {set: {answer: "42"}}`

// rejecting is a job that sets all its n items aside.
func rejecting(n int) string {
	return oneStep(fmt.Sprintf("read: {range: {from: 1, to: %d}}", n), "process: [{require: item < 0}]",
		"write: {stdout: {}}", fmt.Sprintf("skip: {limit: %d}", n))
}

// complete runs a job to its end in a service.
func (l *lab) complete(client *control.Client, name string) {
	ctx, cancel := context.WithTimeout(l.ctx, patience)
	defer cancel()
	hasStatus(job.Completed)(client.Start(ctx, name, control.StartRequest{Wait: true}))
}

// requestAndWait is complete in one request, where the client would poll.
func (b *broker) requestAndWait(name string) {
	var run job.Run
	decode(get(b.conn.Request("batchd.start."+name, []byte(`{"wait":true}`), patience)).Data, &run)
	hasStatus(job.Completed)(run, nil)
}

func hasStatus(want job.Status) func(job.Run, error) {
	return func(run job.Run, err error) {
		require(get(run, err).Status == want, "a run of %s is %s in place of %s: %s", run.Job, run.Status, want, run.Error)
	}
}

// latencies collects times in milliseconds, under names that keep the order of their first use.
type latencies struct {
	names []string
	of    map[string]sample
}

func (ls *latencies) add(name string, d time.Duration) {
	if ls.of == nil {
		ls.of = map[string]sample{}
	}
	if ls.of[name] == nil {
		ls.names = append(ls.names, name)
	}
	ls.of[name] = append(ls.of[name], milliseconds(d))
}

func (ls *latencies) time(name string, f func()) {
	began := time.Now()
	f()
	ls.add(name, time.Since(began))
}

// command times a whole batchd process, whose output must have a word in it.
func (l *lab) command(ls *latencies, env []string, word string, args ...string) {
	l.scope(func() {
		p := l.start(env, l.batchd, args...)
		ls.add("`batchd "+args[0]+"`", l.wait(p).whole)
		said := append(get(os.ReadFile(p.stdout)), get(os.ReadFile(p.stderr))...)
		require(bytes.Contains(said, []byte(word)), "wrong output: %q is missing%s", word, p.lastWords())
	})
}

// controlSuite times the verbs and commands against a synced write on the disk of the data folder.
func controlSuite(l *lab) {
	const syncedWrite, waited = "a synced write", "`start` with `wait`, one tasklet"
	b, jobs, data := l.startNATS(), l.folder(), l.folder()
	b.newStream(jetstream.StreamConfig{Name: "ORDERS"})
	b.newStream(jetstream.StreamConfig{Name: "OUT"})
	writeFile(jobs, "one.yaml", oneStep(oneTasklet))
	writeFile(jobs, "rejects.yaml", rejecting(20))
	writeFile(jobs, "tail.yaml", oneStep("read: {stream: {subject: orders.new, follow: true}}", "write: {stdout: {}}"))
	l.serve(jobs, "--nats", b.url, "--data", data)
	client := control.NewClient(b.conn, "batchd")
	l.complete(client, "rejects")

	probe := get(os.Create(filepath.Join(l.folder(), "probe")))
	defer probe.Close()
	var ls latencies
	for range l.rounds {
		for range max(5, l.scaled(100)) {
			ls.time(syncedWrite, func() {
				get(probe.Write(make([]byte, 512)))
				must(probe.Sync())
			})
			ls.time(waited, func() { b.requestAndWait("one") })
		}
		for range max(1, l.scaled(10)) {
			l.timeVerbs(&ls, client)
		}
		for range max(1, l.scaled(5)) {
			l.timeCommands(&ls, jobs, []string{"NATS_URL=" + b.url, "BATCHD_DATA=" + data})
		}
	}
	l.table("Requests on the control subjects, and commands as whole processes.", "Case", "ms", "In synced writes")
	for _, name := range ls.names {
		writes := ls.of[name].median() / ls.of[syncedWrite].median()
		cell := number(writes)
		if name == waited {
			cell = atMost(writes, 10)
		}
		l.row(name, ls.of[name].String(), cell)
	}
}

// timeLooks times the verbs that only read. The job one has runs, and rejects has skipped items.
func (l *lab) timeLooks(ls *latencies, client *control.Client) {
	ls.time("`jobs`", func() { require(len(get(client.Jobs(l.ctx))) > 0, "no jobs are listed") })
	ls.time("`status`", func() { hasStatus(job.Completed)(client.Status(l.ctx, "one", control.RunRequest{})) })
	ls.time("`runs`", func() { require(len(get(client.Runs(l.ctx, "one", job.Page{})).Runs) > 0, "no runs are listed") })
	ls.time("`skipped`", func() {
		require(len(get(client.Skipped(l.ctx, "rejects", control.SkippedRequest{})).Items) > 0, "no skipped items are listed")
	})
}

func (l *lab) timeVerbs(ls *latencies, client *control.Client) {
	l.timeLooks(ls, client)
	ls.time("`replay`, a dry run", func() {
		require(len(get(client.Replay(l.ctx, "rejects", control.ReplayRequest{DryRun: true})).Previews) > 0, "nothing would be replayed")
	})
	ls.time("`start`", func() {
		require(get(client.Start(l.ctx, "tail", control.StartRequest{})).Status.Going(), "the run is not going")
	})
	l.sleep(20 * time.Millisecond) // So that the stop finds a step that is waiting for messages.
	ls.time("`stop` with `wait`", func() { hasStatus(job.Stopped)(client.Stop(l.ctx, "tail", control.RunRequest{Wait: true})) })
	ls.time("`abandon`", func() { hasStatus(job.Abandoned)(client.Abandon(l.ctx, "tail", control.RunRequest{})) })
	ls.time("`seek`", func() { hasStatus(job.Completed)(client.Seek(l.ctx, "tail", job.Seek{To: "last"})) })
}

func (l *lab) timeCommands(ls *latencies, jobs string, env []string) {
	dir := l.folder()
	for _, c := range []struct{ word, line string }{
		{"COMPLETED", "start one --wait"}, {"rejects", "jobs"}, {"COMPLETED", "status one"}, {"COMPLETED", "runs one"},
		{"item < 0", "skipped rejects"}, {"item < 0", "replay rejects --dry-run"},
		{"properties", "schema"}, {"batchd", "version"},
	} {
		l.command(ls, env, c.word, strings.Fields(c.line)...)
	}
	l.wait(l.start(env, l.batchd, "start", "tail"))
	l.command(ls, env, "tail", "stop", "tail")
	l.command(ls, env, "ABANDONED", "abandon", "tail")
	l.command(ls, env, "tail", "seek", "tail", "--to", "last")
	l.command(ls, env, "1", "publish", "out.x", writeFile(dir, "line", "{}\n"))
	l.command(ls, env, dir, "backup", filepath.Join(dir, "backup"))
	l.command(ls, nil, "one", "check", filepath.Join(jobs, "one.yaml"))
	l.command(ls, nil, "item < 0", "preview", filepath.Join(jobs, "rejects.yaml"))
	l.command(ls, nil, "COMPLETED", "run", filepath.Join(jobs, "one.yaml"))
}
