package faults

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var mutate = flag.Bool("mutate", false, "build batchd with each safeguard taken out, and require a test to fail")

const moduleRoot = "../.."

// A mutation takes one safeguard out of a source file, and names the test that must notice and what it says.
type mutation struct {
	name, file, old, new string
	pkg, test, complaint string
}

func mutations() []mutation {
	const crashes, doubles = "TestCrashAtEachPointOfTheCommitRuleWritesOnce/", `output differs from input: \d+ lost, [1-9]\d* doubled`
	return []mutation{
		{
			"the checkpoint in Postgres", "step/postgres/recover.go", "*saved = saved.Reconcile(*kept)", "",
			"./test/faults", crashes + "postgres", doubles,
		},
		{
			"the checkpoint in a manifest", "step/file/write_recover.go", "cp := saved.Reconcile(*kept)", "cp := saved",
			"./test/faults", crashes + "jsonl", doubles,
		},
		{
			"moving the consumer", "stream/consumer.go", "reset, err := d.js.ResetConsumerToSequence(ctx, d.name, d.consumer, after+1)",
			"after = d.info.Delivered.Stream; reset, err := d.js.ResetConsumerToSequence(ctx, d.name, d.consumer, after+1)",
			"./test/faults", crashes + "jsonl", `output differs from input: [1-9]\d* lost`,
		},
		{
			"the state store's sync", "kv/pebble.go", "stored, pebble.Sync)", "stored, pebble.NoSync)",
			"./kv", "TestWritesThatReturnedSurvivePowerLoss", `after crash \d+`,
		},
		{
			"an output file's sync", "step/file/write_extent.go", "a block.\n\t\treturn err\n\t}\n\treturn f.Sync()", "a block.\n\t\treturn err\n\t}\n\treturn nil",
			"./test/faults", "TestSyncs", "the commit made the calls",
		},
		{
			"the manifest's sync", "step/file/manifest_local.go", "j.file.Sync(); err != nil {\n\t\treturn diskError(err)\n\t}\n\tif len(", "error(nil); err != nil {\n\t\treturn diskError(err)\n\t}\n\tif len(",
			"./test/faults", "TestSyncs", "the commit made the calls",
		},
	}
}

func TestWithoutEachSafeguardATestFails(t *testing.T) {
	t.Parallel()
	for _, m := range mutations() {
		t.Run(m.name, func(t *testing.T) {
			overlay := m.overlay(t)
			if !*mutate {
				t.Skip("the patch applies; -mutate builds and tests it")
			}
			cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-vet=off", "-run", m.test, m.pkg)
			cmd.Dir = moduleRoot
			cmd.Env = append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -overlay="+overlay) // The test's own builds see it too.
			out, err := cmd.CombinedOutput()
			complaint := regexp.MustCompile(".*(" + m.complaint + ").*").Find(out)
			if err == nil || complaint == nil {
				t.Fatalf("%s did not fail with %q:\n%s", m.test, m.complaint, out)
			}
			t.Logf("%s", complaint)
		})
	}
}

// overlay writes the patched file, and returns the path of a file for go build -overlay.
func (m mutation) overlay(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join(moduleRoot, m.file))
	must(t, err)
	source, err := os.ReadFile(original)
	must(t, err)
	if n := strings.Count(string(source), m.old); n != 1 {
		t.Fatalf("the patch no longer applies: %s has %q %d times", m.file, m.old, n)
	}
	dir := t.TempDir()
	patched, overlay := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(patched, []byte(strings.Replace(string(source), m.old, m.new, 1)), 0o600))
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {original: patched}})
	must(t, err)
	must(t, os.WriteFile(overlay, replace, 0o600))
	return overlay
}
