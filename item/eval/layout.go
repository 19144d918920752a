package eval

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/batchd/batchd/item"
)

// maxLayoutBytes bounds the names that one stage remembers, in case every item has new ones.
const maxLayoutBytes = 1 << 20

// layouts gives items with the same names the same Shape, by which writers remember their columns.
type layouts struct {
	added []string // The names that the stage sets.

	mu    sync.Mutex
	known map[string]*layout
	bytes int
}

// A layout is the shape of a stage's output for one shape of input.
type layout struct {
	from   item.Shape
	shape  *item.Shape
	places []int // Of each added name in shape.
}

func (ls *layouts) of(f *frame, from item.Shape) *layout {
	if l := f.layout; l != nil && l.from.Declared == from.Declared && l.from.Untyped == from.Untyped &&
		slices.Equal(l.from.Names, from.Names) {
		return l
	}
	key := strconv.AppendBool(strconv.AppendBool(f.text[:0], from.Declared), from.Untyped)
	for _, name := range from.Names {
		key = append(append(strconv.AppendInt(key, int64(len(name)), 10), ':'), name...)
	}
	f.text = key

	ls.mu.Lock()
	defer ls.mu.Unlock()
	if f.layout = ls.known[string(key)]; f.layout == nil {
		if ls.known == nil || ls.bytes > maxLayoutBytes {
			ls.known, ls.bytes = map[string]*layout{}, 0
		}
		f.layout = newLayout(from, ls.added)
		ls.known[string(key)] = f.layout
		ls.bytes += len(key)
	}
	return f.layout
}

func newLayout(from item.Shape, added []string) *layout {
	names := make([]string, len(from.Names))
	for i, name := range from.Names {
		names[i] = strings.Clone(name) // A name inside a document would keep all of it in memory.
	}
	from.Names = names
	shape := from
	shape.Names = slices.Clone(names)
	l := &layout{from: from, shape: &shape}
	for _, name := range added {
		place := from.Index(name)
		if place < 0 || from.Names[place] != name && (slices.Contains(added, from.Names[place]) || slices.Contains(l.places, place)) {
			place, shape.Names = len(shape.Names), append(shape.Names, "")
		}
		shape.Names[place], l.places = name, append(l.places, place)
	}
	return l
}

// fieldsOfItem returns the item's names and values, which are good until the frame is next used.
func (f *frame) fieldsOfItem() (item.Shape, []item.Value, error) {
	if shape, values, ok := f.item.Row(); ok {
		return *shape, values, nil
	}
	object := f.item.Value()
	if object.Kind() != item.KindObject {
		return item.Shape{}, nil, refuse("set: the item is %s, not an object: make one with map", object)
	}
	names, values := f.names[:0], f.stack[:0]
	for name, v := range object.Fields() {
		names, values = append(names, name), append(values, v)
	}
	f.names, f.stack = names, values[:0]
	return item.Shape{Names: names}, values, nil
}
