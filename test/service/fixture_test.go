// Package service_test operates the real binary as a service, the way the manual says.
package service_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/batchd/batchd/internal/doctest"
	"github.com/batchd/batchd/internal/proctest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func read(path ...string) string {
	content, _ := os.ReadFile(filepath.Join(path...)) // A file that is not there yet is empty.
	return string(content)
}

// copyExample puts the README's job where the manual says it is.
func copyExample(t *testing.T, dir string) {
	t.Helper()
	for _, name := range []string{"examples/orders/job.yaml", "examples/orders/orders.jsonl"} {
		write(t, dir, name, read(doctest.Root(), name))
	}
}

func serve(t *testing.T, batchd proctest.Command, args ...string) *proctest.Process {
	t.Helper()
	service := batchd.Start(t, append([]string{"serve"}, args...)...)
	service.Await(`"message":"ready"`)
	return service
}
