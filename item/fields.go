package item

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"slices"
	"sync"
)

// Elements returns the values of a list, and nothing for any other kind.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) { v.eachElement(yield) }
}

func (v Value) eachElement(yield func(Value) bool) {
	switch v.form {
	case formList:
		slices.Values(v.list())(yield)
	case formJSONList:
		s := v.span()
		for i, more := nextEntry(s, 1); more; i, more = nextEntry(s, i) {
			var element Value
			if element, i = readValue(s, i, v.aux); !yield(element) {
				return
			}
		}
	}
}

// Field returns an object's value for a name, and whether it has one. It takes time in proportion to
// the object's size: to read several, use [Value.Fields] or a [Selector].
func (v Value) Field(name string) (value Value, ok bool) {
	if v.form == formRow {
		if i := v.row().shape.Index(name); i >= 0 {
			return v.row().values[i], true
		}
		return Value{}, false
	}
	v.eachMember(func(n string, member Value) bool {
		if n == name {
			value, ok = member, true
		}
		return true
	})
	return value, ok
}

// Fields returns the fields of an object in order, and nothing for any other kind. A repeated name
// comes once, in its first place and with its last value.
func (v Value) Fields() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) { v.eachField(yield) }
}

func (v Value) eachField(yield func(string, Value) bool) {
	if v.form != formJSONObject {
		v.eachMember(yield)
		return
	}
	set := fieldSets.Get().(*fieldSet)
	defer set.release()
	set.collect(v)
	for _, f := range set.fields {
		if !yield(f.name, f.value) {
			return
		}
	}
}

// eachMember is eachField with the repeats.
func (v Value) eachMember(yield func(string, Value) bool) {
	switch v.form {
	case formRow:
		r := v.row()
		for i, name := range r.shape.Names {
			if !yield(name, r.values[i]) {
				return
			}
		}
	case formJSONObject:
		s := v.span()
		for i, more := nextEntry(s, 1); more; i, more = nextEntry(s, i) {
			name, start := readName(s, i)
			var member Value
			if member, i = readValue(s, start, v.aux); !yield(name, member) {
				return
			}
		}
	}
}

type field struct {
	name  string
	value Value
}

// A fieldSet is scratch space in which the repeated names of an object are merged.
type fieldSet struct {
	fields []field
	seed   maphash.Seed
	table  []int32 // An open-addressed hash table of 1 + the index in fields.
}

var fieldSets = sync.Pool{New: func() any { return &fieldSet{seed: maphash.MakeSeed()} }}

func (s *fieldSet) collect(object Value) {
	all := s.fields[:0]
	object.eachMember(func(name string, value Value) bool {
		all = append(all, field{name, value})
		return true
	})
	size := 2 << bits.Len(uint(len(all)))
	s.table = append(s.table[:0], make([]int32, size)...)
	distinct := all[:0]
	for _, f := range all {
		at := int(maphash.String(s.seed, f.name)) & (size - 1)
		for s.table[at] != 0 && distinct[s.table[at]-1].name != f.name {
			at = (at + 1) & (size - 1)
		}
		if s.table[at] == 0 {
			distinct = append(distinct, f)
			s.table[at] = int32(len(distinct))
		} else {
			distinct[s.table[at]-1] = f
		}
	}
	clear(all[len(distinct):])
	s.fields = distinct
}

func (s *fieldSet) release() {
	clear(s.fields)
	fieldSets.Put(s)
}
