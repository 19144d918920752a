package cli

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

var updateReference = flag.Bool("update", false, "rewrite docs/job-file.md")

func TestReferencePageIsCurrent(t *testing.T) {
	const path = "../docs/job-file.md"
	page := builtIn(nil, nil).Reference()
	if *updateReference {
		if err := os.WriteFile(path, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if saved, err := os.ReadFile(path); err != nil || string(saved) != page {
		t.Errorf("%s is stale: run go test ./cli -run TestReferencePage -update", path)
	}
	for line := range strings.Lines(page) {
		if strings.HasSuffix(line, "|  |\n") {
			t.Errorf("a key has no doc: %s", line)
		}
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	loader := builtIn(nil, nil)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	text, err := loader.Schema()
	must(err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	must(err)
	compiler := jsonschema.NewCompiler()
	must(compiler.AddResource("job.json", document))
	schema, err := compiler.Compile("job.json")
	must(err)

	everyKind, err := os.ReadFile("testdata/every-kind.yaml")
	must(err)
	// Each edit but the first makes the file invalid.
	for i, edit := range [][2]string{
		{"", ""}, {"table:", "tabel:"}, {"mode: upsert", "mode: merge"}, {"older_than: 30d", "older_than: 30"},
		{"workers: 2", "workers: 0"}, {"cleanup:", "clean:"}, {"- startup", "- boot"}, {"name: tidy, ", ""},
		{"{file: ready}", "{}"}, {"write: stdout", "write: postgres"}, {"bytes: 1MiB", "bytes: much"},
	} {
		edited := []byte(strings.Replace(string(everyKind), edit[0], edit[1], 1))
		path := filepath.Join(t.TempDir(), "job.yaml")
		must(os.WriteFile(path, edited, 0o600))
		var value any
		must(yaml.Unmarshal(edited, &value))
		_, byLoader := loader.Check(path)
		if bySchema := schema.Validate(value); (byLoader == nil) != (i == 0) || (bySchema == nil) != (i == 0) {
			t.Errorf("%q:\nloader: %v\nschema: %v", edit, byLoader, bySchema)
		}
	}
}
