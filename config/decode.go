package config

import (
	"encoding"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

// A decoder fills in settings from nodes. It is passed by value, so that a change of scope ends with the call.
type decoder struct {
	*source
	*findings
	// x is nil while the file is loaded.
	x     *step.Execution
	names eval.Names
	// inRun says that values are needed only once their step starts, so that they may depend on the run.
	inRun bool
	// otherStandIns picks the second of two values for what is not known yet.
	otherStandIns bool
}

// A selfDecoder is a type of this package that reads its own node.
type selfDecoder interface {
	decode(decoder, *node, field)
}

// A later keeps a node for a time when its scope is known. T is what it will be decoded as.
type later[T any] struct {
	*node
	field field
}

func (l *later[T]) decode(_ decoder, n *node, f field) { l.node, l.field = n, f }
func (later[T]) standsFor() reflect.Type               { return reflect.TypeFor[T]() }

// get returns the zero value if the key was not given.
func (l later[T]) get(d decoder) (value T) {
	if l.node != nil {
		d.decode(l.node, reflect.ValueOf(&value).Elem(), l.field)
	}
	return value
}

// decode never writes through a pointer, slice or map that v had, as those belong to the prototype.
func (d decoder) decode(n *node, v reflect.Value, f field) {
	if d.failed() {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case selfDecoder:
		target.decode(d, n, f)
	case *item.Value:
		*target = d.value(n)
	case *[]item.Value:
		*target = d.values(n, f)
	case *eval.Expr:
		if f.element || d.isScalar(n, f) {
			*target = d.expression(n, f)
		}
	case *eval.Template:
		if d.isScalar(n, f) {
			*target = eval.Template(n.text)
			d.checkTemplate(n, f.use())
		}
	case encoding.TextUnmarshaler:
		d.scalar(n, v, f)
	default:
		d.byKind(n, v, f)
	}
}

func (d decoder) byKind(n *node, v reflect.Value, f field) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, v.Elem(), f)
	case reflect.Struct:
		d.structure(n, v, f)
	case reflect.Slice:
		d.list(n, v, f)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, e := range d.mapping(n, f) {
			value := reflect.New(v.Type().Elem()).Elem()
			d.decode(e.value, value, f.named(e.key))
			v.SetMapIndex(reflect.ValueOf(e.key.text).Convert(v.Type().Key()), value)
		}
	default:
		d.scalar(n, v, f)
	}
}

func (d decoder) list(n *node, v reflect.Value, f field) {
	if n.form == mappingForm {
		if f.element {
			f.key = "each entry of " + f.key
		}
		d.failf(n.position, "%s must be a list, not a mapping: begin each of its entries with -", f.key)
		return
	}
	elements := n.elements()
	if len(elements) == 0 && f.required() {
		d.failf(f.at, "%s is empty", f.key)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(elements), len(elements)))
	for i, element := range elements {
		f.at, f.element = element.position, true
		d.decode(element, v.Index(i), f)
	}
}

func (d decoder) mapping(n *node, f field) []entry {
	if n.form != mappingForm && !n.isNull() {
		d.failf(n.position, "%s must be a mapping of keys to values, not %s", f.key, n.describe())
	}
	return n.entries
}

// structure decodes a struct, and validates it.
func (d decoder) structure(n *node, v reflect.Value, f field) {
	faults, unknown := len(d.faults), len(d.unknown)
	other := reflect.New(v.Type()).Elem()
	other.Set(v)
	if d.fields(n, v, f); len(d.faults) > faults || d.otherStandIns {
		return
	}
	err := validate(v)
	if err == nil {
		return
	}
	// Where stand-ins were used, the fault is the file's only if it does not depend on them.
	words := word.FindAllString(err.Error(), -1)
	if keys := d.unknown[unknown:]; len(keys) > 0 {
		retry := d
		retry.findings, retry.otherStandIns = &findings{}, true
		retry.fields(n, other, f)
		again := validate(other)
		if again == nil || again.Error() != err.Error() || slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(words, key) }) {
			return
		}
	}
	at := f.at
	if i := slices.IndexFunc(words, n.has); i >= 0 {
		at = n.find(words[i]).key.position
	}
	d.failf(at, "%s: %v", f.key, err)
}

var word = regexp.MustCompile(`\w+`)

func validate(v reflect.Value) error {
	if settings, ok := v.Addr().Interface().(interface{ Validate() error }); ok {
		return step.Guard(settings.Validate)
	}
	return nil
}

func (d decoder) fields(n *node, v reflect.Value, parent field) {
	fields, faults := fieldsOf(v.Type()), len(d.faults)
	if i := slices.IndexFunc(fields, field.short); i >= 0 && n.form != mappingForm && !n.isNull() {
		n = &node{form: mappingForm, entries: []entry{{&node{position: n.position, text: fields[i].key}, n}}}
	}
	keys, entries := keysOf(fields), d.mapping(n, parent)
	misspelt := len(d.faults) > faults
	for _, e := range entries {
		if i := slices.Index(keys, e.key.text); i >= 0 {
			d.decode(e.value, v.FieldByIndex(fields[i].index), fields[i].named(e.key))
		} else if misspelt = true; !d.failed() {
			d.unknownKey(e, n.flow, parent, keys)
		}
	}
	for _, f := range fields {
		if f.required() && !misspelt && !n.has(f.key) && v.FieldByIndex(f.index).IsZero() {
			d.failf(parent.at, "%s needs the key %q", parent.key, f.key)
		}
	}
}

func (d decoder) unknownKey(e entry, inFlow bool, parent field, keys []string) {
	key, _, colon := strings.Cut(e.key.text, ":")
	switch _, near := suggest.Nearest(key, keys); {
	// These two are not quoted, as they are values that YAML took for keys, and may be secret.
	case colon && near:
		d.failf(e.key.position, "unknown key in %s: put a space after the colon", parent.key)
	case inFlow && e.value.isEmpty() && !near:
		d.failf(e.key.position, "unknown key in %s: inside { }, put quotes around a value that has a comma", parent.key)
	default:
		d.failf(e.key.position, "unknown key %s in %s%s", quoted(e.key.text), parent.key, suggest.Hint(e.key.text, keys))
	}
}
