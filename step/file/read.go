package file

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
)

// A Reader reads the items of a file, or of all that match a glob, in order of their paths.
type Reader struct {
	Path      string            `yaml:"path" as:"path" required:"true" doc:"A file or a glob, local or s3://bucket/key. A glob is fixed when the step first starts. Files that end in .gz or .zst are decompressed."`
	Format    format.Format     `yaml:"format" enum:"csv,tsv,jsonl,json,text" doc:"The format, if the extension does not tell it. json is an array, read an element at a time. Parquet cannot be read."`
	Encoding  string            `yaml:"encoding" default:"utf-8" doc:"The encoding of a file with no byte order mark, such as windows-1252 or euc-kr."`
	Types     map[string]string `yaml:"types" doc:"The types of fields, by name: text, number, int, bool, date, time or json. CSV cells are text otherwise, and an empty cell of another type is null."`
	Nulls     []string          `yaml:"nulls" doc:"Texts that stand for null, such as NA: in any cell of CSV, and in the typed fields of JSON."`
	Decimal   string            `yaml:"decimal" doc:"The decimal mark of typed numbers, a point or a comma. It settles values such as 1,234."`
	DateOrder string            `yaml:"date_order" enum:"dmy,mdy,ymd" doc:"The order of day, month and year in typed dates and times. It settles values such as 03/04/2026."`
	Zone      string            `yaml:"zone" default:"UTC" doc:"The time zone of typed times that have no offset, such as Asia/Seoul."`

	Separator string   `yaml:"separator" doc:"What separates the cells of CSV or TSV. A comma, semicolon, tab or | is found without it."`
	Header    *bool    `yaml:"header" default:"true" doc:"Whether the first row names the columns."`
	Columns   []string `yaml:"columns" doc:"The columns to read, which the header must have. With header: false, the names of all the columns in order."`
	FirstLine int      `yaml:"first_line" doc:"The line on which the header, or the data if there is none, begins. A title above a header is passed over without it."`
	Quotes    *bool    `yaml:"quotes" doc:"With false, double quotes are plain text. With true, a quoted cell may hold lines that look like rows of the file, which are otherwise taken for the work of a stray quote."`
	Trim      *bool    `yaml:"trim" default:"true" doc:"Whether spaces around a cell are dropped. Those inside quotes never are."`
	Units     string   `yaml:"units" enum:"refuse,skip,keep" default:"refuse" doc:"What to do with a row below the header that has only units, such as kg or $, over columns of numbers: make it a bad item, leave it out, or read it."`
	Totals    string   `yaml:"totals" enum:"refuse,skip,keep" default:"refuse" doc:"What to do with a last row that is labelled Total and has only numbers and gaps: make it a bad item, leave it out, or read it."`
}

// Validate checks the settings against each other.
func (r Reader) Validate() error {
	if r.Path == "" {
		return errors.New("path is empty: name a file or a glob")
	}
	decoding, err := r.decoding()
	if err != nil {
		return err
	}
	// The extension may come from a glob or a parameter, and is then only known for each file.
	if chosen, _, unknown := format.Choose(r.Path, r.Format); unknown == nil {
		return decoding.Fits(chosen)
	}
	return r.Format.Validate()
}

func (r Reader) decoding() (*format.Decoding, error) {
	return format.DecodeOptions{
		Encoding: r.Encoding, Types: r.Types, Nulls: r.Nulls, Decimal: r.Decimal, DateOrder: r.DateOrder, Zone: r.Zone,
		Separator: r.Separator, FirstLine: r.FirstLine, Columns: r.Columns, Units: r.Units, Totals: r.Totals,
		NoHeader: r.Header != nil && !*r.Header, Quotes: r.Quotes, Trim: r.Trim,
	}.Compile()
}

// Open implements [step.Source]. It refuses to go on in files that have changed.
func (r Reader) Open(ctx context.Context, x *step.Execution, from step.Checkpoint) (step.Reader[item.Item], error) {
	if err := r.Validate(); err != nil {
		return nil, err
	}
	decoding, err := r.decoding()
	if err != nil {
		return nil, err
	}
	files, err := findInputs(ctx, x, r.Path, from.Position)
	if err != nil {
		return nil, err
	}
	for _, file := range files.unread {
		chosen, _, err := format.Choose(file.name, r.Format)
		if err != nil {
			return nil, err
		}
		if err := decoding.Fits(chosen); err != nil {
			return nil, fmt.Errorf("%s: %w", file.name, err)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	return &fileReader{ctx: ctx, cancel: cancel, x: x, decoding: decoding, format: r.Format, inputs: files}, nil
}

// Decode implements [step.Decoder], with the reader's present types.
func (r Reader) Decode(origin step.Origin) (item.Item, error) {
	decoding, err := r.decoding()
	if err != nil {
		return item.Item{}, err
	}
	var layout format.Layout
	if err := json.Unmarshal(origin.Layout, &layout); err != nil {
		return item.Item{}, step.Bad(fmt.Errorf("%s was not read from a file", cmp.Or(origin.Where, "the item")))
	}
	it, err := decoding.Decode(origin.Data, layout, &item.Meta{File: origin.File, Line: origin.Line})
	return it, step.Bad(err)
}
