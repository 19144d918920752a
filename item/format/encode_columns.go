package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/batchd/batchd/item"
)

// ErrNewField is returned for an item with a field that has no column.
var ErrNewField = errors.New("is not in the header")

const (
	// maxOutputColumns stops items whose field names are data from making files of no end.
	maxOutputColumns = 4096
	// loneColumn holds items that are not objects.
	loneColumn = "value"
)

// A columnSet puts the fields of items in the order of a file's columns.
type columnSet struct {
	names []string
	index map[string]int
	// picked says that the author chose the columns, so that other fields are left out.
	picked  bool
	leftOut func(field string)

	cells []item.Value
	// shape is that of the last row, and places has the column of each of its values, or -1.
	shape   *item.Shape
	places  []int
	inOrder bool
}

func newColumnSet(names []string) *columnSet {
	c := &columnSet{names: slices.Clip(names), index: make(map[string]int, len(names))}
	for i, name := range names {
		c.index[name] = i
	}
	return c
}

// find returns the column of a field, or -1. The headers of input files are matched loosely.
func (c *columnSet) find(name string, shape *item.Shape) int {
	if i, ok := c.index[name]; ok {
		return i
	}
	if shape == nil || !shape.Untyped {
		return -1
	}
	folded := item.FoldName(name)
	return slices.IndexFunc(c.names, func(column string) bool {
		return item.FoldName(column) == folded && !slices.Contains(shape.Names, column)
	})
}

func (c *columnSet) learn(it item.Item) {
	shape, _, isRow := it.Row()
	if c.picked || isRow && shape == c.shape {
		return
	}
	eachField(it, func(name string, _ item.Value) bool {
		if c.find(name, shape) < 0 && len(c.names) < maxOutputColumns {
			name = strings.Clone(name) // It points into the item.
			c.index[name], c.names, c.shape = len(c.names), append(c.names, name), nil
		}
		return true
	})
	if isRow {
		_ = c.placeShape(shape) // This only spares the next rows the work. Their Append reports the error.
	}
}

func eachField(it item.Item, yield func(string, item.Value) bool) {
	if value := it.Value(); value.Kind() == item.KindObject {
		value.Fields()(yield)
	} else {
		yield(loneColumn, value)
	}
}

// arrange returns the item's value for each column, valid until the next call.
func (c *columnSet) arrange(it item.Item) ([]item.Value, error) {
	shape, values, isRow := it.Row()
	if isRow && shape != c.shape {
		if err := c.placeShape(shape); err != nil {
			return nil, err
		}
	}
	if isRow && c.inOrder {
		return values, nil
	}
	c.cells = slices.Grow(c.cells[:0], len(c.names))[:len(c.names)]
	clear(c.cells)
	if !isRow {
		return c.cells, c.arrangeFields(it.Value())
	}
	for i, place := range c.places {
		if place >= 0 {
			c.cells[place] = values[i]
		}
	}
	return c.cells, nil
}

func (c *columnSet) arrangeFields(object item.Value) (err error) {
	if object.Kind() != item.KindObject {
		_, err = c.setCell(0, loneColumn, object)
		return err
	}
	next := 0
	for name, value := range object.Fields() {
		if next, err = c.setCell(next, name, value); err != nil {
			return err
		}
	}
	return nil
}

// setCell tries the likely column first, and returns the one that is likely for the next field.
func (c *columnSet) setCell(likely int, name string, value item.Value) (int, error) {
	place := likely
	if place >= len(c.names) || c.names[place] != name {
		if place = c.find(name, nil); place < 0 {
			return likely, c.lacks(name)
		}
	}
	c.cells[place] = value
	return place + 1, nil
}

func (c *columnSet) placeShape(shape *item.Shape) error {
	c.shape, c.places, c.inOrder = nil, c.places[:0], len(shape.Names) == len(c.names)
	for i, name := range shape.Names {
		place := c.find(name, shape)
		if place < 0 {
			if err := c.lacks(name); err != nil {
				return err
			}
		}
		c.places, c.inOrder = append(c.places, place), c.inOrder && place == i
	}
	c.shape = shape
	return nil
}

func (c *columnSet) lacks(name string) error {
	switch {
	case c.picked && c.leftOut != nil:
		c.leftOut(name)
	case c.picked:
	case len(c.names) >= maxOutputColumns:
		return fmt.Errorf("field %q would pass the limit of %d columns: list the ones to keep in columns", name, maxOutputColumns)
	default:
		return fmt.Errorf("field %q %w", name, ErrNewField)
	}
	return nil
}
