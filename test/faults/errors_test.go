package faults

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/test/faults/check"
)

func TestBadMessageFailsItsChunkAndARestartGoesOn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ message, cause string }{
		"not JSON":     {`{"id": 250,`, "JSON"},
		"wrong type":   {`{"id": "many"}`, "column id"},
		"out of range": {`{"id": 3000000000}`, "column id"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := load(postgresWriter(), 500, "chunk: {size: 100, wait: 1m}")
			p.reader.fill = func(tr *trial) {
				lines := tr.lines()
				tr.nats.createStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}})
				tr.nats.publish(slices.Insert(lines, 249, c.message))
			}
			tr := p.setUp(t)
			for range 2 {
				tr.start().Expect(cli.ExitFailed, "IN sequence 250", c.cause, "skip.limit")
				if written, floor := tr.written(), tr.consumer().AckFloor.Stream; written != 200 || floor != 200 {
					t.Fatalf("%d rows are written and %d acked, want the 200 before the bad chunk", written, floor)
				}
			}
			tr.command.Run(t, append(tr.arguments(), "--skip", "1")...).Expect(0, "read=501", "written=500", "skipped=1")
			tr.compare(check.Same)
		})
	}
}

func TestUnreachableServerSaysWhatToDo(t *testing.T) {
	t.Parallel()
	tr := load(postgresWriter(), 100, "").setUp(t)
	closed := fmt.Sprintf("127.0.0.1:%d", testenv.FreePort(t))
	const secret = "user:open-sesame@"
	noNATS := tr.command.With("NATS_URL=nats://"+secret+closed, "BATCHD_DATA=other").Start(t, tr.arguments()...)
	noPostgres := tr.command.With("DATABASE_URL=postgres://"+secret+closed+"/db").Start(t, tr.arguments()...)
	noNATS.Expect(cli.ExitFailed, "NATS", "is running")
	noPostgres.Expect(cli.ExitFailed, "PostgreSQL", "is running", "gave up after 10s")
	if strings.Contains(noNATS.Stderr()+noPostgres.Stderr(), "open-sesame") {
		t.Error("a password was printed")
	}
	tr.start()
	tr.finish()
}

func TestMissingStreamOrTableSaysWhatToDo(t *testing.T) {
	t.Parallel()
	p := load(postgresWriter(), 100, "")
	createTable, createStream := p.writer.prepare, p.reader.fill
	p.writer.prepare, p.reader.fill = nil, func(*trial) {}
	tr := p.setUp(t)
	tr.writeJob("load", "list: [{id: 1}]")
	tr.command.With("BATCHD_DATA=other").Run(t, tr.arguments()...).Expect(cli.ExitFailed, "output", "create it")
	createTable(tr)
	tr.writeJob("load", tr.reader.yaml)
	tr.start().Expect(cli.ExitFailed, "in.items", "declare it under streams")
	createStream(tr)
	tr.start()
	tr.finish()
}

func TestFullOutputDiskSaysSoAndLosesNothing(t *testing.T) {
	t.Parallel()
	p := load(fileWriter("jsonl", "rows.jsonl"), 20_000, "chunk: {size: 250}")
	p.smallDisk = true
	tr := p.setUp(t)
	tr.killAfter(2000)
	free := tr.fillDisk()
	tr.start().Await("the disk is full", "free some space")
	if floor := tr.consumer().AckFloor.Stream; int(floor) > tr.written() {
		t.Errorf("%d messages are acked and %d written", floor, tr.written())
	}
	free()
	tr.finish()
}

func TestFullDataDiskSaysSoAndLosesNothing(t *testing.T) {
	t.Parallel()
	p := load(postgresWriter(), 5000, "chunk: {size: 100, wait: 1m}")
	p.smallDisk = mayMount()
	tr := p.setUp(t)
	tr.useData("disk/data")
	release := tr.blockWriterAfter(500)
	tr.start().Until("it wrote a part", func() bool { return tr.written() == 500 })
	limitFileSize(t, tr.process)
	release()
	tr.process.Expect(cli.ExitFailed, "disk/data", syscall.EFBIG.Error(), "space")
	if tr.smallDisk {
		free := tr.fillDisk()
		tr.start().Expect(cli.ExitFailed, "disk/data", syscall.ENOSPC.Error(), "free space")
		free()
	}
	tr.start()
	tr.finish()
}

func TestSecondProcessOnTheDataFolderIsRefused(t *testing.T) {
	t.Parallel()
	tr := load(postgresWriter(), 2000, "chunk: {size: 100, wait: 1m}").setUp(t)
	release := tr.blockWriterAfter(500)
	tr.start().Until("it wrote a part", func() bool { return tr.written() == 500 })
	tr.command.Run(t, tr.arguments()...).Expect(cli.ExitFailed, "in use", fmt.Sprint(tr.process.PID()), "--data")
	release()
	tr.finish()
}
