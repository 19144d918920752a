// Package stdout writes items to standard output, at least once.
package stdout

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
)

// A Writer prints each chunk when it commits. After a crash, the last chunk may be printed again.
type Writer struct {
	Format format.Format `yaml:"format" enum:"jsonl,csv,tsv,json,text" default:"jsonl" doc:"The format. Each attempt prints its own CSV header or JSON array."`
	// Out takes the place of standard output.
	Out io.Writer `yaml:"-"`
}

// printing keeps parallel steps from mixing their lines. Like standard output, it is one per process.
var printing sync.Mutex

// Validate refuses a format that cannot be printed.
func (w Writer) Validate() error {
	if w.Format == format.Parquet {
		return errors.New("format parquet cannot be printed: use the file writer")
	}
	return w.Format.Validate()
}

// Open implements [step.Sink].
func (w Writer) Open(_ context.Context, _ *step.Execution, saved step.Checkpoint) (step.Writer[item.Item], step.Checkpoint, error) {
	if err := w.Validate(); err != nil {
		return nil, saved, err
	}
	p := &printer{out: w.Out, style: format.Style{Format: cmp.Or(w.Format, format.JSONL)}}
	if p.out == nil {
		p.out = os.Stdout
	}
	p.encoder = p.style.NewEncoder(nil)
	return p, saved, nil
}

type printer struct {
	out     io.Writer
	style   format.Style
	encoder *format.Encoder
	records []byte
	// begun says that the head has been printed.
	begun bool
}

func (p *printer) Encode(items []item.Item, _ []uint64) (step.Write, error) {
	return func(_ context.Context, from, to int) (err error) {
		records := p.records
		if len(records) == 0 && !p.begun {
			p.encoder = p.style.NewEncoder(nil)
			for _, it := range items[from:to] {
				p.encoder.Learn(it)
			}
		}
		for i := from; i < to; i++ {
			if records, err = p.encoder.Append(records, items[i]); errors.Is(err, format.ErrNewField) {
				return step.BadAt(i, fmt.Errorf("%w: give every item the same fields with a map processor", err))
			} else if err != nil {
				return step.BadAt(i, err)
			}
		}
		p.records = records
		return nil
	}, nil
}

func (p *printer) Commit(_ context.Context, cp *step.Checkpoint) error {
	records := p.records
	p.records = p.records[:0]
	if len(records) == 0 && (!cp.Done || p.begun) {
		return nil
	}
	if !p.begun {
		p.begun = true
		records = append(p.encoder.Head(), p.encoder.First(records)...)
	}
	if p.style.Format == format.JSON {
		records = append(records, '\n') // Another step may print next.
	}
	return p.print(records)
}

func (p *printer) Close() error {
	if !p.begun || p.encoder.Tail() == nil {
		return nil
	}
	return p.print(bytes.TrimPrefix(p.encoder.Tail(), []byte("\n")))
}

func (p *printer) print(data []byte) error {
	printing.Lock()
	defer printing.Unlock()
	if _, err := p.out.Write(data); err != nil {
		return fmt.Errorf("print: %w", err)
	}
	return nil
}
