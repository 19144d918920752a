package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
)

// A Writer writes items to files, exactly once. Local files grow with each commit. S3 objects and
// Parquet files appear whole.
type Writer struct {
	Path           eval.Template `yaml:"path" as:"path" required:"true" doc:"The file, local or as s3://bucket/key. It may use item fields. A name that ends in .gz or .zst is compressed. Missing folders are made."`
	Format         format.Format `yaml:"format" enum:"csv,tsv,jsonl,json,text,parquet" doc:"The format. By default the extension tells it."`
	IfExists       IfExists      `yaml:"if_exists" enum:"append,fail,replace" doc:"What to do about a file that is already there. The default is append when the step reads a stream, and otherwise fail. replace swaps the file in when the step completes."`
	Roll           Roll          `yaml:"roll" doc:"When to begin another file. Rolled files have a number before their extension."`
	Columns        []string      `yaml:"columns" doc:"The columns of CSV, TSV or Parquet, in order. Other fields are left out, and named in the log. By default every field is a column."`
	Separator      string        `yaml:"separator" doc:"The character between cells: by default a comma in CSV and a tab in TSV."`
	Header         *bool         `yaml:"header" default:"true" doc:"Whether CSV and TSV begin with a row of column names."`
	EscapeFormulas *bool         `yaml:"escape_formulas" default:"true" doc:"Whether a cell that a spreadsheet would run as a formula gets an apostrophe in front."`
}

// IfExists says what a [Writer] does about a file that it finds at its path.
type IfExists string

// The values of [IfExists].
const (
	Append  IfExists = "append"
	Fail    IfExists = "fail"
	Replace IfExists = "replace"
)

// Roll says when a file is complete and the next one begins.
type Roll struct {
	Bytes int           `yaml:"bytes" unit:"bytes" doc:"The size before compression. For S3 and Parquet the default is 64MiB."`
	Age   time.Duration `yaml:"age" doc:"The time since the file's first item. For S3 and Parquet the default is 30s."`
}

// Validate checks the settings against each other.
func (w Writer) Validate() error {
	path := string(w.Path)
	switch {
	case path == "":
		return errors.New("path is required")
	case strings.HasSuffix(path, "/"):
		return fmt.Errorf("path %s is a folder: add the name of a file, such as items.jsonl", path)
	case w.Roll.Bytes < 0 || w.Roll.Age < 0:
		return errors.New("roll cannot be negative")
	case w.IfExists != "" && w.IfExists != Append && w.IfExists != Fail && w.IfExists != Replace:
		return fmt.Errorf("if_exists %q is not one of append, fail and replace", w.IfExists)
	case strings.HasSuffix(path, "}"):
		path = "" // The extension is not known yet.
	}
	_, err := w.style(path)
	return err
}

func (w Writer) style(path string) (style format.Style, err error) {
	style = format.Style{
		Format: w.Format, Separator: w.Separator, Columns: w.Columns,
		NoHeader: w.Header != nil && !*w.Header, BareFormulas: w.EscapeFormulas != nil && !*w.EscapeFormulas,
	}
	if path != "" {
		if style.Format, style.Compression, err = format.Choose(path, w.Format); err != nil {
			return style, err
		}
	}
	return style, style.Validate()
}

// Open implements [step.Sink].
func (w Writer) Open(ctx context.Context, x *step.Execution, saved step.Checkpoint) (step.Writer[item.Item], step.Checkpoint, error) {
	if err := w.Validate(); err != nil {
		return nil, saved, err
	}
	to, err := w.resolve(x, saved.Key)
	if err != nil {
		return nil, saved, err
	}
	s, cp, err := openWriteSession(ctx, x, to, saved)
	if err != nil {
		return nil, saved, err
	}
	var writer step.Writer[item.Item] = &wholeWriter{writeSession: s, committed: time.Now()}
	if !to.whole {
		writer = &growingWriter{writeSession: s, journal: s.keeper.(*journal)}
	}
	return writer, cp, nil
}

// resolve works out where and how a step writes.
func (w Writer) resolve(x *step.Execution, key string) (*destination, error) {
	render, err := w.Path.Compile(x, eval.AsPath)
	if err != nil {
		return nil, fmt.Errorf("path: %w", err)
	}
	prefix := render.Prefix()
	to := &destination{render: render, roll: w.Roll, ifExists: cmp.Or(w.IfExists, Fail), replaces: w.IfExists == Replace, id: manifestID(key)}
	to.lead = prefix[:strings.LastIndexAny(prefix, pathSeparators)+1]
	if x.Replaying || w.IfExists == "" && x.Appends { // The few items of a replay must not replace the rest.
		to.ifExists = Append
	}
	if isS3(prefix) && len(to.lead) <= len(s3Scheme)+1 {
		return nil, fmt.Errorf("path %s must be s3://BUCKET/KEY, with a bucket that does not depend on the item", w.Path)
	}
	if to.store, to.root, err = storageFor(x, cmp.Or(to.lead, ".")); err != nil {
		return nil, err
	}
	path, constant := render.Constant()
	if !constant {
		path = string(w.Path)
	} else if to.only = path[len(to.lead):]; to.only == "" {
		return nil, fmt.Errorf("path %s names no file", w.Path)
	}
	if p := x.Partition; p != nil && constant && to.ifExists == Replace &&
		!strings.Contains(string(w.Path), "partition") && !strings.Contains(path, p.Name) {
		return nil, fmt.Errorf("each partition would replace %s, and only the last would stay: put ${partition} in the path", path)
	}
	if to.style, err = w.style(path); err != nil {
		return nil, err
	}
	to.style.LeftOut = noteLeftOut(x)
	to.whole = isS3(prefix) || to.style.Format == format.Parquet
	to.numbered = w.Roll != Roll{} || to.whole && to.ifExists == Append
	if x.Follows && (to.ifExists == Replace || to.ifExists == Fail && (!constant || to.whole && !to.numbered)) {
		// Its files would never appear, or it would have to remember every path for ever.
		return nil, fmt.Errorf("if_exists: %s needs a step that ends, and this one follows its stream: use append, or remove follow", to.ifExists)
	}
	if to.whole {
		to.roll = Roll{Bytes: cmp.Or(w.Roll.Bytes, 64<<20), Age: cmp.Or(w.Roll.Age, 30*time.Second)}
	}
	return to, nil
}

func noteLeftOut(x *step.Execution) func(field string) {
	const mostNotes = 20
	noted := map[string]bool{}
	return func(field string) {
		if len(noted) < mostNotes && !noted[field] {
			noted[strings.Clone(field)] = true
			x.Notef("field %q is not in columns, so it is not written", field)
		}
	}
}
