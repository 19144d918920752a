package config

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
)

// A schema is a JSON Schema of draft 7, which is the one that editors agree on.
type schema struct {
	Schema      string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     json.Number        `json:"minimum,omitempty"`
	Maximum     json.Number        `json:"maximum,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterns    map[string]*schema `json:"patternProperties,omitempty"`
	// Others is false or a *schema.
	Others        any                `json:"additionalProperties,omitempty"`
	Required      []string           `json:"required,omitempty"`
	MinProperties int                `json:"minProperties,omitempty"`
	MaxProperties int                `json:"maxProperties,omitempty"`
	Definitions   map[string]*schema `json:"definitions,omitempty"`
}

// Schema returns a JSON Schema of job files, for editors. [Loader.Check] finds more than it does.
func (l Loader) Schema() ([]byte, error) {
	root := l.object(reflect.TypeFor[jobSpec]())
	root.Schema, root.Title = "http://json-schema.org/draft-07/schema#", "batchd job"
	root.Patterns = map[string]*schema{"^" + anchorsPrefix: {Description: "A place for anchors."}}
	root.Definitions = map[string]*schema{"step": l.object(reflect.TypeFor[stepSpec]())}
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

func ofType(types ...string) *schema   { return &schema{Type: types} }
func anyOf(choices ...*schema) *schema { return &schema{AnyOf: choices} }
func matching(pattern string) *schema  { return &schema{Type: []string{"string"}, Pattern: pattern} }
func mappingOf(values *schema) *schema {
	return &schema{Type: []string{"object", "null"}, Others: values}
}

// anyScalar is for text, which YAML may take for a number or a boolean.
func anyScalar() *schema { return ofType("string", "number", "boolean") }

func orTemplate(choices ...*schema) *schema { return anyOf(append(choices, matching(`\$\{`))...) }

// A shape is what a type looks like in a job file: as a schema, and in words for the reference page.
type shape struct {
	schema *schema
	words  string
}

// written returns the type that a field of type t is written as.
func written(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return written(t.Elem())
	}
	if deferred, ok := reflect.New(t).Interface().(interface{ standsFor() reflect.Type }); ok {
		return written(deferred.standsFor())
	}
	return t
}

func (l Loader) shapeOf(t reflect.Type, f field) shape {
	t = written(t)
	switch reflect.New(t).Interface().(type) {
	case *stepSpec:
		return shape{&schema{Ref: "#/definitions/step"}, "[step](#step)"}
	case *paramSpec:
		return shape{l.object(t), "[parameter](#parameter)"}
	case *streamSpec:
		streams := anyOf(ofType("null"))
		for _, k := range l.kinds(streamRole) {
			streams = l.object(k.settingsType())
		}
		return shape{streams, "[stream](#stream)"}
	case *triggerSpec:
		return shape{anyOf(&schema{Enum: []string{startup}}, l.object(t)), "[trigger](#trigger)"}
	case *readerSpec:
		return shape{l.oneKind(readerRole), "[reader](#readers)"}
	case *writerSpec:
		return shape{l.oneKind(writerRole), "[writer](#writers)"}
	case *taskletSpec:
		return shape{l.oneKind(taskletRole), "[tasklet](#tasklets)"}
	case *processor:
		one := l.object(reflect.TypeFor[processorSpec]())
		one.MinProperties, one.MaxProperties = 1, 1
		return shape{one, "[processor](#processors)"}
	case *routes:
		return shape{anyOf(anyScalar(), mappingOf(l.object(reflect.TypeFor[routeSpec]()))), "[target](#target) or mapping"}
	case *assignments, *setTasklet:
		return shape{&schema{Type: []string{"object"}, MinProperties: 1}, "mapping of expressions"}
	case *replacement:
		return shape{&schema{}, "mapping of expressions, or one"}
	case *eval.Expr:
		if f.element {
			return shape{&schema{}, "expression"}
		}
		return shape{anyScalar(), "expression"}
	case *eval.Template:
		return shape{anyScalar(), "item template"}
	case *item.Value:
		return shape{&schema{}, "any value"}
	case *[]item.Value:
		return shape{ofType("array", "string"), "list or expression"}
	case *time.Duration:
		return shape{orTemplate(matching(`^(0|([0-9.]+(ns|us|µs|ms|s|m|h|d|w))+)$`), &schema{Type: []string{"integer"}, Minimum: "0", Maximum: "0"}), "duration"}
	case *time.Time:
		return shape{ofType("string"), "time"}
	case encoding.TextUnmarshaler:
		return shape{anyScalar(), "text"}
	}
	return l.shapeOfKind(t, f)
}

func (l Loader) shapeOfKind(t reflect.Type, f field) shape {
	number := &schema{Type: []string{"integer"}, Minimum: json.Number(f.tag.Get("min")), Maximum: json.Number(f.tag.Get("max"))}
	switch kind := t.Kind(); {
	case kind == reflect.Struct:
		return shape{l.object(t), "mapping"}
	case kind == reflect.Map:
		value := l.shapeOf(t.Elem(), f)
		return shape{mappingOf(value.schema), "mapping of " + value.words}
	case kind == reflect.Slice:
		f.element = true
		element := l.shapeOf(t.Elem(), f)
		// A lone value is a list of one, but a lone mapping is not.
		list := &schema{Type: []string{"array", "null", "string", "number", "boolean"}, Items: element.schema}
		if inner := written(t.Elem()).Kind(); inner == reflect.Struct && written(t.Elem()) != reflect.TypeFor[triggerSpec]() || inner == reflect.Slice {
			list.Type = list.Type[:2]
		}
		return shape{list, "list of " + element.words}
	case len(f.enum()) > 0:
		return shape{orTemplate(&schema{Enum: f.enum()}), "`" + strings.Join(f.enum(), "`, `") + "`"}
	case kind == reflect.String && f.element:
		return shape{ofType("string", "number", "boolean", "null"), "text"}
	case kind == reflect.String:
		return shape{anyScalar(), "text"}
	case kind == reflect.Bool:
		return shape{orTemplate(ofType("boolean"), &schema{Enum: []string{"yes", "no", "on", "off"}}), "boolean"}
	case kind == reflect.Float32 || kind == reflect.Float64:
		number.Type = []string{"number"}
		return shape{orTemplate(number), "number"}
	case f.inBytes():
		return shape{orTemplate(number, matching(`^[0-9.]+ ?([KkMmGgTt][Ii]?)?[Bb]?$`)), "size"}
	}
	return shape{orTemplate(number), "integer"}
}

func (l Loader) object(t reflect.Type) *schema {
	object := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Others: false}
	fields := fieldsOf(t)
	for _, f := range fields {
		property := l.shapeOf(f.typ, f).schema
		property.Description = f.tag.Get("doc")
		if fallback := f.tag.Get("default"); fallback != "" {
			property.Description += " Default: " + fallback + "."
		}
		if object.Properties[f.key] = property; f.required() {
			object.Required = append(object.Required, f.key)
		}
	}
	if len(object.Required) == 0 {
		object.Type = append(object.Type, "null")
	}
	if i := slices.IndexFunc(fields, field.short); i >= 0 {
		return anyOf(object, l.shapeOf(fields[i].typ, fields[i]).schema)
	}
	return object
}

// oneKind is a mapping with one kind as its key, or the bare name of a kind that needs no settings.
func (l Loader) oneKind(r role) *schema {
	one := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Others: false, MinProperties: 1, MaxProperties: 1}
	bare := &schema{}
	for _, k := range l.kinds(r) {
		settings := l.object(k.settingsType())
		if _, own := reflect.New(k.settingsType()).Interface().(selfDecoder); own {
			settings = l.shapeOf(k.settingsType(), field{}).schema
		} else if !slices.ContainsFunc(fieldsOf(k.settingsType()), field.required) {
			bare.Enum = append(bare.Enum, k.name)
		}
		if settings.Description = k.doc; one.Properties[k.name] != nil {
			settings = anyOf(one.Properties[k.name], settings)
		}
		one.Properties[k.name] = settings
	}
	if len(bare.Enum) == 0 {
		return one
	}
	return anyOf(one, bare)
}
