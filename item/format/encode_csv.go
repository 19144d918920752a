package format

import (
	"bytes"
	"cmp"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/batchd/batchd/item"
)

// A cellStyle writes the cells of CSV and TSV.
type cellStyle struct {
	separator    string
	bareFormulas bool
	// quoted marks the bytes that put a cell in quotes.
	quoted [256]bool
	// plainScalars says that the separator cannot be part of a number, a time or a boolean.
	plainScalars bool
	scratch      []byte
}

func (s Style) cellStyle() cellStyle {
	usual := ","
	if s.Format == TSV {
		usual = "\t"
	}
	c := cellStyle{separator: cmp.Or(spelledSeparator(s.Separator), usual), bareFormulas: s.BareFormulas}
	c.quoted['"'], c.quoted['\r'], c.quoted['\n'], c.quoted[c.separator[0]] = true, true, true, true
	c.plainScalars = strings.ContainsAny(c.separator, ",;|\t")
	return c
}

func (e *Encoder) headerRow() []byte {
	style := e.cells
	style.quoted[','], style.quoted[';'], style.quoted['\t'] = true, true, true // Readers guess the separator here.
	var row []byte
	for i, name := range e.columns.names {
		if i > 0 {
			row = append(row, style.separator...)
		}
		row = style.appendText(row, name, true)
	}
	return append(row, '\n')
}

func (e *Encoder) appendDelimited(dst []byte, it item.Item) ([]byte, error) {
	cells, err := e.columns.arrange(it)
	if err != nil {
		return dst, err
	}
	if len(cells) == 0 {
		return dst, errors.New("the item has no fields to make a header of: set columns")
	}
	shape, _, isRow := it.Row()
	quoteEmpty := !isRow || !shape.Untyped // As in PostgreSQL's CSV, quotes tell empty text from null.
	start, style := len(dst), &e.cells
	for _, cell := range cells {
		dst = style.appendCell(dst, cell, quoteEmpty)
		if len(style.separator) == 1 {
			dst = append(dst, style.separator[0])
		} else {
			dst = append(dst, style.separator...)
		}
	}
	dst = dst[:len(dst)-len(style.separator)]
	if separators := len(cells) - 1; len(dst)-start == separators*len(style.separator) {
		// Readers pass over a row with nothing in it.
		dst = append(append(dst[:start], `""`...), strings.Repeat(style.separator, separators)...)
	}
	return append(dst, '\n'), nil
}

func (c *cellStyle) appendCell(dst []byte, cell item.Value, quoteEmpty bool) []byte {
	switch cell.Kind() {
	case item.KindNull:
		return dst
	case item.KindNumber, item.KindBool, item.KindTime:
		if c.plainScalars {
			return cell.AppendText(dst)
		}
	case item.KindBytes, item.KindList, item.KindObject:
		c.scratch = cell.AppendJSON(c.scratch[:0])
		return c.appendText(dst, string(bytes.Trim(c.scratch, `"`)), quoteEmpty) // Bytes are base64 in quotes.
	}
	return c.appendText(dst, cell.String(), quoteEmpty)
}

func (c *cellStyle) appendText(dst []byte, text string, quoteEmpty bool) []byte {
	if text == "" {
		if quoteEmpty {
			return append(dst, `""`...)
		}
		return dst
	}
	if first := text[0]; (first < 'A' || first >= utf8.RuneSelf) && !c.bareFormulas && opensAsFormula(text) {
		text = "'" + text
	}
	if !c.needsQuotes(text) {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	for {
		before, after, found := strings.Cut(text, `"`)
		dst = append(append(dst, before...), '"')
		if !found {
			return dst
		}
		dst, text = append(dst, '"'), after
	}
}

func (c *cellStyle) needsQuotes(text string) bool {
	for i := range len(text) {
		if c.quoted[text[i]] {
			return true
		}
	}
	return text[0] <= ' ' || text[len(text)-1] <= ' ' // Readers trim bare cells.
}

// opensAsFormula reports whether a spreadsheet could run a cell. Some trim it first, and some take the
// full-width signs for the plain ones.
func opensAsFormula(text string) bool {
	if text == "" || '0' <= text[0] && text[0] <= '9' {
		return false
	}
	trimmed := strings.TrimLeftFunc(text, func(r rune) bool { return r <= ' ' || r == '\ufeff' || unicode.IsSpace(r) })
	switch first, _ := utf8.DecodeRuneInString(trimmed); first {
	case '=', '@', '＝', '＠', '＋', '－':
		return true
	case '+', '-':
		_, err := item.Number(trimmed)
		return err != nil
	}
	return false
}
