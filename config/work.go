package config

import (
	"errors"
	"strings"
	"time"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// A workSpec holds the keys of a step that are decoded anew for each execution.
type workSpec struct {
	Read    later[readerSpec]  `yaml:"read" doc:"Where the items come from."`
	Process later[[]processor] `yaml:"process" doc:"What happens to each item, in order."`
	Write   later[writerSpec]  `yaml:"write" doc:"Where the items go."`
	Tasklet later[taskletSpec] `yaml:"tasklet" doc:"In place of read and write: one action."`
	Chunk   later[chunkSpec]   `yaml:"chunk" doc:"When a chunk is complete: at whichever limit comes first."`
	Skip    later[skipSpec]    `yaml:"skip" doc:"How many bad items are set aside."`
	Retry   later[retrySpec]   `yaml:"retry" doc:"How long an outage is waited for."`
	Workers later[int]         `yaml:"workers" min:"1" max:"1024" default:"1" doc:"How many items are processed at once. Output order is kept."`
	Rate    later[float64]     `yaml:"rate" min:"0" doc:"The most items to read in a second."`
}

// These stand for the loader's kinds of each role.
type (
	readerSpec  struct{ step.Source[item.Item] }
	writerSpec  struct{ step.Sink[item.Item] }
	taskletSpec struct{ settings any }
)

func (s *readerSpec) decode(d decoder, n *node, _ field) {
	s.Source, _ = d.connector(readerRole, n).(step.Source[item.Item])
}

func (s *writerSpec) decode(d decoder, n *node, _ field) {
	s.Sink, _ = d.connector(writerRole, n).(step.Sink[item.Item])
}

func (s *taskletSpec) decode(d decoder, n *node, _ field) { s.settings = d.connector(taskletRole, n) }

type chunkSpec struct {
	Size  int            `yaml:"size" short:"true" min:"1" default:"5000" doc:"The most items."`
	Bytes int            `yaml:"bytes" unit:"bytes" min:"1" default:"8MiB" doc:"The most bytes read."`
	Wait  *time.Duration `yaml:"wait" default:"50ms" doc:"The longest time from the chunk's first item, while the source has nothing ready."`
	Count string         `yaml:"count" enum:"read,written" default:"read" doc:"Whether size counts the items read, or those that passed the processors."`
}

type skipSpec struct {
	Limit   int           `yaml:"limit" short:"true" min:"0" default:"0" doc:"The most bad items in a run. One more fails the step."`
	Per     time.Duration `yaml:"per" doc:"Makes limit apply to any period of this length."`
	Subject string        `yaml:"subject" as:"subject" doc:"Also publishes each to a stream: its original bytes, with the error in headers."`
}

type retrySpec struct {
	For        *time.Duration `yaml:"for" default:"5m" doc:"How long to keep trying. A step that follows a stream has no default limit."`
	Backoff    *time.Duration `yaml:"backoff" default:"200ms" doc:"The first pause. Each is longer than the one before."`
	MaxBackoff *time.Duration `yaml:"max_backoff" default:"30s" doc:"The longest pause."`
	Attempts   int            `yaml:"attempts" min:"1" doc:"The most tries, the first included."`
}

func (r retrySpec) Validate() error {
	if r.Backoff != nil && r.MaxBackoff != nil && *r.MaxBackoff < *r.Backoff {
		return errors.New("max_backoff is shorter than backoff")
	}
	return nil
}

// chosen keeps a 0 in the file from meaning the default, as it does in [step.Options].
func chosen(d *time.Duration) time.Duration {
	if d == nil {
		return 0
	}
	return max(*d, time.Nanosecond)
}

func (w workSpec) options(d decoder) step.Options {
	chunk, retry := w.Chunk.get(d), w.Retry.get(d)
	return step.Options{
		Size: chunk.Size, Bytes: chunk.Bytes, Wait: chosen(chunk.Wait), CountWritten: chunk.Count == "written",
		Workers: w.Workers.get(d), Rate: w.Rate.get(d), Skip: w.skip(d),
		Retry: step.Retry{For: chosen(retry.For), Backoff: chosen(retry.Backoff), MaxBackoff: chosen(retry.MaxBackoff), Attempts: retry.Attempts},
	}
}

func (w workSpec) skip(d decoder) step.Skip {
	spec := w.Skip.get(d)
	skip := step.Skip{Limit: spec.Limit, Per: spec.Per}
	if spec.Subject == "" {
		return skip
	}
	err := errors.New("this program cannot publish skipped items")
	if d.loader.Forward != nil {
		skip.Forward, err = d.loader.Forward(spec.Subject)
	}
	if err != nil {
		d.failf(w.Skip.find("subject").key.position, "skip: %v", err)
	}
	return skip
}

// check finds the faults of the work at load, and returns the settings of a tasklet.
func (w workSpec) check(d decoder) any {
	w.options(d)
	w.Read.get(d)
	w.Process.get(d)
	w.Write.get(d)
	return w.Tasklet.get(d).settings
}

// build makes the work for d.x.
func (w workSpec) build(d decoder) step.Step {
	name, options := d.x.StepName, w.options(d)
	switch settings := w.Tasklet.get(d).settings.(type) {
	case childSpec:
		return job.Child(name, settings.Name, func(*step.Execution) (map[string]string, error) { return settings.Params, nil }, options)
	case step.Task:
		return step.Transactional(name, settings, options)
	case Caller:
		return step.Tasklet(name, settings.Call, options)
	}
	source, sink := w.Read.get(d).Source, w.Write.get(d).Sink
	var stages []eval.Stage
	for _, p := range w.Process.get(d) {
		stages = append(stages, p.Stage)
	}
	if len(stages) == 0 {
		return step.Copy(name, source, sink, options)
	}
	pipeline, err := eval.Compile(d.x, stages...)
	if err != nil {
		d.failf(w.Process.position, "%v", err)
		return step.Step{}
	}
	options.AtEnd = func(x *step.Execution) {
		if unseen := pipeline.Unseen(); len(unseen) > 0 {
			x.Notef("used but never seen in an item: %s", strings.Join(unseen, ", "))
		}
	}
	return step.Chunk(name, source, pipeline.Process, sink, options)
}
