package format

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
)

// DecodeOptions say how to read a file. The zero value reads what the file itself makes plain. Errors
// name each option as a job file spells it.
type DecodeOptions struct {
	// Encoding is a WHATWG label, such as windows-1252. A byte order mark overrides it.
	Encoding string
	// Types maps the names of fields to text, number, int, bool, date, time or json.
	Types map[string]string
	// Nulls are the texts that stand for null.
	Nulls []string
	// Decimal is "." or ",", DateOrder is dmy, mdy or ymd, and Zone is that of times with no offset.
	Decimal, DateOrder, Zone string

	// The rest is for CSV and TSV.

	Separator string
	// FirstLine is where the table begins. Zero looks for the header below any title.
	FirstLine int
	// Columns picks columns of the header or, with NoHeader, names them all.
	Columns []string
	// Units and Totals are refuse, skip or keep: what to do with a first row that looks like the units of
	// the columns, and with a last row that looks like their sums.
	Units, Totals string
	NoHeader      bool
	// Quotes and Trim are on when nil, but with doubts: a quoted cell whose lines look like rows is refused,
	// and the first cell to lose its spaces is noted.
	Quotes, Trim *bool
}

func unlessOff(setting *bool) bool { return setting == nil || *setting }

// A Decoding is a set of options that were found valid. It is safe for concurrent use.
type Decoding struct {
	options  DecodeOptions
	encoding encoding.Encoding // Nil for UTF-8.
	zone     *time.Location
	typed    []string // The keys of Types, sorted.
}

// Compile checks the options.
func (o DecodeOptions) Compile() (*Decoding, error) {
	d := &Decoding{options: o, typed: slices.Sorted(maps.Keys(o.Types))}
	err := cmp.Or(
		oneOf("decimal", o.Decimal, ".", ","),
		oneOf("date_order", o.DateOrder, "dmy", "mdy", "ymd"),
		oneOf("units", o.Units, "refuse", "skip", "keep"),
		oneOf("totals", o.Totals, "refuse", "skip", "keep"),
		d.checkNames(), d.setSeparator(), d.setEncoding(),
	)
	if err != nil {
		return nil, err
	}
	if o.FirstLine < 0 {
		return nil, fmt.Errorf("first_line is %d, and lines count from 1", o.FirstLine)
	}
	if d.zone, err = time.LoadLocation(o.Zone); err != nil {
		return nil, fmt.Errorf("zone %q is not a time zone such as Asia/Seoul", o.Zone)
	}
	return d, nil
}

// Fits refuses a format that cannot be read, or that would ignore some of the options.
func (d *Decoding) Fits(f Format) error {
	o := d.options
	switch {
	case f == Parquet:
		return errors.New("batchd writes Parquet but does not read it: export the data as CSV or JSON lines")
	case f == CSV || f == TSV:
		return nil
	case o.Separator != "" || o.FirstLine != 0 || len(o.Columns) > 0:
		return fmt.Errorf("separator, columns and first_line are for csv and tsv, and the format is %s: "+
			"set format, or remove them", f)
	case f == Text && len(o.Types) > 0:
		return errors.New("types names fields, and a line of text has none: set format, or remove types")
	}
	return nil
}

func oneOf(key, value string, valid ...string) error {
	if value == "" || slices.Contains(valid, value) {
		return nil
	}
	return fmt.Errorf("%s is %q: choose from %q", key, value, valid)
}

func (d *Decoding) checkNames() error {
	for _, name := range d.typed {
		if err := checkType(d.options.Types[name]); err != nil {
			return fmt.Errorf("types: %s: %w", name, err)
		}
	}
	if _, err := indexNames(d.typed); err != nil {
		return fmt.Errorf("types: %w", err)
	}
	if _, err := indexNames(d.options.Columns); err != nil {
		return fmt.Errorf("columns: %w", err)
	}
	return nil
}

func (d *Decoding) setSeparator() error {
	d.options.Separator = spelledSeparator(d.options.Separator)
	if strings.ContainsAny(d.options.Separator, "\"\r\n") {
		return fmt.Errorf("separator %q may not hold a quote or a line break", d.options.Separator)
	}
	return nil
}

func (d *Decoding) setEncoding() error {
	name := d.options.Encoding
	if name == "" {
		return nil
	}
	found, err := htmlindex.Get(name)
	if err != nil || found == encoding.Replacement {
		return fmt.Errorf("encoding %q is not known: use a name such as utf-8, utf-16le, windows-1252, "+
			"iso-8859-2, euc-kr, shift_jis or gbk", name)
	}
	if found != unicode.UTF8 {
		d.encoding = found
	}
	return nil
}
