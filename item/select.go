package item

// A Selector is a set of field paths, all of which are read in one pass over an item. The zero
// Selector is empty. Add every path before making a [Selection].
type Selector struct {
	root  selected
	slots int
}

type selected struct {
	name     string
	slot     int
	children []*selected
	byName   map[string]*selected
	// hashes has the bit of each child's name set, to pass over most other names at once.
	hashes uint64
}

// Beyond this many children, a map finds one sooner than a search does.
const mostSearched = 12

// Add returns the slot of a path, such as "customer", "id". Slots count from 0.
func (s *Selector) Add(path ...string) (slot int) {
	parent := &s.root
	for _, name := range path {
		child := parent.byName[name]
		if child == nil {
			child = &selected{name: name, slot: s.slots}
			s.slots++
			parent.adopt(child)
		}
		parent = child
	}
	return parent.slot
}

func (s *selected) adopt(child *selected) {
	if s.byName == nil {
		s.byName = map[string]*selected{}
	}
	s.children, s.byName[child.name] = append(s.children, child), child
	s.hashes |= nameBit(child.name)
}

func nameBit(name string) uint64 { return 1 << ((uint(byteAt(name, 0)) + uint(len(name))*11) % 64) }

func (s *selected) child(name string) *selected {
	if s.hashes&nameBit(name) == 0 {
		return nil
	}
	if len(s.children) > mostSearched {
		return s.byName[name]
	}
	for _, child := range s.children {
		if child.name == name {
			return child
		}
	}
	return nil
}

// A Selection holds the selected fields of one item at a time. It is for one goroutine.
type Selection struct {
	// Values and Found are indexed by slot. A field that is not found is null.
	Values []Value
	Found  []bool

	root    *selected
	shape   *Shape // Of the last row read.
	columns []column
}

type column struct {
	index int
	field *selected
}

// NewSelection returns space for the fields of one item.
func (s *Selector) NewSelection() Selection {
	return Selection{Values: make([]Value, s.slots), Found: make([]bool, s.slots), root: &s.root}
}

// Read replaces the selection with the fields of an item.
func (s *Selection) Read(it Item) {
	if len(s.Values) == 0 {
		return
	}
	clear(s.Values)
	clear(s.Found)
	shape, values, isRow := it.Row()
	if !isRow {
		s.readFields(s.root, it.Value())
		return
	}
	if shape != s.shape {
		s.findColumns(shape)
	}
	for _, c := range s.columns {
		s.store(c.field, values[c.index])
	}
}

func (s *Selection) findColumns(shape *Shape) {
	s.shape, s.columns = shape, s.columns[:0]
	if shape.Untyped {
		for _, child := range s.root.children {
			if i := shape.Index(child.name); i >= 0 {
				s.columns = append(s.columns, column{i, child})
			}
		}
		return
	}
	for i, name := range shape.Names {
		if child := s.root.child(name); child != nil {
			s.columns = append(s.columns, column{i, child})
		}
	}
}

func (s *Selection) store(field *selected, v Value) {
	s.Values[field.slot], s.Found[field.slot] = v, true
	if field.children != nil {
		s.readFields(field, v)
	}
}

func (s *Selection) readFields(parent *selected, object Value) {
	if object.form == formJSONObject {
		s.readJSON(parent, object.span(), 0, object.aux)
		return
	}
	for _, child := range parent.children {
		if v, ok := object.Field(child.name); ok {
			s.store(child, v)
		}
	}
}

// readJSON reads the object that starts at i and returns its end, so that nested objects are not
// scanned again for each level of a path.
func (s *Selection) readJSON(parent *selected, doc string, i int, layout int32) int {
	i, more := nextEntry(doc, i+1)
	for ; more; i, more = nextEntry(doc, i) {
		name, start := readName(doc, i)
		child := parent.child(name)
		if child == nil {
			_, i = readValue(doc, start, layout)
			continue
		}
		if s.Found[child.slot] {
			s.forget(child)
		}
		var v Value
		if child.children != nil && doc[start] == '{' {
			i = s.readJSON(child, doc, start, layout)
			v = containerValue(doc[start:i], layout)
		} else {
			v, i = readValue(doc, start, layout)
		}
		s.Values[child.slot], s.Found[child.slot] = v, true
	}
	return i
}

// forget drops what was found inside the earlier value of a repeated name.
func (s *Selection) forget(field *selected) {
	s.Values[field.slot], s.Found[field.slot] = Value{}, false
	for _, child := range field.children {
		s.forget(child)
	}
}
