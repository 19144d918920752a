package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/batchd/batchd/cli"
)

func TestStepsSideBySideMayNotReplaceOneFile(t *testing.T) {
	const copyTo = `read: {list: [{day: mon}]}, write: {file: {path: "PATH", if_exists: replace}}`
	for name, test := range map[string]struct {
		steps, path string
		status      int
	}{
		"partitions":            {"[{name: a, partition: [0, 1, 2], COPY}]", "report-2026-01.jsonl", cli.ExitFailed},
		"partitions by a field": {"[{name: a, partition: [north, south], COPY}]", "${item.day}.csv", cli.ExitFailed},
		"branches":              {"[{name: both, parallel: [[{name: a, COPY}], [{name: b, COPY}]]}]", "all.csv", cli.ExitFailed},
		"partitions apart":      {"[{name: a, partition: [north, south], COPY}]", "${partition}/${item.day}.csv", 0},
		"one after another":     {"[{name: a, COPY}, {name: b, COPY}]", "all.csv", 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			steps := strings.ReplaceAll(test.steps, "COPY", strings.Replace(copyTo, "PATH", test.path, 1))
			if ran := s.exits(test.status, "run", s.write("report.yaml", "steps: "+steps)); test.status != 0 {
				ran.says("also replaces")
			}
		})
	}
}

func TestReplayAddsNothingThatALaterReplaceHas(t *testing.T) {
	for _, output := range []string{"sales.jsonl", "sales.parquet"} {
		t.Run(output, func(t *testing.T) {
			s := newShell(t)
			requiring := func(test string) string {
				return s.write("sales.yaml", "steps: [{name: load, read: {list: [{id: 1}, {id: 2}]}, process: [{require: "+test+"}], "+
					"write: {file: {path: out/"+output+", if_exists: replace}}, skip: {limit: 1}}]")
			}
			s.ok("run", requiring("item.id < 2"))
			s.ok("run", requiring("item.id < 2"))
			path := requiring("item.id < 3")
			s.ok("replay", path).says("written=1")
			s.ok("skipped", "sales").says("out of date")

			first := filepath.Join(filepath.Dir(path), "out", output)
			if data, _ := os.ReadFile(first); output == "sales.jsonl" && string(data) != "{\"id\":1}\n{\"id\":2}\n" {
				t.Errorf("after the replay the file holds %q", data)
			}
			s.ok("run", path)
			if files, _ := filepath.Glob(filepath.Join(filepath.Dir(first), "sales*")); len(files) != 1 {
				t.Errorf("after another run there are %v", files)
			}
		})
	}
}
