package config

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// A role is the key under which a kind stands in a job file.
type role string

const (
	readerRole  role = "read"
	writerRole  role = "write"
	taskletRole role = "tasklet"
	streamRole  role = "streams"
)

// A Kind is a reader, a writer or a tasklet that job files may name.
//
// Its settings are decoded over a copy of its prototype, a struct whose fields have these tags:
//
//	yaml      the key; a field with none, or with "-", keeps the prototype's value
//	doc       a sentence or two for the reference page and the schema
//	required  "true" if the key must be given
//	short     "true" if the key's value may stand in place of the whole mapping
//	enum      the allowed values, with commas between
//	min, max  the bounds of a number
//	unit      "bytes" for a whole number that may be written as 8MiB
//	as        path, subject, header, sql or url: what data in a ${…} must not break out of
//	default   what the zero value means, for the docs only
//
// A field is a string, bool, number, [time.Duration], [time.Time], [encoding.TextUnmarshaler],
// [item.Value], eval.Expr or eval.Template, or a struct, pointer, slice or map of those. A method
// Validate() error is called after decoding. Kinds may share a name if their first keys differ.
type Kind struct {
	role      role
	name, doc string
	prototype reflect.Value
	declare   func(ctx context.Context, name string, spec reflect.Value) error
}

// A Caller is a tasklet with no transaction. Its method is a [step.TaskletFunc].
type Caller interface {
	Call(context.Context, *step.Execution) (step.Repeat, error)
}

// Reader returns a kind for read. doc is one sentence.
func Reader(name string, prototype step.Source[item.Item], doc string) Kind {
	return Kind{role: readerRole, name: name, doc: doc, prototype: reflect.ValueOf(prototype)}
}

// Writer returns a kind for write.
func Writer(name string, prototype step.Sink[item.Item], doc string) Kind {
	return Kind{role: writerRole, name: name, doc: doc, prototype: reflect.ValueOf(prototype)}
}

// Tasklet returns a kind for tasklet.
func Tasklet(name string, prototype Caller, doc string) Kind {
	return Kind{role: taskletRole, name: name, doc: doc, prototype: reflect.ValueOf(prototype)}
}

// Task returns a kind for tasklet whose effect commits with its checkpoint.
func Task(name string, prototype step.Task, doc string) Kind {
	return Kind{role: taskletRole, name: name, doc: doc, prototype: reflect.ValueOf(prototype)}
}

// Streams returns the kind of the entries under streams. declare is called for each before an attempt.
func Streams[Spec any](declare func(ctx context.Context, name string, spec Spec) error) Kind {
	return Kind{
		role: streamRole, prototype: reflect.Zero(reflect.TypeFor[Spec]()),
		declare: func(ctx context.Context, name string, spec reflect.Value) error {
			return declare(ctx, name, spec.Interface().(Spec))
		},
	}
}

// kinds returns those of a role, with the tasklets that belong to the job file itself.
func (l Loader) kinds(r role) []Kind {
	all := slices.Concat(l.Kinds, []Kind{
		Tasklet("set", setTasklet{}, "Stores values in the job's context, as a mapping of names to expressions."),
		{role: taskletRole, name: "job", prototype: reflect.ValueOf(childSpec{}), doc: "Runs another job, and ends as that does, with its outcome. If the child has completed for the same identifying parameters, it does not run again. The step's retry covers only a full queue: the child's steps have their own. Results: run, outcome."},
	})
	return slices.DeleteFunc(all, func(k Kind) bool { return k.role != r })
}

func (k Kind) settingsType() reflect.Type { return reflect.Indirect(k.prototype).Type() }

// firstKey tells a kind from the others of its name.
func (k Kind) firstKey() string {
	if fields := fieldsOf(k.settingsType()); len(fields) > 0 {
		return fields[0].key
	}
	return ""
}

// settings decodes n over a copy of the prototype.
func (d decoder) settings(k Kind, n *node, f field) reflect.Value {
	settings := reflect.New(k.settingsType())
	settings.Elem().Set(reflect.Indirect(k.prototype))
	if _, own := settings.Interface().(selfDecoder); own {
		d.decode(n, settings.Elem(), f)
	} else {
		d.structure(n, settings.Elem(), f)
	}
	if k.prototype.Kind() == reflect.Pointer {
		return settings
	}
	return settings.Elem()
}

// choice returns the one entry of a mapping that names one of several things. A bare name has no settings.
func (d decoder) choice(n *node, what string, names []string) (chosen entry, ok bool) {
	switch {
	case n.form == scalarForm && !n.isNull():
		chosen = entry{n, &node{position: n.position, plain: true}}
	case len(n.entries) == 0:
		d.failf(n.position, "%s needs one of %s as a key, but is %s", what, strings.Join(names, ", "), n.describe())
		return chosen, false
	case len(n.entries) > 1:
		hint := "indent its settings under it"
		if slices.Contains(names, n.entries[1].key.text) {
			hint = "give each its own - line or step"
		}
		d.failf(n.entries[1].key.position, "%s takes one kind, and %s is beside %s: %s",
			what, quoted(n.entries[1].key.text), quoted(n.entries[0].key.text), hint)
		return chosen, false
	default:
		chosen = n.entries[0]
	}
	if ok = slices.Contains(names, chosen.key.text); !ok {
		d.failf(chosen.key.position, "unknown kind %s in %s%s", quoted(chosen.key.text), what, suggest.Hint(chosen.key.text, names))
	}
	return chosen, ok
}

// connector returns the settings of the kind that n names, or nil.
func (d decoder) connector(r role, n *node) any {
	kinds := d.loader.kinds(r)
	var names []string
	for _, k := range kinds {
		names = append(names, k.name)
	}
	slices.Sort(names)
	chosen, ok := d.choice(n, string(r), slices.Compact(names))
	if !ok {
		return nil
	}
	name := chosen.key.text
	kinds = slices.DeleteFunc(kinds, func(k Kind) bool { return k.name != name })
	if len(kinds) > 1 {
		var keys []string
		for _, k := range kinds {
			keys = append(keys, k.firstKey())
		}
		if kinds = slices.DeleteFunc(kinds, func(k Kind) bool { return !chosen.value.has(k.firstKey()) }); len(kinds) != 1 {
			d.failf(chosen.key.position, "%s needs exactly one of the keys %s", name, strings.Join(keys, " and "))
			return nil
		}
	}
	d.names.Item = r == writerRole
	return d.settings(kinds[0], chosen.value, field{key: name, at: chosen.key.position}).Interface()
}
