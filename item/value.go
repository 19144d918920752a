package item

import (
	"bytes"
	"time"
	"unsafe"
)

// A Kind is the type of a value.
type Kind uint8

// The kinds of values.
const (
	KindNull Kind = iota
	KindBool
	KindNumber
	KindText
	KindTime
	KindBytes
	KindList
	KindObject
)

func (k Kind) String() string {
	return [...]string{"null", "boolean", "number", "text", "time", "bytes", "list", "object"}[k]
}

// A form is how a value is stored. Its high four bits are its Kind.
type form uint8

const (
	formNull       = form(KindNull << 4)
	formDocument   = formNull + 1          // Span: JSON with its outer space; aux: layout. Only inside an Item.
	formBool       = form(KindBool << 4)   // n: 0 or 1.
	formDigits     = form(KindNumber << 4) // Span: a JSON number.
	formDecimal    = formDigits + 1        // n: coefficient; aux: scale.
	formText       = form(KindText << 4)   // Span: any text.
	formPlainText  = formText + 1          // Span: text that needs no escapes in JSON.
	formEscaped    = formText + 2          // Span: the inside of a JSON string with escapes.
	formDuration   = formText + 3          // n: nanoseconds.
	formTime       = form(KindTime << 4)   // n: Unix seconds; aux: nanoseconds; ptr: *time.Location.
	formDate       = formTime + 1          // As formTime, at midnight in UTC.
	formBytes      = form(KindBytes << 4)  // Span: any bytes.
	formList       = form(KindList << 4)   // ptr, n: a []Value.
	formJSONList   = formList + 1          // Span: JSON; aux: layout.
	formRow        = form(KindObject << 4) // ptr: *row.
	formJSONObject = formRow + 1           // Span: JSON; aux: layout.
)

// A Value is an immutable JSON value, time or run of bytes. The zero Value is null.
//
// It is three words, packed as log/slog packs its values, so that it travels in registers and reading
// a field allocates nothing. To compare values, compare their text or their JSON.
type Value struct {
	_   [0]func() // Forbids ==, which would compare addresses.
	ptr unsafe.Pointer
	n   int64
	tag
}

type tag struct {
	aux  int32
	form form
}

type row struct {
	shape  *Shape
	values []Value
}

func spanning(f form, s string, aux int32) Value {
	return Value{ptr: unsafe.Pointer(unsafe.StringData(s)), n: int64(len(s)), aux: aux, form: f}
}

func (v Value) span() string      { return unsafe.String((*byte)(v.ptr), v.n) }
func (v Value) spanBytes() []byte { return unsafe.Slice((*byte)(v.ptr), v.n) }
func (v Value) list() []Value     { return unsafe.Slice((*Value)(v.ptr), v.n) }
func (v Value) row() *row         { return (*row)(v.ptr) }

// Text returns a text value.
func Text(s string) Value { return spanning(formText, s, 0) }

// JSONNull returns a null that a column of JSON holds as a value. To all but [Value.IsJSONNull] it is null.
func JSONNull() Value { return Value{n: 1} }

// IsJSONNull reports whether the value came from [JSONNull].
func (v Value) IsJSONNull() bool { return v.form == formNull && v.n == 1 }

// Bool returns a boolean value.
func Bool(b bool) Value {
	v := Value{form: formBool}
	if b {
		v.n = 1
	}
	return v
}

// Time returns a time, which is written in RFC 3339 in the zone of t.
func Time(t time.Time) Value {
	return Value{ptr: unsafe.Pointer(t.Location()), n: t.Unix(), aux: int32(t.Nanosecond()), form: formTime}
}

// Date returns the calendar day that t falls on in its zone.
func Date(t time.Time) Value {
	year, month, day := t.Date()
	v := Time(time.Date(year, month, day, 0, 0, 0, 0, time.UTC))
	v.form = formDate
	return v
}

// Duration returns a length of time. To all but [Value.Duration] it is text, such as 1h30m0s.
func Duration(d time.Duration) Value { return Value{n: int64(d), form: formDuration} }

// Bytes returns a run of bytes, which JSON holds as base64. It keeps b.
func Bytes(b []byte) Value {
	return spanning(formBytes, unsafe.String(unsafe.SliceData(b), len(b)), 0)
}

// List returns a list. It keeps values.
func List(values []Value) Value {
	return Value{ptr: unsafe.Pointer(unsafe.SliceData(values)), n: int64(len(values)), form: formList}
}

// Object returns an object with one value for each name of the shape. It keeps values.
func Object(shape *Shape, values []Value) Value {
	return Value{ptr: unsafe.Pointer(&row{shape, values}), form: formRow}
}

// ParseJSON validates one JSON document as [FromJSON] does, and also keeps data.
func ParseJSON(data []byte) (Value, error) {
	it, err := FromJSON(data, nil)
	return it.Value(), err
}

// Kind returns the value's type.
func (v Value) Kind() Kind { return Kind(v.form >> 4) }

// Bool reports whether the value is the boolean true.
func (v Value) Bool() bool { return v.form == formBool && v.n == 1 }

// Time returns a time, or the start of a date in UTC, or else the zero time.
func (v Value) Time() time.Time {
	if v.Kind() != KindTime {
		return time.Time{}
	}
	return time.Unix(v.n, int64(v.aux)).In((*time.Location)(v.ptr))
}

// IsDate reports whether the value is a calendar day with no time of day.
func (v Value) IsDate() bool { return v.form == formDate }

// Duration returns a value made by [Duration].
func (v Value) Duration() (time.Duration, bool) {
	if v.form != formDuration {
		return 0, false
	}
	return time.Duration(v.n), true
}

// String returns what [Value.AppendText] appends. It shares memory with the value where it can.
func (v Value) String() string {
	switch v.form {
	case formText, formPlainText, formDigits, formBytes:
		return v.span()
	}
	var buf [64]byte
	return string(v.AppendText(buf[:0]))
}

// MarshalJSON implements [encoding/json.Marshaler].
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil), nil }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	*v, err = ParseJSON(bytes.Clone(data))
	return err
}
