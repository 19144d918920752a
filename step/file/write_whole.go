package file

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
)

const (
	// spillAfter is how many bytes of records are held in memory before they go to a scratch file.
	spillAfter = 4 << 20
	// emptyCommitEvery spaces out the commits of chunks that leave no items to write.
	emptyCommitEvery = time.Second
)

// A wholeWriter makes files that cannot grow. It holds records until they are due, stores each file
// under a hidden name, commits the manifest, and only then moves the files into view. So a writer that
// crashes or is taken over before its commit has shown nothing, and the next one finishes the moves of
// one that got past it.
type wholeWriter struct {
	*writeSession
	scratch      *scratchFile
	scratchBytes int64
	committed    time.Time
}

func (w *wholeWriter) Encode(items []item.Item, sequences []uint64) (step.Write, error) {
	stage, err := w.writeSession.Encode(items, sequences)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, from, to int) error {
		if w.buffered() >= spillAfter {
			if err := w.spill(); err != nil {
				return err
			}
		}
		return stage(ctx, from, to)
	}, nil
}

func (w *wholeWriter) spill() error {
	if w.scratch == nil {
		var folder string
		if !isS3(w.root) {
			folder = w.full(w.home())
		}
		scratch, err := newScratchFile(folder)
		if err != nil {
			return err
		}
		w.scratch = &scratch
	}
	for _, o := range w.staged {
		if len(o.records) == 0 {
			continue
		}
		if _, err := w.scratch.WriteAt(o.records, w.scratchBytes); err != nil {
			return diskError(err)
		}
		o.spilled = append(o.spilled, io.NewSectionReader(w.scratch, w.scratchBytes, int64(len(o.records))))
		w.scratchBytes += int64(len(o.records))
		w.recycle(o)
	}
	return nil
}

// Due implements [step.Holder]. All files roll together, because one checkpoint covers them.
func (w *wholeWriter) Due() time.Time {
	switch {
	case len(w.staged) == 0:
		return w.committed.Add(min(w.roll.Age, emptyCommitEvery))
	case w.scratchBytes+w.buffered() >= int64(w.roll.Bytes) || len(w.staged) >= rememberedPaths:
		return w.since
	}
	return w.since.Add(w.roll.Age)
}

func (w *wholeWriter) Commit(ctx context.Context, cp *step.Checkpoint) error {
	if journal, local := w.keeper.(*journal); local {
		if err := journal.checkPresent(); err != nil {
			return err
		}
	}
	change, final := w.newChange(), w.numbered || cp.Done
	if cp.Done {
		if err := w.stagePieces(ctx); err != nil {
			return err
		}
	}
	limit := maxOpenFiles
	if w.style.Format == format.Parquet && final {
		limit, change.Types = 1, w.style.Types // Each holds a row group in memory, and widens the types.
	}
	if err := inParallel(w.staged, limit, func(o *output) error { return w.stash(ctx, o, final) }); err != nil {
		return err
	}
	for _, o := range w.staged {
		w.record(change, o, final)
	}
	if err := w.sealChange(ctx, change, cp); err != nil {
		return err
	}
	if err := w.keeper.commit(ctx, change); err != nil {
		return err
	}
	for _, o := range w.staged {
		o.spilled, o.Staged = nil, ""
		if final {
			o.fileState = fileState{}
		}
	}
	w.scratchBytes, w.committed = 0, time.Now()
	return w.afterCommit(ctx, change)
}

// stagePieces brings into the last commit each file that has only records of earlier ones.
func (w *wholeWriter) stagePieces(ctx context.Context) (err error) {
	for _, path := range slices.Sorted(maps.Keys(w.state.Files)) {
		o := w.current[path]
		if len(w.state.Files[path].Pieces) == 0 || o != nil && o.isStaged {
			continue
		}
		if o, err = w.loadOutput(ctx, path); err != nil {
			return err
		}
		w.staged = append(w.staged, o)
	}
	return nil
}

// stash stores the output's file under a hidden name or, if more may come, a piece of its records.
func (w *wholeWriter) stash(ctx context.Context, o *output, final bool) error {
	o.Staged = w.stagedName()
	if !final {
		return w.store.put(ctx, w.full(o.Staged), o.writeHeld)
	}
	err := w.store.put(ctx, w.full(o.Staged), func(file io.Writer) error {
		return o.encoder.WriteFile(file, func(records io.Writer) error {
			for _, piece := range o.Pieces {
				if err := w.copyPiece(ctx, records, piece); err != nil {
					return err
				}
			}
			return o.writeHeld(records)
		})
	})
	if err != nil || w.numbered {
		return err
	}
	return w.refuseExisting(ctx, o.Name)
}

func (w *wholeWriter) copyPiece(ctx context.Context, to io.Writer, name string) error {
	piece, err := w.store.open(ctx, storedFile{Path: w.full(name)}, 0)
	if err != nil {
		return err
	}
	defer piece.Close()
	_, err = io.Copy(to, piece)
	return err
}

func (o *output) writeHeld(to io.Writer) error {
	var buffer []byte
	for _, span := range o.spilled {
		if size := min(span.Size(), 256<<10); size > int64(len(buffer)) {
			buffer = make([]byte, size)
		}
		// The wrapper hides ReadFrom, which would take a buffer of its own for each span.
		if _, err := io.CopyBuffer(struct{ io.Writer }{to}, io.NewSectionReader(span, 0, span.Size()), buffer); err != nil {
			return err
		}
	}
	_, err := to.Write(o.records)
	return err
}

// record puts a stashed output in the change.
func (w *wholeWriter) record(change *manifest, o *output, final bool) {
	if !final {
		o.Pieces = append(o.Pieces, o.Staged)
		change.Files[o.path] = fileState{Name: o.Name, Content: o.Content, Columns: o.encoder.Columns(), Pieces: o.Pieces}
		return
	}
	w.publish(change, o.Staged, o.Name)
	change.Removals = append(change.Removals, o.Pieces...)
	if _, known := w.state.Files[o.path]; known || w.ifExists != Append {
		change.Files[o.path] = fileState{}
	}
}

func (w *wholeWriter) Close() error {
	err := w.keeper.close()
	if w.scratch != nil {
		err = errors.Join(err, w.scratch.Close())
	}
	return err
}
