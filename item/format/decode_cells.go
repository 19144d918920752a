package format

import (
	"errors"
	"strings"
	"unsafe"
)

// maxColumns is that of a spreadsheet. It bounds the memory that a row of bare separators takes.
const maxColumns = 16384

var (
	errOpenQuote = errors.New(`a quote opens a cell and is never closed: close it, ` +
		`or set quotes: false if quotes are plain text in this file`)
	errStrayQuote = errors.New(`a quoted cell goes on after its closing quote: double each quote inside it (""), ` +
		`or set quotes: false if quotes are plain text in this file`)
)

// A splitter cuts rows into cells as RFC 4180 says. Lines may also end in LF or CR, spaces may surround
// a cell, and a quote that does not open a cell is text.
type splitter struct {
	separator string
	quotes    bool
	// stops marks the bytes that may end an unquoted cell, and padding those that may surround a cell.
	stops, padding [256]bool
	// mostBroken is how many cells of a row may hold a line break. Without it, stray quotes could pair
	// up from each line to the end of the file, in quadratic time.
	mostBroken int

	// cells holds those of the last row, up to one more than maxColumns.
	cells     []string
	unescaped slab[byte]
}

func newSplitter(separator string, o DecodeOptions, columns int) *splitter {
	s := &splitter{separator: separator, quotes: unlessOff(o.Quotes), mostBroken: columns + 1}
	s.stops['\n'], s.stops['\r'], s.stops[separator[0]] = true, true, true
	s.padding[' '], s.padding['\t'], s.padding[separator[0]] = unlessOff(o.Trim), unlessOff(o.Trim), false
	return s
}

// A span is the extent of a row at the start of a text.
type span struct {
	// size leaves out the line end, and next includes it.
	size, next int
	lines      int64
	// blank says that no cell has text or quotes, and trimmed that an unquoted one had spaces around it.
	blank, trimmed bool
	// err is set where quotes make no sense. The row is then its first line alone, so that a stray quote
	// takes no other row with it.
	err error
}

// split reads the first row of text into s.cells, unless it takes more text to find its end.
func (s *splitter) split(text string, ended bool) (row span, ok bool) {
	cells := s.cells[:0]
	row = span{lines: 1, blank: true}
	i, broken := 0, 0
	for {
		begin := i
		for i < len(text) && s.padding[text[i]] {
			i++
		}
		var cell string
		if i < len(text) && text[i] == '"' && s.quotes {
			cell, i, row.err = s.quoted(text, i)
			if lineLength(cell) < len(cell) {
				row.lines += countLineEnds(cell)
				if broken++; broken > s.mostBroken {
					return firstLine(text, ended, errOpenQuote)
				}
			}
			switch {
			case row.err == nil:
			case !ended && i+len(s.separator) > len(text):
				return row, false
			case broken > 0:
				return firstLine(text, ended, errOpenQuote)
			default:
				return firstLine(text, ended, row.err)
			}
			row.blank = false
		} else {
			start := i
			i = s.cellEnd(text, i)
			end := i
			for end > start && s.padding[text[end-1]] {
				end--
			}
			cell = text[start:end]
			row.blank = row.blank && end == start
			if end-start != i-begin {
				row.trimmed = true
			}
		}
		if len(cells) <= maxColumns {
			cells = append(cells, cell)
		}
		if i == len(text) || text[i] != s.separator[0] {
			break
		}
		i += len(s.separator)
	}
	s.cells, row.size = cells, i
	row.next, ok = pastLineEnd(text, i, ended)
	return row, ok
}

func firstLine(text string, ended bool, err error) (row span, ok bool) {
	row = span{size: lineLength(text), lines: 1, err: err}
	row.next, ok = pastLineEnd(text, row.size, ended)
	return row, ok
}

// cellEnd returns where the next separator or line end is.
func (s *splitter) cellEnd(text string, i int) int {
	for ; i < len(text); i++ {
		if s.stops[text[i]] && (len(s.separator) == 1 || s.endsCell(text[i:])) {
			break
		}
	}
	return i
}

func (s *splitter) endsCell(text string) bool {
	return text == "" || text[0] == '\n' || text[0] == '\r' || strings.HasPrefix(text, s.separator)
}

// quoted reads the cell whose opening quote is text[open], and returns where it ends.
func (s *splitter) quoted(text string, open int) (cell string, end int, err error) {
	doubled := 0
	for end = open + 1; ; end++ {
		quote := strings.IndexByte(text[end:], '"')
		if quote < 0 {
			return "", len(text), errOpenQuote
		}
		if end += quote + 1; end == len(text) || text[end] != '"' {
			break
		}
		doubled++
	}
	cell = text[open+1 : end-1]
	for end < len(text) && s.padding[text[end]] {
		end++
	}
	switch {
	case !s.endsCell(text[end:]):
		return cell, end, errStrayQuote
	case doubled > 0:
		cell = s.unescape(cell, doubled)
	}
	return cell, end, nil
}

func (s *splitter) unescape(cell string, doubled int) string {
	plain := s.unescaped.take(len(cell) - doubled)
	from := 0
	for to := range plain {
		c := cell[from]
		plain[to] = c
		if from++; c == '"' {
			from++
		}
	}
	return unsafe.String(&plain[0], len(plain))
}
