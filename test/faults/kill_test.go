package faults

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/test/faults/check"
)

// load plans the main job: a Limits stream copied as it is.
func load(w writer, items int, settings string) plan {
	return plan{reader: streamReader(jetstream.LimitsPolicy), writer: w, items: items, clean: true, settings: settings}
}

func toTableAndFile(t *testing.T, test func(*testing.T, writer)) {
	t.Parallel()
	for _, w := range []writer{postgresWriter(), fileWriter("jsonl", "rows.jsonl")} {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			test(t, w)
		})
	}
}

// written returns the number of rows in the table, or of lines in the file.
func (tr *trial) written() int {
	if tr.writer.in == onDisk {
		data, _ := os.ReadFile(tr.path("disk/out/rows.jsonl")) // It may not be there yet.
		return strings.Count(string(data), "\n")
	}
	n, err := strconv.Atoi(tr.db.Text("select count(*) from output"))
	must(tr.t, err)
	return n
}

// bytesPerMessage is a little more than a server sends for an item.
const bytesPerMessage = 170

// killAfter starts the run, and kills it at a random moment once the output has so many rows. The proxy
// lets through too few messages for it to get much further, however late the kill comes.
func (tr *trial) killAfter(rows int) {
	tr.t.Helper()
	before := tr.written()
	rows = max(rows, before+1)
	ration := tr.proxies[inNATS].ration.Swap(int64((rows - before + 2000) * bytesPerMessage))
	defer tr.proxies[inNATS].ration.Store(ration)
	p := tr.start()
	p.Until("it wrote more", func() bool { return tr.written() >= rows })
	time.Sleep(time.Duration(tr.random.IntN(5000)) * time.Microsecond)
	if !p.Kill() || tr.written() >= tr.items {
		tr.t.Fatalf("the kill came after the load:\n%s", p.Stderr())
	}
}

func TestThirtyKillsLeaveEveryMessageOnceAndInOrder(t *testing.T) {
	toTableAndFile(t, func(t *testing.T, w writer) {
		tr := load(w, 200_000, "chunk: {size: 250}").setUp(t)
		for i := range 30 {
			tr.killAfter(6000*i + tr.random.IntN(6000))
		}
		t.Logf("the last kill left %d rows", tr.written())
		tr.start()
		tr.finish()
	})
}

func TestLostDataFolderChangesNothingInTheOutput(t *testing.T) {
	toTableAndFile(t, func(t *testing.T, w writer) {
		tr := load(w, 20_000, "chunk: {size: 250}").setUp(t)
		for _, consumerToo := range []bool{false, true} {
			tr.killAfter(tr.written() + 2000)
			tr.removeData()
			if consumerToo {
				must(t, tr.nats.stream("IN").DeleteConsumer(t.Context(), "job-load"))
			}
		}
		tr.start()
		tr.finish()
	})
}

// The embedded server dies with the step, in the middle of its deliveries and acks.
func TestKillsOfTheEmbeddedServerLoseNothing(t *testing.T) {
	toTableAndFile(t, func(t *testing.T, w writer) {
		p := plan{writer: w, items: 20_000, clean: true, settings: "chunk: {size: 50}"}
		p.reader = reader{yaml: "stream: {subject: in.items, follow: true}", fill: func(tr *trial) {
			definition, err := os.ReadFile(tr.path("job.yaml"))
			must(t, err)
			tr.writeFile("job.yaml", append(definition, "\nstreams: {IN: {subjects: [in.items]}}\n"...))
		}}
		tr := p.setUp(t)
		for lines := range slices.Chunk(tr.lines(), 2000) {
			before := tr.written()
			tr.writeFile("more.jsonl", []byte(strings.Join(lines, "\n")))
			tr.command.Run(t, "publish", "in.items", "more.jsonl", "--job", "job.yaml").Expect(0)
			tr.start().Until("it wrote more", func() bool { return tr.written() > before })
			tr.process.Kill()
		}
		tr.start().Until("it wrote all", func() bool { return tr.written() >= tr.items })
		tr.process.Signal(syscall.SIGTERM)
		tr.process.Expect(cli.ExitStopped)
		tr.compare(check.Same)
	})
}

func TestCrashAtEachPointOfTheCommitRuleWritesOnce(t *testing.T) {
	t.Parallel()
	crasher := proctest.Build(t, "github.com/batchd/batchd/test/faults/crasher")
	for _, w := range []writer{postgresWriter(), fileWriter("jsonl", "rows.jsonl"), streamWriter()} {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			tr := plan{reader: streamReader(jetstream.LimitsPolicy), writer: w, items: 5000}.setUp(t)
			for _, point := range []step.EventKind{
				step.ChunkRead, step.ChunkProcessed, step.ChunkWritten, step.SinkCommitted, step.CheckpointSaved, step.ChunkAcked,
			} {
				for _, pass := range []string{"1", "3"} {
					command := tr.command.With("CRASH_AT="+string(point), "CRASH_AFTER="+pass)
					command.Binary = crasher
					process := command.Run(t, tr.arguments()...)
					tr.compare(either(process.Wait() == 0, check.Same, check.Prefix))
					process.Expect(proctest.Killed)
				}
			}
			tr.start()
			tr.finish()
		})
	}
}

func TestEarthquakesAddUpThroughKillsAndRestarts(t *testing.T) {
	t.Parallel()
	quakes := testenv.Shared(t, "earthquakes.ndjson")
	p := load(postgresWriter(), 1707, "chunk: {size: 10}\nrate: 400\nprocess: [map: {id: item.id, sig: item.properties.sig, time: item.properties.time}]")
	p.postgres = pgtest.Own(t)
	p.writer.prepare = func(tr *trial) { tr.db.Exec("create table output (id text, sig int, time bigint)") }
	p.reader.fill = func(tr *trial) {
		tr.nats.createStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}})
		tr.command.Run(t, "publish", "in.items", quakes).Expect(0)
	}
	tr := p.setUp(t)
	tr.start()
	for _, inject := range []func(*trial) bool{kill, restartNATS, kill, restartPostgres, kill} {
		before := tr.written()
		tr.process.Until("it wrote more", func() bool { return tr.written() > before })
		if !inject(tr) {
			t.Fatal("a fault came after the load")
		}
	}
	tr.process.Expect(0)
	const want = "1707|1707|104666|2590660358845828"
	if got := tr.db.Text("select count(*), count(distinct id), sum(sig), sum(time) from output"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPositionOutlivesAShutdown(t *testing.T) {
	t.Parallel()
	p := load(postgresWriter(), 100, "")
	p.reader.yaml = "stream: {subject: in.items, follow: true}"
	tr := p.setUp(t)
	for _, total := range []int{100, 150} {
		tr.nats.publish(jsonLines(t, check.All(total)[tr.items:]))
		tr.items = total
		process := tr.command.Start(t, "run", "job.yaml", "items=0")
		process.Until("it wrote all", func() bool { return tr.written() >= total })
		process.Signal(syscall.SIGTERM)
		process.Expect(cli.ExitStopped, fmt.Sprintf("read=%d ", total))
		tr.compare(check.Same)
	}
	if delivered := tr.consumer().Delivered.Consumer; delivered != 50 {
		t.Errorf("the second start was sent %d messages, want the 50 new ones", delivered)
	}
}

func TestKilledServiceResumesOneRunForTwoStarts(t *testing.T) {
	t.Parallel()
	tr := load(postgresWriter(), 3000, "chunk: {size: 100, wait: 1m}").setUp(t)
	release := tr.blockWriterAfter(1000)
	serve := func() *proctest.Process {
		p := tr.command.Start(t, "serve", ".", "--http", "off")
		p.Until("it answered", func() bool { return tr.request("batchd.jobs", "") != "" })
		return p
	}
	const start = `{"params": {"items": 3000}}`
	first := serve()
	id := runID(t, tr.request("batchd.start.job", start))
	first.Until("it wrote a part", func() bool { return tr.written() == 1000 })
	first.Kill()

	serve()
	for range 2 {
		if again := runID(t, tr.request("batchd.start.job", start)); again != id {
			t.Errorf("the start gave run %s, want %s", again, id)
		}
	}
	release()
	tr.command.Run(t, "start", "job", "items=3000", "--wait").Expect(0)
	tr.compare(check.Same)
	runs := tr.command.Run(t, "runs", "job", "--json").Expect(0).Stdout()
	if strings.Count(runs, `"attempts":`) != 1 || !strings.Contains(runs, `"attempts":2`) {
		t.Errorf("want one run of two attempts, got %s", runs)
	}
}
