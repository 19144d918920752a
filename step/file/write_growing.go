package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
)

// A growingWriter adds each chunk to local files. It opens them anew for each commit, so that a file
// can be rotated under it and any number of them can be in use.
type growingWriter struct {
	*writeSession
	journal *journal
}

// A commit syncs each of its files, so one that has many waits a little for more chunks.
const (
	manyFiles   = 2 * maxOpenFiles
	gatherFor   = 250 * time.Millisecond
	gatherBytes = 12 << 20
)

// Due implements [step.Holder].
func (g *growingWriter) Due() time.Time {
	if len(g.staged) <= manyFiles || len(g.staged) >= rememberedPaths || g.buffered() >= gatherBytes {
		return time.Time{}
	}
	return g.since.Add(gatherFor)
}

func (g *growingWriter) Commit(ctx context.Context, cp *step.Checkpoint) error {
	if err := g.journal.checkPresent(); err != nil {
		return err
	}
	change := g.newChange()
	err := g.journal.turn.take(ctx, func() error {
		for _, o := range g.staged {
			if err := g.plan(ctx, o, change, cp.Serial); err != nil {
				return diskError(err)
			}
		}
		if err := g.sealChange(ctx, change, cp); err != nil {
			return err
		}
		return g.journal.commitAround(change, func() error { return g.grow(change.Extents) })
	})
	if err != nil {
		return err
	}
	return g.afterCommit(ctx, change)
}

// plan puts in the change what the commit will add to one file.
func (g *growingWriter) plan(ctx context.Context, o *output, change *manifest, serial uint64) error {
	found, err := g.store.stat(ctx, g.full(o.location()))
	if unlessMissing(err) != nil {
		return err
	}
	missing := errors.Is(err, fs.ErrNotExist)
	if !o.examined || found.Size != o.Size {
		if err := g.examine(ctx, o, found.Size); err != nil {
			return err
		}
	}
	e := extent{
		Name: o.location(), Offset: found.Size - int64(len(o.ending.Tail)), Replaces: o.ending.Tail,
		Creates: missing, Lines: g.style.Compression == format.Uncompressed,
	}
	data, ending, err := o.encoder.Extend(o.ending, o.records)
	if err != nil {
		return err
	}
	e.fill(data)
	if o.Size == 0 && o.Staged != "" {
		g.publish(change, o.Staged, o.Name)
	}
	o.ending, o.Size, o.Serial = ending, e.Offset+e.Length, serial
	if g.style.NoHeader || g.numbered {
		o.Columns = o.encoder.Columns() // Otherwise the file itself tells them.
	}
	change.Extents, change.Files[o.path] = append(change.Extents, e), o.fileState
	return nil
}

// examine looks at a file that this writer has not seen, or that has changed since.
func (g *growingWriter) examine(ctx context.Context, o *output, size int64) error {
	path := g.full(o.location())
	if size < o.Size && !g.mayBeTakenAway() {
		return fmt.Errorf("%w: put it back, or abandon the run and start it again", g.shortened(o.fileState, size))
	}
	if o.Size == 0 && !g.numbered {
		if err := g.refuseExisting(ctx, o.Name); err != nil {
			return err
		}
	}
	o.ending, o.examined = format.Ending{}, true
	if size == 0 {
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if o.ending, err = o.encoder.FindEnding(io.NewSectionReader(f, 0, size), o.Size); err != nil {
		return g.cannotExtend(o, err)
	}
	columns, err := g.style.ReadHeader(f)
	if err != nil {
		return g.cannotExtend(o, err)
	}
	if columns != nil && !slices.Equal(columns, o.encoder.Columns()) {
		return step.Outage(fmt.Errorf("another writer has given %s its header, so the chunk is written again", path))
	}
	return nil
}

func (g *growingWriter) grow(extents []extent) error {
	err := inParallel(extents, maxOpenFiles, func(e extent) error {
		if e.Creates {
			if err := makeDurableFolder(filepath.Dir(g.full(e.Name))); err != nil {
				return err
			}
		}
		return e.write(g.root)
	})
	if err != nil {
		return err
	}
	return flushCreated(g.root, extents)
}

func (g *growingWriter) Close() error { return g.keeper.close() }
