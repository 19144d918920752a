package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// blockSize is the unit in which a write that is cut off reaches a file: a page of memory.
const blockSize = 4096

// An extent is what one commit adds to one file.
type extent struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
	Length int64  `json:"length"`
	// Sums has a checksum for the extent's part of each block of the file.
	Sums []byte `json:"sums"`
	// Replaces is the end of the file that the extent takes the place of.
	Replaces []byte `json:"replaces,omitempty"`
	Creates  bool   `json:"creates,omitempty"`
	// Lines says that the file is plain text, so that whole additions end with a line break.
	Lines bool `json:"lines,omitempty"`

	data []byte
}

func checksum(block []byte) uint32 { return crc32.Checksum(block, crc32.MakeTable(crc32.Castagnoli)) }

// blockEnd returns where the block ends that begins this far into the extent.
func (e *extent) blockEnd(at int64) int64 {
	return min(at+blockSize-(e.Offset+at)%blockSize, e.Length)
}

func (e *extent) fill(data []byte) {
	e.data, e.Length = data, int64(len(data))
	e.Sums = make([]byte, 0, 4*(len(data)/blockSize+2))
	for at := int64(0); at < e.Length; at = e.blockEnd(at) {
		e.Sums = binary.LittleEndian.AppendUint32(e.Sums, checksum(data[at:e.blockEnd(at)]))
	}
}

// write appends, so that it never overwrites what another program has just added.
func (e *extent) write(root string) error {
	path := filepath.Join(root, e.Name)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer f.Close()
	if len(e.Replaces) > 0 && !cutIfSize(f, e.Offset+int64(len(e.Replaces)), e.Offset) {
		return fmt.Errorf("%s changed while batchd was adding to it", path)
	}
	if n, err := f.Write(e.data); err != nil {
		cutIfSize(f, e.Offset+int64(n), e.Offset) // A full disk can stop a write inside a block.
		return err
	}
	return f.Sync()
}

func cutIfSize(f *os.File, size, to int64) bool {
	info, err := f.Stat()
	return err == nil && info.Size() == size && os.Truncate(f.Name(), to) == nil
}

// A trace is what a file holds of an extent.
type trace struct {
	// own counts the bytes from the extent's offset that are its own, or that never reached the disk.
	own int64
	// others says that more bytes follow those.
	others, complete bool
	// gone says that the file does not reach the offset: it was never made, or was taken away.
	gone bool
}

func (e *extent) trace(path string) (trace, error) {
	f, err := os.Open(path)
	if err != nil {
		return trace{gone: true}, unlessMissing(err)
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil || size < e.Offset {
		return trace{gone: true}, err
	}
	found := make([]byte, min(size-e.Offset, e.Length))
	if _, err := f.ReadAt(found, e.Offset); err != nil {
		return trace{}, err
	}
	t := trace{complete: int64(len(found)) == e.Length}
	for sums := e.Sums; t.own < int64(len(found)) && len(sums) >= 4; sums = sums[4:] {
		block := found[t.own:min(e.blockEnd(t.own), int64(len(found)))]
		if checksum(block) != binary.LittleEndian.Uint32(sums) {
			if t.complete = false; len(bytes.Trim(block, "\x00")) > 0 {
				break
			}
		}
		t.own += int64(len(block))
	}
	t.others = e.Offset+t.own < size
	// Less than a block has no checksum. If it is half a line, it may be a write that was cut off.
	halfLine := e.Lines && size < e.Offset+e.blockEnd(0) && !bytes.HasSuffix(found, []byte("\n"))
	if t.others && t.own == 0 && halfLine && !bytes.Equal(found, e.Replaces) {
		return t, e.unsure(path)
	}
	return t, nil
}

func (e *extent) unsure(path string) error {
	return fmt.Errorf("a commit to %s was cut off, and what follows byte %d is not all batchd's: "+
		"save what you need of that part, cut it off (truncate -s %d FILE), and start again", path, e.Offset, e.Offset)
}

// settleExtents reports whether all of a commit reached its files. If not, it takes back what did.
func settleExtents(root string, extents []extent) (complete bool, err error) {
	for _, e := range extents {
		t, err := e.trace(filepath.Join(root, e.Name))
		if err != nil {
			return false, err
		}
		if !t.complete {
			return false, undoExtents(root, extents)
		}
	}
	return true, errors.Join(
		inParallel(extents, maxOpenFiles, func(e extent) error { return amend(filepath.Join(root, e.Name), nil) }),
		flushCreated(root, extents))
}

func undoExtents(root string, extents []extent) error {
	return inParallel(extents, maxOpenFiles, func(e extent) error { return e.undo(filepath.Join(root, e.Name)) })
}

func (e *extent) undo(path string) error {
	t, err := e.trace(path)
	switch {
	case err != nil || t.gone || t.others && t.own == 0:
		return err
	case t.others:
		return e.unsure(path)
	case e.Creates:
		if err := os.Remove(path); err != nil {
			return err
		}
		return flushFolder(filepath.Dir(path))
	}
	if err := os.Truncate(path, e.Offset); err != nil {
		return err
	}
	return amend(path, e.Replaces)
}

// amend adds to a file and syncs it.
func amend(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Sync()
}

// flushCreated makes the names of new files durable.
func flushCreated(root string, extents []extent) error {
	var folders []string
	for _, e := range extents {
		if e.Creates {
			folders = append(folders, filepath.Dir(filepath.Join(root, e.Name)))
		}
	}
	slices.Sort(folders)
	return inParallel(slices.Compact(folders), maxOpenFiles, flushFolder)
}
