package format

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/item"
)

// A table is the state of a decoder of CSV or TSV.
type table struct {
	*splitter
	shape *item.Shape
	// columns has an entry for each name of the shape.
	columns []column
	// These keep a file to one note about rows inside quotes, and one about spaces.
	notedQuotes, notedSpaces bool
}

type column struct {
	cell  int
	parse parser // Nil for text.
}

// bindColumns matches the names in the options to those of the file.
func (d *Decoder) bindColumns() error {
	names := d.layout.Names
	d.table = table{splitter: newSplitter(d.layout.Separator, d.options, len(names))}
	if len(names) == 0 {
		return nil // The file is empty.
	}
	cells, err := indexNames(names)
	if err != nil {
		return fmt.Errorf("header: %w: rename one, or name the columns with header: false, columns and first_line", err)
	}
	if len(d.options.Columns) > 0 {
		names = d.options.Columns
	}
	d.table.shape = &item.Shape{Names: names, Untyped: true}
	for _, name := range names {
		cell, ok := cells[nameKey(name)]
		if !ok {
			return fmt.Errorf("columns: the header has no column %q%s; if the file has no header, set header: false",
				name, suggest.Hint(name, d.layout.Names))
		}
		d.table.columns = append(d.table.columns, column{cell: cell})
	}
	places, _ := indexNames(names) // Both the header and the columns are known to be distinct.
	for _, name := range d.typed {
		place, ok := places[nameKey(name)]
		if !ok {
			return fmt.Errorf("types: there is no column %q%s", name, suggest.Hint(name, names))
		}
		d.table.columns[place].parse = d.parser(d.options.Types[name])
	}
	return nil
}

// peekRow splits the next row and leaves it in the input.
func (d *Decoder) peekRow(s *splitter) (span, error) {
	for {
		if d.in.done() {
			return span{}, ErrEnd
		}
		if row, ok := s.split(d.in.rest, d.in.ended); ok {
			return row, nil
		}
		if err := d.in.more(); errors.Is(err, errTooLarge) {
			if row, ok := firstLine(d.in.rest, false, errLongQuote); ok {
				return row, nil
			}
			return span{}, err
		} else if err != nil {
			return span{}, err
		}
	}
}

var errLongQuote = fmt.Errorf("a quote opens a cell and is not closed within the limit of %d MiB for one item: "+
	"close it, or set quotes: false if quotes are plain text in this file", item.MaxBytes>>20)

func (d *Decoder) nextRow(r *Record) error {
	for {
		row, err := d.peekRow(d.table.splitter)
		if err != nil {
			return err
		}
		if d.swallowsRows(row) {
			row, _ = firstLine(d.in.rest, true, fmt.Errorf("a quote opens a cell that takes in the rows up to line %d: "+
				"close it, or set quotes: true if that is meant, or false if quotes are plain text", d.in.line+row.lines-1))
		}
		r.Data, r.Line, r.Err = d.in.rest[:row.size], d.in.line, row.err
		d.in.take(row.next, row.lines)
		d.layout.Legend = ""
		if row.blank {
			continue
		}
		if row.trimmed && d.options.Trim == nil && !d.table.notedSpaces {
			d.table.notedSpaces = true
			d.source.Notef("%s: spaces around cells are dropped, first on line %d: "+
				"set trim: false if they are data, or true if not", d.source.Name, r.Line)
		}
		if row.err == nil {
			d.layout.Legend, err = d.legendOf(r)
		}
		if err != nil || d.layout.Legend == "" || d.legendRule() != "skip" {
			return err
		}
	}
}

// swallowsRows recognises two stray quotes that pair up. That is valid CSV, and only shows in that each
// line between them has the separators of a row. A few such lines may be prose, and are only noted unless
// they also have a row's numbers.
func (d *Decoder) swallowsRows(row span) bool {
	const beyondChance = 10
	perRow := d.layout.Cells - 1
	if row.lines < 2 || perRow < 1 || d.options.Quotes != nil {
		return false
	}
	lines := strings.FieldsFuncSeq(d.in.rest[:row.size], func(r rune) bool { return r == '\n' || r == '\r' })
	for line := range lines {
		if strings.Count(line, d.layout.Separator) != perRow {
			return false
		}
	}
	if row.lines >= beyondChance || d.layout.checkWidth(d.table.cells) != nil || numbersLineUp(d.table.cells, lines, d.layout.Separator) {
		return true
	}
	if row.lines > 2 && !d.table.notedQuotes {
		d.table.notedQuotes = true
		d.source.Notef("%s lines %d to %d are quoted as one row, though each looks like a row: "+
			"if quotes are plain text in this file, set quotes: false", d.source.Name, d.in.line, d.in.line+row.lines-1)
	}
	return false
}

// numbersLineUp reports whether a row has numbers or dates, and each of its lines, taken as a row, has them
// in the same columns. The cells outside the quotes are real under either reading, so they are the model.
// Prose puts a space after a separator, which a file's own rows then do too.
func numbersLineUp(cells []string, lines iter.Seq[string], separator string) bool {
	if !slices.ContainsFunc(cells, isLoneNumber) {
		return false
	}
	var model []string
	for line := range lines {
		parts := strings.Split(line, separator)
		if model == nil {
			model = parts
		}
		for i, part := range parts[:min(len(parts), len(cells))] {
			if isLoneNumber(cells[i]) && (!looksNumeric(part) || strings.HasPrefix(part, " ") != strings.HasPrefix(model[i], " ")) {
				return false
			}
		}
	}
	return true
}

func isLoneNumber(cell string) bool { return looksNumeric(cell) && !strings.ContainsAny(cell, "\r\n") }

func (d *Decoder) rowItem(_ string, meta *item.Meta) (item.Item, error) {
	t := &d.table
	if len(t.cells) != d.layout.Cells || d.layout.Cells != len(d.layout.Names) {
		if err := d.layout.checkWidth(t.cells); err != nil {
			return item.Item{}, err
		}
	}
	if legend := d.layout.Legend; legend != "" && d.legendRule() != "keep" {
		return item.Item{}, fmt.Errorf("this looks like a row of %[1]s: set %[1]s: skip to leave it out, "+
			"or %[1]s: keep if it is data", legend)
	}
	values := d.values.take(len(t.columns))
	for i, c := range t.columns {
		cell := t.cells[c.cell]
		switch {
		case slices.Contains(d.options.Nulls, cell):
		case c.parse == nil:
			values[i] = item.Text(cell)
		default:
			var err error
			if values[i], err = c.parse.read(cell); err != nil {
				return item.Item{}, fmt.Errorf("column %s: %w", t.shape.Names[i], err)
			}
		}
	}
	return item.Row(t.shape, values, meta), nil
}

// checkWidth lets rows end in separators only as the file's other rows do. An empty cell too many in a
// single row may as well come from an unquoted separator, which has moved the cells after it.
func (l *Layout) checkWidth(cells []string) error {
	columns, filled := len(l.Names), len(withoutEmptyEnd(cells))
	switch {
	case len(cells) == l.Cells && filled <= columns, len(cells) == columns && filled == columns:
		return nil
	case len(cells) > maxColumns:
		return fmt.Errorf("the row has more cells than the limit of %d", maxColumns)
	case filled > columns || len(cells) > l.Cells:
		return fmt.Errorf("the row has %d cells for %d columns: a cell that holds %q needs quotes",
			len(cells), columns, l.Separator)
	}
	return fmt.Errorf("the row has only %d of %d cells, separated by %q", len(cells), l.Cells, l.Separator)
}

func withoutEmptyEnd(cells []string) []string {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}
