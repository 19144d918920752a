package format

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/batchd/batchd/item"
)

// layoutVersion is the version of a Layout's JSON, which is stored with skipped items.
const layoutVersion = 1

// binaryHead is how soon an archive, a workbook or UTF-16 has a zero byte, which is valid UTF-8.
const binaryHead = 6

// ErrEnd follows the last record. It is not io.EOF, which the error of a broken download may wrap.
var ErrEnd = errors.New("no more records")

// A Source is a file to decode.
type Source struct {
	// Name goes into errors and into the Meta of items.
	Name        string
	Format      Format
	Compression Compression
	// Open returns the stored bytes from an offset on.
	Open func(offset int64) (io.ReadCloser, error)
	// Notef is told of what was passed over or looks wrong.
	Notef func(format string, args ...any)
}

// A Layout is what the top of a file says about its records.
type Layout struct {
	Version int    `json:"version"`
	Format  Format `json:"format"`
	// Transcoded says that the file is not UTF-8, though its records now are.
	Transcoded bool `json:"transcoded,omitempty"`
	// Marked says that it begins with the byte order mark of UTF-8, which overrides any encoding.
	Marked    bool     `json:"marked,omitempty"`
	Separator string   `json:"separator,omitempty"`
	Names     []string `json:"names,omitempty"`
	// Cells is more than the number of names where rows end in separators.
	Cells int `json:"cells,omitempty"`
	// DecimalComma says that the file may write decimal commas, so that 1.234 may be a thousand and more.
	DecimalComma bool `json:"decimal_comma,omitempty"`
	// Legend is "units" or "totals" if the record at hand looks like such a row, and not like data.
	Legend string `json:"legend,omitempty"`
}

// A Mark is a place between two records. The zero Mark is the start of the file.
type Mark struct {
	Records int64 `json:"records,omitempty"`
	Line    int64 `json:"line,omitempty"`
	// Offset is set if the place can be reached by a seek.
	Offset int64 `json:"offset,omitempty"`
	// InArray says that the place is inside a JSON array.
	InArray bool `json:"in_array,omitempty"`
}

// A Record is an item as the file held it.
type Record struct {
	Item item.Item
	// Err says why the record is no item. The records after it can still be read.
	Err  error
	Data string
	Line int64
}

// A Decoder reads the records of one file, in memory that does not grow with the file.
type Decoder struct {
	*Decoding
	source  Source
	stored  io.Closer
	content io.Closer
	in      input
	layout  Layout
	records int64

	// next takes the text of a record, and convert makes the item of what next took.
	next    func(*Record) error
	convert func(data string, meta *item.Meta) (item.Item, error)
	metas   slab[item.Meta]
	values  slab[item.Value]

	table table
	// unitsLine is the line of a row of units, or 0.
	unitsLine int64
	json      jsonState
	objects   objects
}

// Open returns a decoder of the records after from, which is a Mark of the same file.
func (d *Decoding) Open(source Source, from Mark) (*Decoder, error) {
	decoder := &Decoder{Decoding: d, source: source, layout: Layout{Version: layoutVersion, Format: source.Format}}
	decoder.in.line = 1
	err := decoder.start()
	if err == nil && from.Records > 0 {
		err = decoder.resume(from)
	}
	if err != nil {
		decoder.Close()
		return nil, decoder.located(err)
	}
	return decoder, nil
}

func (d *Decoder) start() error {
	if err := d.Fits(d.source.Format); err != nil {
		return err
	}
	stored, err := d.source.Open(0)
	if err != nil {
		return err
	}
	d.stored = stored
	content, err := decompress(stored, d.source.Compression)
	if err != nil {
		return err
	}
	d.content = content
	if err := d.openText(content); err != nil {
		return err
	}
	if err := d.in.hold(binaryHead); err != nil {
		return err
	}
	if strings.Contains(d.in.rest[:min(binaryHead, len(d.in.rest))], "\x00") {
		return errors.New("this is not text: save a workbook as CSV, unpack an archive, " +
			"or set encoding if it is UTF-16 with no byte order mark")
	}
	if d.layout.Format == CSV || d.layout.Format == TSV {
		return d.readHead()
	}
	return d.bind()
}

// bind prepares to read records of the layout.
func (d *Decoder) bind() error {
	switch d.layout.Format {
	case CSV, TSV:
		d.next, d.convert = d.nextRow, d.rowItem
		return d.bindColumns()
	case JSONL:
		d.next, d.convert = d.nextJSONLine, d.jsonItem
	case JSON:
		d.next, d.convert = d.nextElement, d.jsonItem
	default:
		d.next, d.convert = d.nextLine, textItem
	}
	return nil
}

func (d *Decoder) resume(from Mark) error {
	if from.Offset > 0 && d.seekable() {
		d.stored.Close()
		d.stored = nil
		stored, err := d.source.Open(from.Offset)
		if err != nil {
			return err
		}
		d.stored, d.records = stored, from.Records
		d.in = input{source: stored, offset: from.Offset, line: from.Line}
		d.json.resume(from.InArray)
		return nil
	}
	for ; d.records < from.Records; d.records++ {
		if err := d.next(new(Record)); errors.Is(err, ErrEnd) {
			break
		} else if err != nil {
			return err
		}
	}
	if d.records != from.Records || d.in.line != from.Line {
		return fmt.Errorf("the %d records already read no longer end here, so going on would lose or double "+
			"items: put back the settings that say how the file is laid out", from.Records)
	}
	return nil
}

func (d *Decoder) seekable() bool {
	return d.source.Compression == Uncompressed && !d.layout.Transcoded
}

// Next reads a record into r. It returns [ErrEnd] after the last, and any other error ends the reading.
func (d *Decoder) Next(r *Record) error {
	*r = Record{}
	if err := d.next(r); err != nil {
		if errors.Is(err, ErrEnd) {
			d.noteUnseenTypes()
		}
		return d.located(err)
	}
	if len(r.Data) > item.MaxBytes {
		d.in.line = r.Line
		return d.located(errTooLarge)
	}
	d.records++
	if r.Err == nil {
		r.Err = d.layout.checkText(r.Data)
	}
	if r.Err == nil {
		meta := &d.metas.take(1)[0]
		meta.File, meta.Line = d.source.Name, r.Line
		r.Item, r.Err = d.convert(r.Data, meta)
	}
	return nil
}

func (d *Decoder) located(err error) error {
	if errors.Is(err, ErrEnd) {
		return err
	}
	return fmt.Errorf("%s line %d: %w", d.source.Name, d.in.line, err)
}

// Mark returns the place after the record that Next last returned.
func (d *Decoder) Mark() Mark {
	mark := Mark{Records: d.records, Line: d.in.line, InArray: d.json.inArray}
	if d.seekable() {
		mark.Offset = d.in.offset
	}
	return mark
}

// Offset returns how many bytes of text the records so far have taken up.
func (d *Decoder) Offset() int64 { return d.in.offset }

// Layout returns what [Decoding.Decode] needs to read the last record again.
func (d *Decoder) Layout() Layout { return d.layout }

// Close closes the file. Items stay valid.
func (d *Decoder) Close() {
	for _, open := range []io.Closer{d.content, d.stored} {
		if open != nil {
			open.Close() // Nothing was written, and a damaged file has been reported by Next.
		}
	}
	d.content, d.stored = nil, nil
}

// Decode reads the data of one record again, with these options and not those of the first time.
func (d *Decoding) Decode(data []byte, layout Layout, meta *item.Meta) (item.Item, error) {
	if layout.Version != layoutVersion {
		return item.Item{}, fmt.Errorf("the item's layout has version %d and this batchd reads %d: upgrade batchd",
			layout.Version, layoutVersion)
	}
	if d.encoding != nil && !layout.Transcoded && !layout.Marked {
		var err error
		if data, err = d.encoding.NewDecoder().Bytes(data); err != nil {
			return item.Item{}, err
		}
		layout.Transcoded = true
	}
	if columns := d.options.Columns; d.options.NoHeader && len(columns) > 0 && len(layout.Names) > 0 {
		layout.Names, layout.Cells = columns, layout.Cells-len(layout.Names)+len(columns)
	}
	text := string(data)
	decoder := &Decoder{Decoding: d, layout: layout}
	if err := layout.checkText(text); err != nil {
		return item.Item{}, err
	}
	if err := decoder.bind(); err != nil {
		return item.Item{}, err
	}
	if layout.Separator != "" {
		if row, _ := decoder.table.split(text, true); row.err != nil {
			return item.Item{}, row.err
		}
	}
	return decoder.convert(text, meta)
}

func (d *Decoder) nextLine(r *Record) error {
	if err := d.in.hold(1); err != nil {
		return err
	}
	if d.in.done() {
		return ErrEnd
	}
	var err error
	r.Line = d.in.line
	r.Data, err = d.in.takeLine()
	return err
}

func textItem(data string, meta *item.Meta) (item.Item, error) {
	return item.New(item.Text(data), meta), nil
}
