package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
)

// maxSpareBytes bounds the buffers that are kept from one commit for the next.
const maxSpareBytes = 16 << 20

// A writeSession is an open Writer. It stages records in memory; a growingWriter or a wholeWriter
// commits them.
type writeSession struct {
	*destination
	x      *step.Execution
	host   string
	keeper manifestKeeper
	state  *manifest
	report *fileReport

	// current has the output that each path's next item goes to, and staged those with records to commit.
	current map[string]*output
	staged  []*output
	// since is when the first of those records came.
	since time.Time
	// writes counts the calls of a Write, and undo takes back the one in hand.
	writes uint64
	undo   []outputUndo

	spare      [][]byte
	spareBytes int
}

// An output is one file, and the records that are staged for it.
type output struct {
	path string
	fileState
	encoder *format.Encoder
	records []byte
	// headed says that the header can no longer change.
	headed, isStaged bool
	// begunIn and touchedIn are calls of Write.
	begunIn, touchedIn uint64

	// ending is that of a growing file, if examined.
	ending   format.Ending
	examined bool
	// spilled are the records of a whole file that come before those in memory.
	spilled []*io.SectionReader
}

type outputUndo struct {
	output *output
	before output
}

// A routedChunk is items with their paths.
type routedChunk struct {
	items     []item.Item
	sequences []uint64
	paths     []string // Nil where all items have one path.
}

// Encode only routes the items. Their records depend on the header of the file that they go to.
func (s *writeSession) Encode(items []item.Item, sequences []uint64) (step.Write, error) {
	chunk := routedChunk{items: items, sequences: sequences}
	if s.only == "" {
		chunk.paths = make([]string, len(items))
		for i, it := range items {
			path, err := s.render.Render(it)
			if err != nil {
				return nil, step.BadAt(i, fmt.Errorf("path: %w", err))
			}
			chunk.paths[i] = path[len(s.lead):]
		}
	}
	return func(ctx context.Context, from, to int) error { return s.stage(ctx, chunk, from, to) }, nil
}

func (s *writeSession) stage(ctx context.Context, chunk routedChunk, from, to int) (err error) {
	s.writes++
	defer s.endWrite(len(s.staged), &err)
	var o *output
	for i := from; i < to; i++ {
		if o == nil || chunk.paths != nil && chunk.paths[i] != o.path {
			o, err = s.outputFor(ctx, chunk, i)
		}
		if err == nil {
			o, err = s.add(o, chunk, i, to)
		}
		if err != nil {
			if step.ClassOf(err) == step.ClassBad {
				return step.BadAt(i, err)
			}
			return err
		}
	}
	return nil
}

// endWrite puts all outputs back as they were if the Write failed.
func (s *writeSession) endWrite(staged int, err *error) {
	if *err != nil {
		for _, u := range slices.Backward(s.undo) {
			*u.output = u.before
			if s.current[u.output.path] = u.output; u.before.begunIn == s.writes {
				delete(s.current, u.output.path)
			}
		}
		s.staged = s.staged[:staged]
	}
	clear(s.undo)
	s.undo = s.undo[:0]
}

// touch must come before a Write changes an output.
func (s *writeSession) touch(o *output) {
	if o.touchedIn != s.writes {
		s.undo = append(s.undo, outputUndo{o, *o})
		o.touchedIn = s.writes
	}
}

func (s *writeSession) outputFor(ctx context.Context, chunk routedChunk, i int) (*output, error) {
	path := s.only
	if chunk.paths != nil {
		path = chunk.paths[i]
	}
	o := s.current[path]
	if o == nil {
		var err error
		if o, err = s.loadOutput(ctx, strings.Clone(path)); err != nil {
			return nil, err
		}
		s.current[o.path] = o
	}
	if o.touchedIn == s.writes {
		return o, nil
	}
	s.touch(o)
	switch {
	case o.Name == "", s.numbered && !s.whole && s.hasEnded(ctx, o):
		return s.beginFile(o, chunk.sequences[i])
	case !s.whole && !o.isStaged && !o.examined:
		return o, s.adoptHeader(o)
	}
	return o, nil
}

// hasEnded reports whether a growing file of a series is too old for more, or has been collected: its
// name is then not used again.
func (s *writeSession) hasEnded(ctx context.Context, o *output) bool {
	if s.roll.Age > 0 && time.Since(o.Began) >= s.roll.Age {
		return true
	}
	size, err := s.sizeOf(ctx, o.fileState)
	return s.mayBeTakenAway() && err == nil && size < o.Size
}

// loadOutput returns the output of a path that is not in memory. It has no Name if a file is to be begun.
func (s *writeSession) loadOutput(ctx context.Context, path string) (*output, error) {
	if err := s.checkName(path); err != nil {
		return nil, err
	}
	if err := s.announceReplacing(ctx, path); err != nil {
		return nil, err
	}
	file, own := s.state.Files[path]
	if own && (file.Staged != "") != (s.ifExists == Replace && !s.whole) {
		return nil, fmt.Errorf("if_exists was changed while %s was being written: change it back until the step has completed", s.lead+path)
	}
	if !own {
		if err := s.refuseExisting(ctx, path); err != nil {
			return nil, err
		}
	}
	if !s.numbered && file.Name != path {
		file = fileState{} // Roll was taken off.
	}
	return &output{path: path, fileState: file, encoder: s.style.NewEncoder(file.Columns), headed: file.Content > 0}, nil
}

func (s *writeSession) announceReplacing(ctx context.Context, path string) error {
	if !s.replaces {
		return nil
	}
	return s.x.Replacing(ctx, s.full(path))
}

// beginFile returns the output that follows last, in a file named for the item of this sequence.
func (s *writeSession) beginFile(last *output, sequence uint64) (*output, error) {
	o := &output{path: last.path, encoder: s.style.NewEncoder(last.encoder.Columns()), begunIn: s.writes}
	o.Name, o.Began = o.path, time.Now()
	if s.numbered {
		o.Name = s.partName(o.path, s.state.Checkpoint.Generation, sequence)
	}
	if s.ifExists == Replace && !s.whole {
		o.Staged = s.stagedName()
	}
	s.touch(o)
	s.current[o.path] = o
	if err := s.checkName(o.Name); err != nil || s.whole {
		return o, err
	}
	return o, s.adoptHeader(o)
}

// adoptHeader makes the output follow the header of the file that it adds to.
func (s *writeSession) adoptHeader(o *output) error {
	f, err := os.Open(s.full(o.location()))
	if err != nil {
		o.headed = false
		return diskError(unlessMissing(err))
	}
	defer f.Close()
	columns, err := s.style.ReadHeader(f)
	if err != nil {
		return s.cannotExtend(o, err)
	}
	if columns != nil {
		o.encoder, o.headed = s.style.NewEncoder(columns), true
	}
	return nil
}

func (s *writeSession) cannotExtend(o *output, cause error) error {
	return fmt.Errorf("cannot add to %s: %w (move it away, or write to another path)", s.full(o.location()), cause)
}

// add stages an item, and returns the output that took it.
func (s *writeSession) add(o *output, chunk routedChunk, i, to int) (_ *output, err error) {
	// A whole file is committed when it is full, so it ends inside a chunk only if one chunk fills it.
	if s.numbered && s.roll.Bytes > 0 && o.Content >= int64(s.roll.Bytes) && (!s.whole || o.begunIn == s.writes) {
		if o, err = s.beginFile(o, chunk.sequences[i]); err != nil {
			return nil, err
		}
	}
	if err = s.encode(o, chunk.items[i]); err == nil {
		return o, nil
	}
	if errors.Is(err, format.ErrNewField) {
		if o, err = s.widen(o, chunk, i, to, err); err != nil {
			return nil, err
		}
		err = s.encode(o, chunk.items[i])
	}
	return o, step.Bad(err)
}

func (s *writeSession) encode(o *output, it item.Item) error {
	if last := len(s.spare) - 1; o.records == nil && last >= 0 {
		o.records, s.spare = s.spare[last], s.spare[:last]
		s.spareBytes -= cap(o.records)
	}
	if size := len(o.records); cap(o.records)-size < size/16 {
		o.records = slices.Grow(o.records, size) // Left to itself, append grows a large slice by a quarter.
	}
	records, err := o.encoder.Append(o.records, it)
	if err != nil {
		return err
	}
	o.Content += int64(len(records) - len(o.records))
	o.records, o.headed = records, true
	if !o.isStaged {
		if len(s.staged) == 0 {
			s.since = time.Now()
		}
		o.isStaged, s.staged = true, append(s.staged, o)
	}
	return nil
}

// widen returns an output with columns for the items of its path from i on.
func (s *writeSession) widen(o *output, chunk routedChunk, i, to int, cause error) (_ *output, err error) {
	switch {
	case !o.headed:
		o.encoder = s.style.NewEncoder(o.encoder.Columns())
	case !s.numbered:
		return nil, step.Bad(fmt.Errorf("%w of %s: give every item the same fields with a map processor, "+
			"or list them in columns before the file is begun", cause, s.lead+o.Name))
	default:
		if o, err = s.beginFile(o, chunk.sequences[i]); err != nil {
			return nil, err
		}
	}
	for ; i < to; i++ {
		if chunk.paths == nil || chunk.paths[i] == o.path {
			o.encoder.Learn(chunk.items[i])
		}
	}
	return o, nil
}

// buffered returns the size of the staged records that are in memory.
func (s *writeSession) buffered() (size int64) {
	for _, o := range s.staged {
		size += int64(len(o.records))
	}
	return size
}

// recycle takes the buffer of an output whose records are stored.
func (s *writeSession) recycle(o *output) {
	if size := cap(o.records); size > 0 && s.spareBytes+size <= maxSpareBytes {
		s.spare, s.spareBytes = append(s.spare, o.records[:0]), s.spareBytes+size
	}
	o.records = nil
}
