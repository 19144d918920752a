package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

// A grid holds rows of cells, each as its column's input text.
type grid struct {
	// columns are those that any of the rows has a field for.
	columns []*column
	text    []byte
	cells   []cell
}

// A cell is a span of a grid's text, or has one of two lengths that say it has none.
type cell struct{ start, length int32 }

const (
	null   = -1
	absent = -2
)

func (g *grid) row(i int) []cell { return g.cells[i*len(g.columns) : (i+1)*len(g.columns)] }

// bytes returns the text of a cell, which is empty if it is null or absent.
func (g *grid) bytes(c cell) []byte {
	if c.length < 0 {
		return nil
	}
	return g.text[c.start : c.start+c.length]
}

// A chunk is items made ready for a table, one row each.
type chunk struct {
	// grid is nil if COPY is all that the chunk can need.
	*grid
	// copyData is nil if COPY cannot say what the rows mean.
	copyData *copyData
	deletes  []bool
	// refusals are in row order. Write reports them, so that a chunk is encoded once however many it has.
	refusals []refusal
	// verified says that the chunk's errors do not come from an outdated view of the table.
	verified bool
	screened bool
}

type refusal struct {
	row int
	err error
}

// firstRefusal returns the error of the first row of the range that cannot be written.
func (c *chunk) firstRefusal(from, to int) error {
	i, _ := slices.BinarySearchFunc(c.refusals, from, func(r refusal, row int) int { return cmp.Compare(r.row, row) })
	if i == len(c.refusals) || c.refusals[i].row >= to {
		return nil
	}
	return c.refusals[i].err
}

// An encoder turns items into chunks. Its buffers are reused from one chunk to the next.
type encoder struct {
	*rules
	matcher  *matcher
	deleteIf *eval.Program
	// screening is set by the writer while rows keep breaking a CHECK. Chunks then keep their grid.
	screening atomic.Bool

	records []record
	values  []item.Value
	spare   grid
}

type record struct {
	*mapping
	values []item.Value
}

func (e *encoder) encode(items []item.Item) *chunk {
	g := e.spare
	g.columns = e.mapItems(items)
	cells := len(items) * len(g.columns)
	g.cells = slices.Grow(g.cells[:0], cells)[:cells]
	g.text = g.text[:0]
	c := &chunk{grid: &g, deletes: make([]bool, len(items))}
	copyable := e.table.canCopy
	var checked *mapping
	for i, r := range e.records {
		if err := e.encodeRow(c, i, items[i]); err != nil {
			c.refusals = append(c.refusals, refusal{i, blame(i, err)})
			for place := range g.columns {
				g.row(i)[place].length = null
			}
		} else if copyable && (c.deletes[i] || r.mapping != checked) {
			copyable, checked = !c.deletes[i] && !needsDefault(r.mapping, g.columns), r.mapping
		}
	}
	if copyable {
		c.copyData = newCopyData(&g, len(items))
	}
	if copyable && e.mode == modeInsert && !e.screening.Load() {
		e.spare, c.grid = g, nil
	} else {
		e.spare = grid{text: make([]byte, 0, len(g.text))}
	}
	clear(e.records) // Neither may keep the items alive.
	clear(e.values)
	return c
}

// needsDefault reports whether the mapping leaves out one of the columns that has a default. COPY cannot
// do that for some rows only; where there is no default, null does the same.
func needsDefault(m *mapping, columns []*column) bool {
	return slices.ContainsFunc(columns, func(c *column) bool { return c.fallback != "" && m.fieldOf[c.index] < 0 })
}

// mapItems fills e.records, and returns the columns that they use.
func (e *encoder) mapItems(items []item.Item) []*column {
	e.records, e.values = e.records[:0], e.values[:0]
	used := make([]bool, len(e.table.columns))
	var last *mapping
	for _, it := range items {
		var r record
		if shape, values, ok := it.Row(); ok {
			r = record{e.matcher.forShape(shape), values}
		} else {
			first := len(e.values)
			r.mapping, e.values = e.matcher.forObject(it.Value(), e.values)
			r.values = e.values[first:]
		}
		if r.mapping != last {
			for index, field := range r.fieldOf {
				used[index] = used[index] || field >= 0
			}
		}
		e.records, last = append(e.records, r), r.mapping
	}
	return slices.DeleteFunc(slices.Clone(e.table.columns), func(c *column) bool { return !used[c.index] })
}

func (e *encoder) encodeRow(c *chunk, i int, it item.Item) (err error) {
	r := e.records[i]
	if r.err != nil {
		return r.err
	}
	if e.deleteIf != nil {
		if c.deletes[i], err = e.deleteIf.Test(it); err != nil {
			return fmt.Errorf("delete_if: %w", err)
		}
	}
	if err := e.checkIdentity(r, c.deletes[i]); err != nil {
		return step.Bad(err)
	}
	row := c.row(i)
	for place, col := range c.columns {
		field := r.fieldOf[col.index]
		switch {
		case field < 0 || c.deletes[i] && col != e.version && !e.isKey(col):
			row[place].length = absent
		case col.isNull(r.values[field], r.untyped):
			row[place].length = null
		default:
			start := len(c.text)
			if c.text, err = col.appendCell(c.text, r.values[field], r.untyped); err != nil {
				return step.Bad(fmt.Errorf("column %s: %w", col.name, err))
			}
			row[place] = cell{int32(start), int32(len(c.text) - start)}
		}
	}
	return nil
}

// checkIdentity refuses a row that does not say which stored row it is about, or how new it is.
func (e *encoder) checkIdentity(r record, deletes bool) error {
	lacks := func(c *column) bool {
		field := r.fieldOf[c.index]
		return field < 0 || c.isNull(r.values[field], r.untyped)
	}
	if i := slices.IndexFunc(e.key, lacks); i >= 0 {
		return fmt.Errorf("the item has no value for column %s, which is in the key: map one, or set key to other columns", e.key[i].name)
	}
	if e.version != nil && !deletes && lacks(e.version) {
		return fmt.Errorf("the item has no value for column %s, which is the version", e.version.name)
	}
	return nil
}
