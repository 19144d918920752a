package config

import (
	"context"
	"errors"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

type jobSpec struct {
	Name        string                       `yaml:"name" default:"the file's name" doc:"ASCII letters, digits, _ and -. History and positions are kept under this name."`
	Description remark                       `yaml:"description" doc:"What the job is for."`
	Params      later[map[string]paramSpec]  `yaml:"params" doc:"The parameters of a run, by name."`
	Streams     later[map[string]streamSpec] `yaml:"streams" doc:"Streams to create if they are missing, by name. An existing stream is never changed."`
	Triggers    []later[triggerSpec]         `yaml:"triggers" doc:"What starts the job under batchd serve. A control message can start any job."`
	Concurrency int                          `yaml:"concurrency" min:"1" default:"1" doc:"How many runs may go at once. Further ones queue."`
	Restart     *bool                        `yaml:"restart" default:"true" doc:"If false, a run that failed, stopped or crashed is never resumed."`
	Steps       []later[stepSpec]            `yaml:"steps" required:"true" doc:"The steps, in order."`
	OnFailure   []later[stepSpec]            `yaml:"on_failure" doc:"Steps to run after a failure, which they find in run.error. The run stays FAILED."`
}

type paramSpec struct {
	Type        step.ParamType `yaml:"type" short:"true" enum:"string,int,number,bool,date,time,duration,path" default:"string" doc:"Only a path may hold a / where it is used in a path."`
	Default     *string        `yaml:"default" doc:"Without one, the parameter must be given. A date may be today or yesterday, and a time now."`
	Identifying *bool          `yaml:"identifying" default:"true" doc:"Whether another value makes another run. If false, a restart may change it."`
	Description remark         `yaml:"description" doc:"What the parameter is for."`
}

// streamSpec stands for the settings of the loader's [Streams] kind.
type streamSpec struct{}

// anchorsPrefix begins the keys of a job that are there only to hold anchors.
const anchorsPrefix = "x-"

// A builder makes the job of a file.
type builder struct {
	decoder
	// stepAt holds where each step is named.
	stepAt map[string]position
}

func (d decoder) job(root *node) job.Job {
	root.entries = slices.DeleteFunc(root.entries, func(e entry) bool { return strings.HasPrefix(e.key.text, anchorsPrefix) })
	spec := jobSpec{Name: defaultName(d.path)}
	d.structure(root, reflect.ValueOf(&spec).Elem(), field{key: "the job", at: root.position})
	dir, err := filepath.Abs(filepath.Dir(d.path))
	if err != nil {
		d.failf(position{}, "%v", err)
	}
	j := job.Job{
		Name: spec.Name, Description: string(spec.Description), Concurrency: spec.Concurrency, NoRestart: isFalse(spec.Restart),
		Dir: dir, Secrets: d.secrets, Params: d.params(spec.Params), Setup: d.streams(spec.Streams),
	}
	for _, trigger := range spec.Triggers {
		j.Triggers = append(j.Triggers, d.trigger(trigger, j.Params))
	}

	b := &builder{decoder: d, stepAt: map[string]position{}}
	b.names.Params = paramNames(j.Params)
	steps, onFailure := b.outline(spec.Steps), b.outline(spec.OnFailure)
	j.Steps, j.OnFailure = b.steps(steps), b.steps(onFailure)
	if len(d.faults) == 0 {
		b.validate(j, root)
	}
	return j
}

func defaultName(path string) string {
	return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
}

// A remark is text for the file's readers, in which ${…} means nothing.
type remark string

func (r *remark) decode(d decoder, n *node, f field) {
	if !n.isNull() && d.isScalar(n, f) {
		*r = remark(n.text)
	}
}

func isFalse(setting *bool) bool { return setting != nil && !*setting }

func (b *builder) validate(j job.Job, root *node) {
	j.Params = nil // Each was validated where it stands.
	err := j.Validate()
	switch inStep, ok := errors.AsType[*job.StepError](err); {
	case err == nil:
	case ok:
		b.failf(b.stepAt[inStep.Step], "%v", inStep)
	case root.has("name"):
		b.failf(root.find("name").value.position, "%v", err)
	default:
		b.failf(root.position, "%v: rename the file, or add the key name", err)
	}
}

// each returns the entries of a mapping in the order of the file.
func (l later[T]) each(d decoder) []entry {
	if l.node == nil {
		return nil
	}
	return d.mapping(l.node, l.field)
}

func (d decoder) params(declared later[map[string]paramSpec]) (params []job.Param) {
	for _, e := range declared.each(d) {
		faults, unknown := len(d.faults), len(d.unknown)
		spec := later[paramSpec]{e.value, field{}.named(e.key)}.get(d)
		p := job.Param{Name: e.key.text, Type: spec.Type, Default: spec.Default, NonIdentifying: isFalse(spec.Identifying)}
		if err := p.Validate(); err != nil && len(d.faults) == faults && len(d.unknown) == unknown {
			d.failf(e.key.position, "%v", err)
		}
		params = append(params, p)
	}
	return params
}

func paramNames(params []job.Param) (names []string) {
	for _, p := range params {
		names = append(names, p.Name)
	}
	return names
}

var streamName = regexp.MustCompile(`^[^\s\pC.*>/\\]+$`)

// streams returns the job's Setup, or nil.
func (d decoder) streams(declared later[map[string]streamSpec]) func(context.Context) error {
	entries, kinds := declared.each(d), d.loader.kinds(streamRole)
	if len(entries) == 0 {
		return nil
	}
	if len(kinds) == 0 {
		d.failf(declared.field.at, "this program cannot create streams")
		return nil
	}
	var specs []reflect.Value
	for _, e := range entries {
		if !streamName.MatchString(e.key.text) || len(e.key.text) > 255 {
			d.failf(e.key.position, `the name of a stream may have no spaces and none of . * > / \`)
		}
		specs = append(specs, d.settings(kinds[0], e.value, field{}.named(e.key)))
	}
	return func(ctx context.Context) error {
		for i, e := range entries {
			if err := kinds[0].declare(ctx, e.key.text, specs[i]); err != nil {
				return err
			}
		}
		return nil
	}
}
