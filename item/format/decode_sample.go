package format

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// The layout of a table is judged from its top.
const (
	sampleBytes = 64 << 10
	sampleRows  = 100
	titleRows   = 20
)

// A sample is the top of a file as one separator splits it, without the blank rows.
type sample struct {
	separator string
	rows      []sampleRow
	// first is the row that the table begins with.
	first int
	// fit counts the rows of the table that are as wide as its first. It is 0 for a single column.
	fit int
	// sure is false if the rows above first may as well be the header.
	sure bool
}

type sampleRow struct {
	span
	// offset and line count from the start of the sample.
	offset     int
	line       int64
	cells      []string
	filled     int
	afterBlank bool
}

func (d *Decoder) sample(separator string) sample {
	s := sample{separator: separator, sure: true}
	splitter := newSplitter(separator, d.options, maxColumns)
	for next := (sampleRow{}); len(s.rows) < sampleRows && next.offset < len(d.in.rest); {
		row := next
		var ok bool
		if row.span, ok = splitter.split(d.in.rest[row.offset:], d.in.ended); !ok {
			if len(s.rows) > 0 {
				break
			}
			row.span, _ = firstLine(d.in.rest[row.offset:], true, errLongQuote)
		}
		next = sampleRow{offset: row.offset + row.next, line: row.line + row.lines, afterBlank: row.blank}
		if row.blank {
			continue
		}
		if row.err == nil {
			row.cells = slices.Clone(splitter.cells)
			row.filled = len(row.cells) - countFunc(row.cells, func(cell string) bool { return cell == "" })
		}
		s.rows = append(s.rows, row)
	}
	if len(s.rows) > 0 {
		s.fit = s.fitFrom(0)
		if !d.options.NoHeader && d.options.FirstLine == 0 {
			s.passTitle(slices.Concat(d.options.Columns, d.typed))
		}
	}
	return s
}

func (s *sample) fitFrom(first int) int {
	cells := s.rows[first].cells
	named := len(withoutEmptyEnd(cells))
	if len(cells) < 2 {
		return 0
	}
	return countFunc(s.rows[first:], func(row sampleRow) bool {
		return len(row.cells) == len(cells) || len(row.cells) >= named && len(withoutEmptyEnd(row.cells)) <= named
	})
}

// passTitle moves first down to the header, if that is below a title: to a row of names that is fuller
// than all above it, and as wide as most below it. A row with the names that the job expects settles it.
func (s *sample) passTitle(expected []string) {
	if s.rows[0].holds(expected) || s.rows[0].unnamedIndex() {
		return
	}
	fullest := max(s.rows[0].filled, 1)
	for i := 1; i < min(len(s.rows), titleRows); i++ {
		row := s.rows[i]
		if row.filled > fullest && row.holds(expected) {
			s.first, s.fit, s.sure = i, s.fitFrom(i), true
			return
		}
		if row.filled > fullest && row.namesOnly() {
			// A lone row is no table, unless a blank row sets it apart.
			if fit := s.fitFrom(i); 2*fit > len(s.rows)-i && (fit > 1 || row.afterBlank) {
				s.first, s.fit, s.sure = i, fit, s.titleAbove(i)
			}
		}
		fullest = max(fullest, row.filled)
	}
}

// unnamedIndex recognises the header of a data frame, which names all columns but the first.
func (r sampleRow) unnamedIndex() bool {
	return len(r.cells) > 1 && r.cells[0] == "" && r.filled == len(r.cells)-1
}

// titleAbove reports whether the rows above i cannot be taken for a header and data.
func (s *sample) titleAbove(i int) bool {
	above, header, below := s.rows[:i], s.rows[i], s.rows[i+1:]
	tabular := countFunc(above, func(row sampleRow) bool { return !row.remark() })
	// A gap says nothing in a file that has one after each row.
	setApart := header.afterBlank && (len(below) == 0 || !below[0].afterBlank)
	switch {
	case tabular > 1, len(above) > 1 && s.fitFrom(i) == 1: // They may be the table, and this row its footer.
		return false
	case tabular == 1:
		return setApart
	}
	padded := len(above[0].cells) == len(header.cells) && len(header.cells) > 2
	return setApart || padded || slices.ContainsFunc(below, func(row sampleRow) bool { return !row.namesOnly() })
}

// remark reports whether the row is one piece of text, a comment, or a label with its value.
func (r sampleRow) remark() bool {
	if r.err != nil || r.filled == 1 {
		return true
	}
	return strings.HasPrefix(r.cells[0], "#") || strings.HasSuffix(r.cells[0], ":") || strings.Contains(r.cells[0], ": ")
}

func (r sampleRow) namesOnly() bool { return !slices.ContainsFunc(r.cells, looksNumeric) }

func (r sampleRow) holds(names []string) bool {
	if len(names) == 0 {
		return false
	}
	keys := make(map[string]bool, len(r.cells))
	for _, cell := range r.cells {
		keys[nameKey(cell)] = true
	}
	return !slices.ContainsFunc(names, func(name string) bool { return !keys[nameKey(name)] })
}

// looksNumeric is true of numbers, and of dates in figures.
func looksNumeric(cell string) bool {
	return strings.ContainsAny(cell, "0123456789") && !strings.ContainsFunc(cell, unicode.IsLetter)
}

// plain reports whether the file begins with a table that the next row and most others agree with.
func (s *sample) plain() bool {
	return s.first == 0 && 2*s.fit > len(s.rows) && (len(s.rows) == 1 || len(s.rows[1].cells) >= s.rows[0].filled)
}

// bestSample chooses among readings of the text that begins on a line. The first is the format's own.
func bestSample(samples []sample, line int64) (sample, error) {
	if samples = slices.DeleteFunc(samples, func(s sample) bool { return len(s.rows) == 0 }); len(samples) == 0 {
		return sample{}, nil
	}
	rank := func(a, b sample) int {
		if a.plain() != b.plain() {
			if a.plain() {
				return -1
			}
			return 1
		}
		return cmp.Or(b.fit-a.fit, min(b.fit, 1)*(b.rows[b.first].filled-a.rows[a.first].filled))
	}
	slices.SortStableFunc(samples, rank)
	best := samples[0]
	switch {
	case len(samples) > 1 && best.fit > 0 && rank(best, samples[1]) == 0:
		return best, fmt.Errorf("both %q and %q could separate the columns: set separator",
			best.separator, samples[1].separator)
	case !best.sure:
		top, header := line+best.rows[0].line, line+best.rows[best.first].line
		return best, fmt.Errorf("line %d has fewer cells filled than line %d, so it may be a title or the header: "+
			"set first_line to the line of the header, %d or %d", top, header, top, header)
	}
	return best, nil
}

func countFunc[T any](list []T, match func(T) bool) (n int) {
	for _, element := range list {
		if match(element) {
			n++
		}
	}
	return n
}
