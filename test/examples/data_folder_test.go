package examples_test

import (
	"testing"

	"github.com/batchd/batchd/internal/proctest"
)

func TestGlobsAndCleanupLeaveTheDataFolderBesideTheJobAlone(t *testing.T) {
	t.Parallel()
	s := &site{T: t, batchd: proctest.New(t)}
	s.write("a/app.log", "started\n")
	s.write("a/old.blk", "")
	s.write("tidy.yaml", `streams: {LOGS: {subjects: [logs]}}
steps:
  - {name: send, read: {file: {path: "**/*.log"}}, write: {stream: {subject: logs}}}
  - {name: keep, tasklet: {move: {from: "**/*.log", to: kept/}}}
  - {name: drop, tasklet: {cleanup: {dir: ., match: "*.{log,blk}", older_than: 1ms}}}`)
	run := s.record(0, "run", "tidy.yaml")
	s.equal("read, moved and deleted",
		[]any{run.Step("send").Read, string(run.Step("keep").Result["moved"]), string(run.Step("drop").Result["deleted"])}, []int{1, 1, 2})
	if len(s.glob("batchd-data/state/*.log")) == 0 || len(s.glob("batchd-data/nats/*/*/streams/LOGS/msgs/*.blk")) == 0 {
		t.Errorf("the data folder holds %q", s.glob("batchd-data/*/*"))
	}
}
