package postgres

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// findName returns the place of name among names: the one spelled exactly so, or else the only one that
// folds the same, or else -1.
func findName(name string, names []string) int {
	found := slices.Index(names, name)
	if found >= 0 {
		return found
	}
	folded := item.FoldName(name)
	for i, candidate := range names {
		if item.FoldName(candidate) == folded {
			if found >= 0 {
				return -1
			}
			found = i
		}
	}
	return found
}

// findNames returns the places of the names that a setting gives among the columns of owner.
func findNames(setting string, wanted []string, owner string, names []string) ([]int, error) {
	places := make([]int, len(wanted))
	for i, name := range wanted {
		if places[i] = findName(name, names); places[i] < 0 {
			return nil, fmt.Errorf("%s: %s has no column %q%s", setting, owner, name, suggest.Hint(name, names))
		}
	}
	return places, nil
}

// A mapping sends the fields of an item, in their order, to columns.
type mapping struct {
	// fieldOf holds the place of each column's field, or -1.
	fieldOf []int
	untyped bool
	// err says why no item with these fields can be written.
	err error
}

// A matcher works out mappings, and remembers them by shape or by the names of the fields.
type matcher struct {
	x     *step.Execution
	table *table
	// deleteIf is the one use that a field may have other than a column.
	deleteIf string

	byShape map[*item.Shape]*mapping
	byNames map[string]*mapping
	byField map[string]int
	names   []string
	joined  []byte
	noted   map[string]bool
}

const (
	// mostRemembered bounds the memory that items of ever new shapes can take.
	mostRemembered = 4096
	mostNotes      = 50
)

func newMatcher(x *step.Execution, t *table, deleteIf string) *matcher {
	return &matcher{
		x: x, table: t, deleteIf: deleteIf,
		byShape: map[*item.Shape]*mapping{}, byNames: map[string]*mapping{},
		byField: map[string]int{}, noted: map[string]bool{},
	}
}

func remember[K comparable, V any](known map[K]V, key K, value V) {
	if len(known) == mostRemembered {
		clear(known)
	}
	known[key] = value
}

func (m *matcher) forShape(shape *item.Shape) *mapping {
	found, ok := m.byShape[shape]
	if !ok {
		found = m.match(shape)
		remember(m.byShape, shape, found)
	}
	return found
}

// forObject appends the values of an item that is not a row, and returns their mapping.
func (m *matcher) forObject(object item.Value, values []item.Value) (*mapping, []item.Value) {
	if object.Kind() != item.KindObject {
		return &mapping{err: step.Bad(fmt.Errorf("the item is %s, and only an object has fields for columns: name them with map", show(object)))}, values
	}
	m.names, m.joined = m.names[:0], m.joined[:0]
	for name, value := range object.Fields() {
		m.names, values = append(m.names, name), append(values, value)
		m.joined = append(append(m.joined, name...), 0xff) // A byte that UTF-8 never uses.
	}
	found, ok := m.byNames[string(m.joined)]
	if !ok {
		found = m.match(&item.Shape{Names: m.names})
		remember(m.byNames, string(m.joined), found)
	}
	return found, values
}

func (m *matcher) match(shape *item.Shape) *mapping {
	t := m.table
	found := &mapping{fieldOf: slices.Repeat([]int{-1}, len(t.columns)), untyped: shape.Untyped}
	matched := false
	for field, name := range shape.Names {
		place, known := m.byField[name]
		if !known {
			place = findName(name, t.names)
			remember(m.byField, strings.Clone(name), place)
		}
		switch {
		case place < 0 || t.columns[place].generated:
			if err := m.leaveOut(name, place >= 0, shape.Declared); err != nil {
				return &mapping{err: err}
			}
		case found.fieldOf[place] >= 0:
			return &mapping{err: step.Bad(fmt.Errorf("fields %q and %q both go to column %s: choose one with map",
				shape.Names[found.fieldOf[place]], name, t.names[place]))}
		default:
			found.fieldOf[place], matched = field, true
		}
	}
	if !matched {
		found.err = step.Bad(fmt.Errorf("none of the item's fields (%.200s) is a column of table %s (%.200s): name them with map",
			strings.Join(shape.Names, ", "), t.name, strings.Join(t.names, ", ")))
	}
	return found
}

// leaveOut deals with a field that no column takes: a mistake if the job's author named it.
func (m *matcher) leaveOut(name string, generated, declared bool) error {
	t := m.table
	switch {
	case mentions(m.deleteIf, name):
	case declared && generated:
		return fmt.Errorf("column %s of table %s is generated, and cannot be written: remove it from map", name, t.name)
	case declared:
		return fmt.Errorf("map gives %q, which is not a column of table %s%s", name, t.name, suggest.Hint(name, t.names))
	case !generated && !m.noted[name] && len(m.noted) < mostNotes:
		m.noted[strings.Clone(name)] = true
		m.x.Notef("field %.100q is not a column of table %s, and is left out", name, t.name)
	}
	return nil
}

func mentions(expression, field string) bool {
	words := strings.FieldsFunc(expression, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.Contains(words, field) || strings.Contains(expression, `"`+field+`"`)
}
