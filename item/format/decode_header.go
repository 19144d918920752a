package format

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/batchd/batchd/item"
)

// readHead works out the layout of a table, and takes all that is above its first row of data.
func (d *Decoder) readHead() error {
	separators, err := d.takeSeparatorLine()
	if err != nil {
		return err
	}
	for d.in.line < int64(d.options.FirstLine) && !d.in.done() {
		if _, err := d.in.takeLine(); err != nil {
			return err
		}
	}
	top, err := d.findTop(separators)
	if err != nil {
		return err
	}
	if len(top.rows) == 0 {
		d.layout.Separator = separators[0]
		return d.bind()
	}
	d.layout.Separator = top.separator
	return d.takeHeader(top)
}

func (d *Decoder) takeHeader(top sample) (err error) {
	sampleLine, first, body := d.in.line, top.rows[top.first], top.rows[top.first:]
	d.in.take(first.offset, first.line)
	if top.first > 0 {
		d.source.Notef("%s: the header is on line %d, and the text above it is passed over", d.source.Name, d.in.line)
	}
	if d.layout.Names, err = d.namesOf(first); err != nil {
		return err
	}
	if !d.options.NoHeader {
		if body = body[1:]; isUnitsRow(body) {
			d.unitsLine = sampleLine + body[0].line
		}
	}
	d.layout.Cells = usualWidth(body, len(d.layout.Names))
	d.layout.DecimalComma = d.mayWriteDecimalCommas(body)
	if err = d.bind(); err == nil && !d.options.NoHeader {
		d.in.take(first.next, first.lines)
	}
	return err
}

// takeSeparatorLine returns the separators that the file may use, the likeliest first. It takes the line
// in which a file can tell a spreadsheet its own, such as "sep=;".
func (d *Decoder) takeSeparatorLine() ([]string, error) {
	separators := []string{",", ";", "\t", "|"}
	if d.layout.Format == TSV {
		separators = []string{"\t", ",", ";", "|"}
	}
	if err := d.in.hold(sampleBytes); err != nil {
		return nil, err
	}
	line := strings.Trim(d.in.rest[:lineLength(d.in.rest)], `"`)
	if len(line) > len("sep=") && strings.EqualFold(line[:len("sep=")], "sep=") {
		_, size := utf8.DecodeRuneInString(line[len("sep="):])
		if told := line[len("sep="):][:size]; strings.Trim(line[len("sep="):], told+",; ") == "" {
			separators = []string{told}
			if _, err := d.in.takeLine(); err != nil {
				return nil, err
			}
		}
	}
	if d.options.Separator != "" {
		separators = []string{d.options.Separator}
	}
	return separators, nil
}

// findTop samples the file with each separator, and returns the reading that makes a table of it.
func (d *Decoder) findTop(separators []string) (sample, error) {
	first := newSplitter(separators[0], d.options, maxColumns)
	for {
		row, err := d.peekRow(first)
		if errors.Is(err, ErrEnd) {
			return sample{}, nil
		} else if err != nil {
			return sample{}, err
		}
		if !row.blank {
			break
		}
		d.in.take(row.next, row.lines)
	}
	if err := d.in.hold(sampleBytes); err != nil {
		return sample{}, err
	}
	samples := make([]sample, 0, len(separators))
	for i, separator := range separators {
		if i == 0 || strings.Contains(d.in.rest, separator) {
			samples = append(samples, d.sample(separator))
		}
	}
	return bestSample(samples, d.in.line)
}

// namesOf returns the names of a table that begins with this row.
func (d *Decoder) namesOf(first sampleRow) ([]string, error) {
	o := d.options
	switch {
	case o.NoHeader && len(o.Columns) > 0:
		return o.Columns, nil
	case first.err != nil:
		return nil, first.err
	case len(first.cells) > maxColumns:
		return nil, fmt.Errorf("there are more columns than the limit of %d", maxColumns)
	case first.size > item.MaxBytes:
		return nil, errTooLarge
	}
	names := make([]string, len(first.cells))
	if !o.NoHeader {
		if err := d.layout.checkText(strings.Join(first.cells, ",")); err != nil {
			return nil, err
		}
		for i, cell := range first.cells {
			names[i] = cleanName(cell)
		}
		if names = withoutEmptyEnd(names); len(names) == 0 {
			return nil, errors.New("the header names no column: set first_line or header: false")
		}
	}
	for i, name := range names {
		if name == "" {
			names[i] = "column" + strconv.Itoa(i+1)
		}
	}
	return names, nil
}

// cleanName removes the differences between names that a person cannot see.
func cleanName(name string) string {
	return strings.Clone(norm.NFC.String(strings.Join(strings.Fields(strings.TrimPrefix(name, utf8Mark)), " ")))
}

// nameKey is the same for all the ways of typing one name.
func nameKey(name string) string { return item.FoldName(cleanName(name)) }

// indexNames returns the place of each name by its key.
func indexNames(names []string) (map[string]int, error) {
	places := make(map[string]int, len(names))
	for i, name := range names {
		key := nameKey(name)
		if earlier, ok := places[key]; ok {
			return nil, fmt.Errorf("%.60q and %.60q are the same name", names[earlier], name)
		}
		places[key] = i
	}
	return places, nil
}

// usualWidth returns the number of cells that most rows have, of those that fit the columns.
func usualWidth(rows []sampleRow, columns int) int {
	usual, counts := columns, map[int]int{}
	for _, row := range rows {
		if n := len(row.cells); n >= columns && n <= maxColumns && len(withoutEmptyEnd(row.cells)) <= columns {
			if counts[n]++; counts[n] > counts[usual] || counts[n] == counts[usual] && n < usual {
				usual = n
			}
		}
	}
	return usual
}

// The endings that no mark of thousands has.
var (
	decimalComma = regexp.MustCompile(`\d,(\d{1,2}|\d{4,})\D*$`)
	decimalPoint = regexp.MustCompile(`\d\.(\d{1,2}|\d{4,})\D*$`)
)

// mayWriteDecimalCommas looks at the first numbers of a file. Where they tell nothing, semicolons do:
// spreadsheets use them where the comma is taken.
func (d *Decoder) mayWriteDecimalCommas(rows []sampleRow) bool {
	places, _ := indexNames(d.layout.Names) // A bad header is reported when the columns are bound.
	points := false
	for name, kind := range d.options.Types {
		place, ok := places[nameKey(name)]
		if !ok || !slices.Contains([]string{"number", "int"}, kind) {
			continue
		}
		for _, row := range rows {
			if place >= len(row.cells) {
				continue
			}
			if decimalComma.MatchString(row.cells[place]) {
				return true
			}
			points = points || decimalPoint.MatchString(row.cells[place])
		}
	}
	return d.layout.Separator == ";" && !points
}
