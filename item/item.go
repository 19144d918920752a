// Package item is the unit of data in a YAML job: a JSON document, a row or a lone value.
//
// A document is validated once and then kept as its bytes. Its fields are found on demand and point
// into those bytes, so a value that is only copied keeps its digits and its text. Where an object
// repeats a name, the last value wins.
package item

import (
	"bytes"
	"fmt"
	"time"
	"unsafe"
)

// The limits of one JSON document.
const (
	MaxBytes = 16 << 20
	MaxDepth = 128
)

// Meta says where an item came from: a message or a line of a file.
type Meta struct {
	Subject  string
	Headers  map[string][]string
	Sequence uint64
	Time     time.Time
	File     string
	Line     int64
}

// An Item is a value and where it came from. It is immutable, and the zero Item is null.
type Item struct {
	// value is a document, or the list of a row's values if shape is set, or any other value.
	value Value
	shape *Shape
	meta  *Meta
}

// FromJSON validates one JSON document. The item keeps data, which must not change afterwards.
func FromJSON(data []byte, meta *Meta) (Item, error) {
	if len(data) > MaxBytes {
		return Item{}, fmt.Errorf("JSON of %d bytes is over the limit of %d MiB for one item", len(data), MaxBytes>>20)
	}
	doc := unsafe.String(unsafe.SliceData(data), len(data))
	layout, err := validate(doc)
	if err != nil {
		return Item{}, err
	}
	return Item{value: spanning(formDocument, doc, layout), meta: meta}, nil
}

// New returns an item that holds v.
func New(v Value, meta *Meta) Item {
	if v.form == formRow {
		r := v.row()
		return Row(r.shape, r.values, meta)
	}
	return Item{value: v, meta: meta}
}

// Row returns an item with one value for each name of the shape. It keeps values.
func Row(shape *Shape, values []Value, meta *Meta) Item {
	return Item{value: List(values), shape: shape, meta: meta}
}

// Value returns what the item holds. For a row it allocates, which [Item.Row] does not.
func (it Item) Value() Value {
	switch {
	case it.shape != nil:
		return Object(it.shape, it.value.list())
	case it.value.form == formDocument:
		return documentValue(it.value.span(), it.value.aux)
	}
	return it.value
}

// Meta returns where the item came from, or nil if its source does not say.
func (it Item) Meta() *Meta { return it.meta }

// Row returns the shape and values of an item that is a row. The caller must not change them.
func (it Item) Row() (*Shape, []Value, bool) {
	if it.shape == nil {
		return nil, nil, false
	}
	return it.shape, it.value.list(), true
}

// Original returns the bytes given to [FromJSON]. The caller must not change them.
func (it Item) Original() ([]byte, bool) {
	if it.value.form != formDocument {
		return nil, false
	}
	return it.value.spanBytes(), true
}

// AppendJSON appends the item as one line of JSON: its original bytes, if those are on one line.
func (it Item) AppendJSON(dst []byte) []byte {
	if it.shape != nil {
		return appendRow(dst, it.shape, it.value.list())
	}
	return it.value.AppendJSON(dst)
}

// MarshalJSON implements [encoding/json.Marshaler].
func (it Item) MarshalJSON() ([]byte, error) { return it.AppendJSON(nil), nil }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (it *Item) UnmarshalJSON(data []byte) (err error) {
	*it, err = FromJSON(bytes.Clone(data), nil)
	return err
}
