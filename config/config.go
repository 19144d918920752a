// Package config turns job files into jobs. It imports no connector: the kinds that a file may use are
// given to a [Loader], which also makes the JSON Schema and the reference page from their settings structs.
//
// A step's settings are decoded twice by the same code: at load, to find every fault that needs no run,
// and when the step starts, with each ${…} filled in.
package config

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/batchd/batchd/internal/conceal"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// A Loader reads job files. It is safe for concurrent use.
type Loader struct {
	Kinds []Kind
	// Forward makes the [step.Skip.Forward] of a skip.subject, with no I/O. If nil, that key is refused.
	Forward func(subject string) (ForwardFunc, error)
}

// A ForwardFunc is a [step.Skip.Forward].
type ForwardFunc = func(context.Context, *step.Execution, step.Checkpoint, []step.Skipped) error

// Load returns the job of a file. Each fault in the file is an [*Error], and several are joined.
func (l Loader) Load(path string) (job.Job, error) {
	j, found := l.read(path)
	if err := joined(append(found.faults, found.unset...)); err != nil {
		return job.Job{}, err
	}
	return j, nil
}

// Check finds the faults that Load does, but only warns of environment variables that are not set.
func (l Loader) Check(path string) (warnings []string, err error) {
	_, found := l.read(path)
	for _, unset := range inOrder(found.unset) {
		warnings = append(warnings, unset.Error())
	}
	return warnings, joined(found.faults)
}

func (l Loader) read(path string) (job.Job, *findings) {
	d := l.decoder(path)
	root := d.parse()
	if len(d.faults) > 0 {
		return job.Job{}, d.findings
	}
	return d.job(root), d.findings
}

func (l Loader) decoder(path string) decoder {
	return decoder{source: &source{path: path, loader: l, secrets: conceal.Secrets{}}, findings: &findings{}}
}

// Files returns the .yaml and .yml files directly in dir, in order of name. Hidden files are left out.
func Files(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		path, extension := filepath.Join(dir, entry.Name()), strings.ToLower(filepath.Ext(entry.Name()))
		if strings.HasPrefix(entry.Name(), ".") || extension != ".yaml" && extension != ".yml" {
			continue
		}
		// Stat follows links. A broken one is kept, so that loading it says what is wrong.
		if entry.Type().IsRegular() {
			paths = append(paths, path)
		} else if info, err := os.Stat(path); err != nil || !info.IsDir() {
			paths = append(paths, path)
		}
	}
	return paths, err
}
