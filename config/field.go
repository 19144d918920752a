package config

import (
	"reflect"
	"strings"

	"github.com/batchd/batchd/item/eval"
)

// A field is a key of a settings struct.
type field struct {
	key   string
	index []int
	typ   reflect.Type
	tag   reflect.StructTag
	// at is where the key is in the file, and element says that the value in hand is one of its list.
	at      position
	element bool
}

// fieldsOf lists the keys of a struct, with those of the structs that it embeds.
func fieldsOf(t reflect.Type) (fields []field) {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("yaml"), ","); f.IsExported() && key != "" && key != "-" {
			fields = append(fields, field{key: key, index: f.Index, typ: f.Type, tag: f.Tag})
		}
	}
	return fields
}

func keysOf(fields []field) (keys []string) {
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	return keys
}

func (f field) required() bool { return f.tag.Get("required") == "true" }
func (f field) short() bool    { return f.tag.Get("short") == "true" }
func (f field) inBytes() bool  { return f.tag.Get("unit") == "bytes" }

func (f field) enum() []string {
	return strings.FieldsFunc(f.tag.Get("enum"), func(r rune) bool { return r == ',' })
}

var uses = map[string]eval.Use{
	"path": eval.AsPath, "subject": eval.AsSubject, "header": eval.AsHeader, "sql": eval.AsSQL, "url": eval.AsURL,
}

func (f field) use() eval.Use { return uses[f.tag.Get("as")] }

// named returns the field as it applies to one entry of its mapping.
func (f field) named(key *node) field {
	f.key, f.at = key.text, key.position
	return f
}
