package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

func pagePaths() []string {
	return []string{"/", "/api/jobs", "/api/status/one", "/api/runs/one", "/api/skipped/rejects", "/metrics"}
}

// longHistory is the part of the service suite that looks things up among many runs and skipped items.
func longHistory(l *lab) {
	n := l.scaled(100_000)
	b, jobs, data := l.startNATS(), l.folder(), l.folder()
	l.seedRuns(data, n)
	writeFile(jobs, "one.yaml", oneStep(oneTasklet))
	writeFile(jobs, "rejects.yaml", rejecting(n))
	flags := []string{"--nats", b.url, "--data", data, "--keep-runs", strconv.Itoa(n)}
	client := control.NewClient(b.conn, "batchd")
	s := l.serve(jobs, flags...)
	l.complete(client, "rejects")
	skipped := get(client.Status(l.ctx, "rejects", control.RunRequest{})).Step("work").Skipped
	require(skipped == int64(n), "%d items were skipped in place of %d", skipped, n)
	l.stop(s.process)
	s = l.serve(jobs, flags...)
	ready := time.Since(s.began)

	last := l.findSkipped(client, job.Filter{Match: strconv.Itoa(n)}, 1)[0]
	var ls latencies
	for range 10 * l.rounds {
		l.timeLooks(&ls, client)
		l.command(&ls, nil, "COMPLETED", "status", "one", "--nats", b.url)
		l.command(&ls, nil, "COMPLETED", "runs", "one", "--nats", b.url)
		l.command(&ls, nil, "item < 0", "skipped", "rejects", "--nats", b.url)
		ls.time("`skipped`, one by its id", func() { l.findSkipped(client, job.Filter{ID: last.ID}, 1) })
		ls.time("`skipped`, a search that finds nothing", func() { l.findSkipped(client, job.Filter{Match: "no such text"}, 0) })
		for _, path := range pagePaths() {
			ls.time("`GET "+path+"`", func() { l.fetch("http://" + s.http + path) })
		}
		l.sleep(100 * time.Millisecond) // The rounds then span the pruning that follows a start.
	}
	runs := l.countRuns(client)
	require(runs == n, "the history has %d runs in place of %d", runs, n)
	l.table(fmt.Sprintf("%s runs and as many skipped items. A restart was ready in %s s.",
		count(n), number(ready.Seconds())), "Case", "ms", "Median")
	for _, name := range ls.names {
		l.row(name, ls.of[name].String(), atMost(ls.of[name].median(), 50))
	}
}

func (l *lab) findSkipped(client *control.Client, filter job.Filter, want int) []control.SkippedItem {
	items := get(client.Skipped(l.ctx, "rejects", control.SkippedRequest{Filter: filter})).Items
	require(len(items) == want, "%+v finds %d items in place of %d", filter, len(items), want)
	return items
}

// seedRuns gives the job one a history in a data folder. The runs are made in memory, a few hundred at a
// time, and copied with many writes to a sync: through a service they would take minutes.
func (l *lab) seedRuns(data string, n int) {
	const batch, writers = 200, 128
	store := get(kv.Open(filepath.Join(data, "state")))
	defer store.Close()
	finish := func(context.Context, *step.Execution) (step.Repeat, error) { return step.Finished, nil }
	for ; n > 0; n -= batch {
		memory := kv.Memory()
		runner := get(job.NewRunner(l.ctx, memory, job.Options{}))
		must(runner.Add(job.Job{Name: "one", Steps: []step.Step{step.Tasklet("work", finish)}}))
		for range min(n, batch) {
			hasStatus(job.Completed)(runner.Run(l.ctx, "one", job.Request{}))
		}
		runner.Close()
		var puts errgroup.Group
		puts.SetLimit(writers)
		for entry, err := range memory.List(l.ctx, kv.Range{}) {
			puts.Go(func() error {
				_, putErr := store.Put(l.ctx, entry.Key, entry.Value, kv.Any)
				return errors.Join(err, putErr)
			})
		}
		must(puts.Wait())
	}
}

func (l *lab) countRuns(client *control.Client) (n int) {
	for page := (job.Page{Limit: 1000}); ; {
		reply := get(client.Runs(l.ctx, "one", page))
		if n, page.After = n+len(reply.Runs), reply.Next; page.After == "" {
			return n
		}
	}
}

func (l *lab) fetch(url string) {
	client := http.Client{Timeout: time.Minute}
	resp, err := client.Do(get(http.NewRequestWithContext(l.ctx, http.MethodGet, url, nil)))
	must(err)
	defer resp.Body.Close()
	require(get(io.Copy(io.Discard, resp.Body)) > 0 && resp.StatusCode == http.StatusOK, "GET %s: %s", url, resp.Status)
}
