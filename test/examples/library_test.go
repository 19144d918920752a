package examples_test

import (
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/job"
)

func TestOwnMainHasAllCommandsForItsJobAndItsKind(t *testing.T) {
	t.Parallel()
	s := newSite(t, "library")
	s.start("check", "greet.yaml").Expect(2, `"greet"`)

	s.batchd.Binary = proctest.Build(t, "github.com/batchd/batchd/examples/library")
	s.equal("the Go job", s.start("run", "squares").Expect(0, "read=20 filtered=14 written=6 commits=2").Stdout(), "[9 36 81]\n[144 225 324]\n")
	s.equal("the job file", s.ok("run", "greet.yaml", "who=you").Stdout(), "Hello, you!\n")
	if !strings.Contains(s.ok("schema").Stdout(), "The one to greet.") {
		t.Error("the schema lacks the kind")
	}
	s.serve()
	for _, name := range []string{"squares", "greet"} {
		s.equal(name+" in the service", s.record(0, "start", name, "--wait").Status, job.Completed)
	}
}
