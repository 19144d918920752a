package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/batchd/batchd/item"
)

// A Style says how items are written.
type Style struct {
	Format      Format
	Compression Compression
	// Separator is one character. It defaults to a comma in CSV and to a tab in TSV.
	Separator string
	// Columns picks the fields of CSV, TSV and Parquet. LeftOut, if set, is told of each other field.
	Columns []string
	LeftOut func(field string)
	// NoHeader leaves the header row out.
	NoHeader bool
	// BareFormulas writes cells that a spreadsheet would run as they are.
	BareFormulas bool
	// Types, if set, carries column types from one Parquet file to the next, so that they only widen.
	Types ParquetTypes
}

// Validate refuses settings that contradict each other.
func (s Style) Validate() error {
	s.Separator = spelledSeparator(s.Separator)
	separator, size := utf8.DecodeRuneInString(s.Separator)
	switch {
	case s.Separator != "" && (size != len(s.Separator) || separator == utf8.RuneError || strings.ContainsRune("\"\r\n", separator)):
		return fmt.Errorf("separator %q must be one character, and no quote or line break", s.Separator)
	case s.Format == "":
	case s.Separator != "" && !s.delimited():
		return fmt.Errorf("separator is for csv and tsv, and the format is %s", s.Format)
	case len(s.Columns) > 0 && !s.delimited() && s.Format != Parquet:
		return fmt.Errorf("columns is for csv, tsv and parquet: use a map processor to pick the fields of %s", s.Format)
	case s.Format == Parquet && s.Compression != Uncompressed:
		return errors.New("a Parquet file is compressed inside: take .gz or .zst off its name")
	}
	if len(newColumnSet(s.Columns).index) != len(s.Columns) {
		return errors.New("columns names a column twice")
	}
	return s.Format.Validate()
}

func (s Style) delimited() bool { return s.Format == CSV || s.Format == TSV }

// An Encoder makes the records of one file. Records do not depend on their place: a file is made of
// them by [Encoder.WriteFile], or grown by [Encoder.Extend]. It is not safe for concurrent use.
type Encoder struct {
	style   Style
	columns *columnSet
	cells   cellStyle
}

// NewEncoder returns an encoder for a file that has these columns so far.
func (s Style) NewEncoder(columns []string) *Encoder {
	e := &Encoder{style: s}
	if len(s.Columns) > 0 {
		columns = s.Columns
	}
	if s.delimited() || s.Format == Parquet {
		e.columns, e.cells = newColumnSet(columns), s.cellStyle()
		e.columns.picked, e.columns.leftOut = len(s.Columns) > 0, s.LeftOut
	}
	return e
}

// Columns returns the file's columns, which the caller must not change.
func (e *Encoder) Columns() []string {
	if e.columns == nil {
		return nil
	}
	return e.columns.names
}

// Learn adds a column for each field of the item that has none. In CSV and TSV, that must come before
// the first record.
func (e *Encoder) Learn(it item.Item) {
	if e.columns != nil {
		e.columns.learn(it)
	}
}

// Append appends the record of an item. An error is the item's fault, and leaves dst as it was. It is
// [ErrNewField] if the item needs a column that the header lacks.
func (e *Encoder) Append(dst []byte, it item.Item) ([]byte, error) {
	switch e.style.Format {
	case CSV, TSV:
		return e.appendDelimited(dst, it)
	case JSON:
		return it.AppendJSON(append(dst, arrayComma...)), nil
	case Text:
		return appendTextLine(dst, it)
	case Parquet:
		return e.appendParquetRecord(dst, it)
	default:
		return append(it.AppendJSON(dst), '\n'), nil
	}
}

func appendTextLine(dst []byte, it item.Item) ([]byte, error) {
	var line []byte
	if kind := it.Value().Kind(); kind == item.KindObject || kind == item.KindList {
		line = it.AppendJSON(dst)
	} else {
		line = it.Value().AppendText(dst)
	}
	text := bytes.TrimSuffix(line[len(dst):], []byte("\n"))
	if bytes.IndexByte(text, '\n') >= 0 {
		return dst, errors.New("the text has a line break, so it would be read as several items: write jsonl, or replace the break")
	}
	return append(line[:len(dst)+len(text)], '\n'), nil
}

// A JSON array has one record a line. Each record begins with a comma, which the first drops.
const (
	arrayComma = ",\n"
	arrayEnd   = "\n]\n"
)

// Head returns what comes before the first record.
func (e *Encoder) Head() []byte {
	switch {
	case e.style.Format == JSON:
		return []byte("[")
	case e.style.delimited() && !e.style.NoHeader && len(e.Columns()) > 0:
		return e.headerRow()
	}
	return nil
}

// First returns records as they are written when no record comes before them.
func (e *Encoder) First(records []byte) []byte {
	return records[min(e.firstDrops(), len(records)):]
}

func (e *Encoder) firstDrops() int {
	if e.style.Format == JSON {
		return len(",")
	}
	return 0
}

// Tail returns what comes after the last record.
func (e *Encoder) Tail() []byte {
	if e.style.Format == JSON {
		return []byte(arrayEnd)
	}
	return nil
}

// WriteFile writes a whole file, compressed. records writes all its records, and may be called twice.
func (e *Encoder) WriteFile(w io.Writer, records func(io.Writer) error) error {
	if e.style.Format == Parquet {
		return e.writeParquet(w, records)
	}
	return e.style.Compression.writeFrame(w, func(w io.Writer) error {
		if _, err := w.Write(e.Head()); err != nil {
			return err
		}
		if err := records(&droppingWriter{w, e.firstDrops()}); err != nil {
			return err
		}
		_, err := w.Write(e.Tail())
		return err
	})
}

type droppingWriter struct {
	io.Writer
	drop int
}

func (d *droppingWriter) Write(p []byte) (int, error) {
	dropped := min(d.drop, len(p))
	d.drop -= dropped
	n, err := d.Writer.Write(p[dropped:])
	return n + dropped, err
}
