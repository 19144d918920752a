package config_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/batchd/batchd/config"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/inline"
)

// A rig is a loader whose kinds record what they are given.
type rig struct {
	config.Loader
	mu      sync.Mutex
	probes  []probe
	chunks  []string
	streams []string
}

// A probe is a tasklet with a key of every type.
type probe struct {
	rig     *rig
	Text    string            `yaml:"text"`
	URL     string            `yaml:"url" as:"url"`
	Path    string            `yaml:"path" as:"path"`
	Query   string            `yaml:"query" as:"sql"`
	Mode    string            `yaml:"mode" enum:"insert,upsert"`
	Count   int8              `yaml:"count"`
	Size    int               `yaml:"size" unit:"bytes"`
	Flag    *bool             `yaml:"flag"`
	Age     time.Duration     `yaml:"age"`
	At      time.Time         `yaml:"at"`
	Names   []string          `yaml:"names"`
	Headers map[string]string `yaml:"headers" as:"header"`
	Data    item.Value        `yaml:"data"`
	Args    []eval.Expr       `yaml:"args"`
}

func (p probe) Validate() error {
	switch {
	case p.Mode == "upsert" && p.Count < 0:
		return errors.New("count cannot be negative in upsert")
	case p.URL != "" && !strings.HasPrefix(p.URL, "postgres:"):
		return fmt.Errorf("url %q is not PostgreSQL's", p.URL)
	}
	return nil
}

func (p probe) Call(context.Context, *step.Execution) (step.Repeat, error) {
	p.rig.mu.Lock()
	defer p.rig.mu.Unlock()
	if p.rig.probes = append(p.rig.probes, p); p.Text == "fail" {
		return step.Finished, errors.New("told to fail")
	}
	return step.Finished, nil
}

type subjectWait struct {
	Subject string `yaml:"subject" required:"true"`
}

func (subjectWait) Call(_ context.Context, x *step.Execution) (step.Repeat, error) {
	return step.Finished, step.Key[string]("by").Set(x.Result, "subject")
}

type fileWait struct {
	File string `yaml:"file" required:"true"`
}

func (fileWait) Call(_ context.Context, x *step.Execution) (step.Repeat, error) {
	return step.Finished, step.Key[string]("by").Set(x.Result, "file")
}

type streamSpec struct {
	Subjects []string `yaml:"subjects" required:"true"`
}

func newRig() *rig {
	r := &rig{}
	r.Kinds = []config.Kind{
		config.Reader("range", inline.Range{}, ""),
		config.Reader("list", inline.List{}, ""),
		config.Writer("keep", step.WriteFunc(func(_ context.Context, items []item.Item) error {
			var lines []string
			for _, it := range items {
				lines = append(lines, string(it.AppendJSON(nil)))
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.chunks = append(r.chunks, strings.Join(lines, " "))
			return nil
		}), ""),
		config.Tasklet("probe", probe{rig: r}, ""),
		config.Tasklet("await", subjectWait{}, ""),
		config.Tasklet("await", &fileWait{}, ""),
		config.Streams(func(_ context.Context, name string, spec streamSpec) error {
			r.streams = append(r.streams, name+"="+strings.Join(spec.Subjects, ","))
			return nil
		}),
	}
	return r
}

func write(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "job.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (r *rig) load(t *testing.T, text string) job.Job {
	t.Helper()
	j, err := r.Load(write(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return j
}

func (r *rig) run(t *testing.T, text string) job.Run {
	t.Helper()
	run, err := r.load(t, text).Run(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

// fault returns the error of a file, without its folder.
func fault(t *testing.T, text string) string {
	t.Helper()
	path := write(t, text)
	_, err := newRig().Load(path)
	if err == nil {
		t.Fatal("the file loaded")
	}
	return strings.ReplaceAll(err.Error(), path+":", "")
}

// probing returns a job of one probe, whose settings begin at line 5, column 9.
func probing(settings ...string) string {
	return "steps:\n  - name: a\n    tasklet:\n      probe:\n        " + strings.Join(settings, "\n        ") + "\n"
}

// processing returns a job of one item, whose processor is at line 6, column 9.
func processing(processor string) string {
	return "steps:\n  - name: a\n    read: {list: [{n: 2}]}\n    write: keep\n    process:\n      - " + processor + "\n"
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}
