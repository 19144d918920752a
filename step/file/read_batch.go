package file

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
)

// A fileReader is an open Reader. It is one record ahead of its batches, so as to know which is the last.
type fileReader struct {
	// ctx lasts as long as the reader, as a download must.
	ctx      context.Context
	cancel   context.CancelFunc
	x        *step.Execution
	decoding *format.Decoding
	format   format.Format
	inputs   *inputs

	decoder *format.Decoder // Nil between files.
	stored  *storedBytes
	place   *recordPlace
	// counted is the decoder's offset up to which its text has counted towards batches.
	counted int64

	started bool
	ahead   format.Record
	// err is why there is no record ahead.
	err       error
	lastItems int
}

// A recordPlace is what the records of one file have in common.
type recordPlace struct {
	file   string
	layout json.RawMessage
}

type recordOrigin struct {
	data  string
	line  int64
	place *recordPlace
}

func (o recordOrigin) origin() step.Origin {
	return step.Origin{Where: o.where(), Data: []byte(o.data), File: o.place.file, Line: o.line, Layout: o.place.layout}
}

func (o recordOrigin) where() string { return fmt.Sprintf("%s line %d", o.place.file, o.line) }

func (r *fileReader) Read(ctx context.Context, limit step.Limit) (step.Batch[item.Item], error) {
	if err := ctx.Err(); err != nil {
		return step.Batch[item.Item]{}, err
	}
	defer context.AfterFunc(ctx, r.cancel)()
	if !r.started {
		r.started, r.err = true, r.advance()
	}
	batch := step.Batch[item.Item]{Items: make([]item.Item, 0, r.lastItems)}
	origins := make([]recordOrigin, 0, r.lastItems)
	for full := false; r.err == nil && !full; r.err = r.advance() {
		origin := recordOrigin{r.ahead.Data, r.ahead.Line, r.place}
		if r.ahead.Err != nil {
			if r.decoder.Layout().Legend != "" {
				origin.place = r.newPlace()
			}
			batch.Bad = append(batch.Bad, step.Skipped{Origin: origin.origin(), Err: step.Bad(r.ahead.Err)})
		} else {
			batch.Items, origins = append(batch.Items, r.ahead.Item), append(origins, origin)
		}
		batch.Bytes += int(r.decoder.Offset() - r.counted)
		r.counted = r.decoder.Offset()
		if full = limit.Reached(len(batch.Items), len(batch.Bad), batch.Bytes); full {
			mark := r.decoder.Mark()
			batch.End = r.inputs.position(mark)
			batch.Progress = step.Progress{At: origin.where(), Fraction: r.inputs.fraction(cmp.Or(mark.Offset, r.stored.offset))}
		}
	}
	switch {
	case errors.Is(r.err, format.ErrEnd):
		batch.Last, batch.End, batch.Progress.Fraction = true, r.inputs.position(format.Mark{}), 1
	case batch.End == nil:
		return step.Batch[item.Item]{}, r.err
	}
	r.lastItems = len(batch.Items)
	batch.Origin = func(i int) step.Origin { return origins[i].origin() }
	return batch, nil
}

// advance reads the next record of any file. It returns format.ErrEnd after the last file.
func (r *fileReader) advance() error {
	for {
		if r.decoder == nil {
			if err := r.openNext(); err != nil {
				return err
			}
		}
		if err := r.decoder.Next(&r.ahead); !errors.Is(err, format.ErrEnd) {
			return err
		}
		r.decoder.Close()
		r.decoder = nil
		if err := r.inputs.finish(r.ctx); err != nil {
			return err
		}
	}
}

func (r *fileReader) openNext() error {
	file, from, err := r.inputs.begin(r.ctx)
	if err != nil {
		return err
	}
	source := format.Source{Name: file.name, Notef: r.x.Notef}
	if source.Format, source.Compression, err = format.Choose(file.name, r.format); err != nil {
		return err
	}
	source.Open = func(offset int64) (io.ReadCloser, error) {
		content, err := r.inputs.store.open(r.ctx, file.storedFile, offset)
		r.stored = &storedBytes{ReadCloser: content, ctx: r.ctx, offset: offset, seen: &r.inputs.at.Seen}
		return r.stored, err
	}
	if r.decoder, err = r.decoding.Open(source, from); err != nil {
		return err
	}
	r.counted, r.place = r.decoder.Offset(), r.newPlace()
	return nil
}

func (r *fileReader) newPlace() *recordPlace {
	layout, _ := json.Marshal(r.decoder.Layout()) // It holds nothing that JSON lacks.
	return &recordPlace{r.inputs.unread[0].name, layout}
}

func (r *fileReader) Close() error {
	if r.decoder != nil {
		r.decoder.Close()
	}
	r.cancel()
	return nil
}

// storedBytes counts what is read of a file as it is stored, and stops reading with its context.
type storedBytes struct {
	io.ReadCloser
	ctx    context.Context
	offset int64
	seen   *fingerprint // May be nil.
}

func (s *storedBytes) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := s.ReadCloser.Read(p)
	if s.seen != nil {
		s.seen.add(s.offset, p[:n])
	}
	s.offset += int64(n)
	return n, err
}
