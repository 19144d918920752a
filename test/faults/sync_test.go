package faults

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
)

// A kill cannot show a missing sync, because the kernel keeps what was written. The system calls can.
func TestSyncsComeBeforeTheAck(t *testing.T) {
	t.Parallel()
	strace := testenv.Program(t, "strace")
	tr := load(fileWriter("jsonl", "rows.jsonl"), 1, "").setUp(t)
	traced := tr.command
	traced.Binary = proctest.Binary(strace)
	options := []string{"-f", "-y", "-s", "1024", "-o", "trace", "-e", "trace=write,pwrite64,fsync,fdatasync", string(tr.command.Binary)}
	tr.process = traced.Start(t, append(options, tr.arguments()...)...)
	tr.finish()
	trace, err := os.ReadFile(tr.path("trace"))
	must(t, err)

	calls := durableCalls(string(trace))
	data, ack := slices.Index(calls, "write rows.jsonl"), slices.Index(calls, "ack")
	want := []string{"write manifest", "sync manifest", "write rows.jsonl", "sync rows.jsonl", "write state", "sync state", "ack"}
	if data < 2 || ack < data || !slices.Equal(calls[data-2:data+2], want[:4]) || !slices.Equal(calls[ack-2:ack+1], want[4:]) {
		t.Errorf("the commit made the calls %q, want %q among them", calls, want)
	}
}

var fileCall = regexp.MustCompile(`(write|sync)(?:64)?\(\d+<[^>]*/(manifest|rows\.jsonl|state)(?:/\d+\.log)?>`)

// durableCalls names the writes and syncs of the manifest, the output and the state store's log, and the acks.
func durableCalls(trace string) (calls []string) {
	for line := range strings.Lines(trace) {
		if found := fileCall.FindStringSubmatch(line); found != nil {
			calls = append(calls, found[1]+" "+found[2])
		} else if strings.Contains(line, "PUB $JS.ACK") {
			calls = append(calls, "ack")
		}
	}
	return slices.Compact(calls)
}
