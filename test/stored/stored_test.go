// Package stored_test opens what each release stored. testdata has an archive for each: add one with
// `go test ./test/stored -add NAME` when a format changes, and never change one.
package stored_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/batchd/batchd/job"
)

func eachRelease(t *testing.T, state string, test func(s site)) {
	archives, _ := filepath.Glob("testdata/*.zip")
	if len(archives) == 0 {
		t.Fatal("testdata has no archives")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive)+"/"+state, func(t *testing.T) {
			t.Parallel()
			test(unpack(t, archive, state))
		})
	}
}

func TestStoredRunsShowTheirHistoryAndResume(t *testing.T) {
	for _, state := range states {
		eachRelease(t, state, func(s site) {
			for _, name := range jobNames() {
				before := s.status(name)
				s.want(name+" before", describe(before), "FAILED attempts=1 mark=7 read=10 written=9 skipped=1")
				if listed := s.batchd.Run(s, "skipped", name+".yaml").Expect(0).Stdout(); !strings.Contains(listed, "item.id != 3") {
					s.Errorf("%s lists as skipped:\n%s", name, listed)
				}

				s.run(name, everything).Expect(0)
				after := s.status(name)
				s.want(name+" run", after.ID, before.ID)
				s.want(name+" after", describe(after), "COMPLETED attempts=2 mark=7 read=20 written=19 skipped=1")
				s.want(name+" output", s.output(name), allButTheThird)
			}
		})
	}
}

// With no data folder, only the checkpoint table and the manifest can say where to go on.
func TestStoredCheckpointsOfSinksSuffice(t *testing.T) {
	eachRelease(t, "local", func(s site) {
		s.must(os.RemoveAll(s.path("batchd-data")))
		for _, name := range []string{"range_file", "range_table"} {
			s.run(name, everything).Expect(0)
			s.want(name+" output", s.output(name), allButTheThird)
		}
	})
}

const allButTheThird = "1 2 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20"

func (s site) status(name string) (run job.Run) {
	s.Helper()
	s.must(json.Unmarshal([]byte(s.batchd.Run(s, "status", name+".yaml", "--json").Stdout()), &run))
	return run
}

func describe(run job.Run) string {
	load := run.Step("load")
	return fmt.Sprintf("%s attempts=%d mark=%s read=%d written=%d skipped=%d",
		run.Status, run.Attempts, run.Context["mark"], load.Read, load.Written, load.Skipped)
}
