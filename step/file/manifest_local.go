package file

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/batchd/batchd/step"
)

// compactAfter is how many bytes of changes a journal gathers, at least, before it is written anew.
const compactAfter = 256 << 10

// A journal keeps a manifest on a local disk, as one line of JSON and then a line for each change.
//
// Files grow in three moves, under the folder's turn: the change is synced with a checksum of every
// block to come, the files are written and synced, and the change is marked as settled. The mark needs
// no sync, because without it recovery compares the files with the checksums. If all bytes are there,
// the commit counts. If not, it cuts off those that match and no others.
type journal struct {
	root, id string
	// owner is held for as long as the writer is open.
	owner *flock.Flock
	turn  *folderTurn

	state *manifest
	file  *os.File
	info  os.FileInfo
	// size is the length of the file, and base that of its first line.
	size, base int
	// broken says that a commit failed, so that the file is left for recovery as it is.
	broken    bool
	discarded bool
}

var errLocked = errors.New("another process is writing this step's output")

func openJournal(root, id string) (*journal, error) {
	home := filepath.Join(root, manifestFolder, id)
	if err := makeDurableFolder(home); err != nil {
		return nil, diskError(fmt.Errorf("make the output folder: %w", err))
	}
	owner := flock.New(filepath.Join(home, "lock"), flock.SetPermissions(0o666))
	if locked, err := owner.TryLock(); err != nil {
		return nil, diskError(err)
	} else if !locked {
		return nil, fmt.Errorf("%w in %s: stop it, or wait for it to end", errLocked, root)
	}
	turn, err := openFolderTurn(root, id)
	if err != nil {
		return nil, errors.Join(diskError(err), owner.Close())
	}
	return &journal{root: root, id: id, owner: owner, turn: turn}, nil
}

func journalPath(root, id string) string {
	return filepath.Join(root, manifestFolder, id, manifestName)
}

func (j *journal) load(ctx context.Context) (m *manifest, err error) {
	err = j.turn.take(ctx, func() error {
		m, err = recoverJournal(j.root, j.id)
		return err
	})
	return m, err
}

// recoverJournal reads a manifest, and decides a commit that was cut off. The caller has the turn.
func recoverJournal(root, id string) (*manifest, error) {
	path := journalPath(root, id)
	m, unsettled, err := readJournal(path)
	if err != nil || unsettled == nil {
		return m, diskError(err)
	}
	complete, err := settleExtents(root, unsettled.Extents)
	if err != nil {
		return nil, diskError(err)
	}
	if complete {
		m.apply(unsettled)
	}
	_, err = writeJournal(path, m)
	return m, err
}

func readJournal(path string) (m, unsettled *manifest, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return &manifest{}, nil, unlessMissing(err)
	}
	first, data, _ := bytes.Cut(data, []byte("\n"))
	if m, err = parseManifest(path, first); err != nil {
		return nil, nil, err
	}
	lines := slices.Collect(bytes.Lines(data))
	for i, line := range lines {
		if i >= len(lines)-2 && !json.Valid(line) {
			break // Only the last mark and the last change can have missed a sync.
		}
		change, err := parseManifest(path, line)
		switch {
		case err != nil:
			return nil, nil, err
		case len(change.Extents) > 0:
			unsettled = change
		case change.Settled && unsettled != nil:
			m.apply(unsettled)
			unsettled = nil
		default:
			m.apply(change)
		}
	}
	return m, unsettled, nil
}

// writeJournal replaces a journal with one line, and returns its length.
func writeJournal(path string, m *manifest) (size int, err error) {
	data, err := json.Marshal(m)
	if err != nil {
		return 0, err
	}
	ctx, disk := context.Background(), localStorage{}
	err = disk.put(ctx, path+".new", func(w io.Writer) error {
		size, err = w.Write(append(data, '\n'))
		return err
	})
	if err != nil {
		return 0, err
	}
	return size, disk.move(ctx, path+".new", path)
}

func (j *journal) claim(_ context.Context, m *manifest) error {
	j.state = m
	return j.compact()
}

func (j *journal) compact() (err error) {
	path := journalPath(j.root, j.id)
	if j.file != nil {
		_ = j.file.Close() // All that matters in it is written anew.
		j.file = nil
	}
	if j.base, err = writeJournal(path, j.state); err != nil {
		return err
	}
	if j.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return diskError(err)
	}
	j.size = j.base
	j.info, err = j.file.Stat()
	return err
}

// checkPresent has the writer opened again if the output folder was moved or removed under it.
func (j *journal) checkPresent() error {
	if now, err := os.Stat(j.file.Name()); err != nil || !os.SameFile(now, j.info) {
		return step.Outage(fmt.Errorf("manifest %s was taken away while the step ran", j.file.Name()))
	}
	return nil
}

func (j *journal) commit(_ context.Context, change *manifest) error {
	return j.commitAround(change, nil)
}

// commitAround commits a change whose extents are written by grow. The caller then has the turn.
func (j *journal) commitAround(change *manifest, grow func() error) error {
	j.broken = true
	if j.size > compactAfter+4*j.base {
		if err := j.compact(); err != nil {
			return err
		}
	}
	if err := j.add(change); err != nil {
		return err
	}
	if err := j.file.Sync(); err != nil {
		return diskError(err)
	}
	if len(change.Extents) > 0 {
		if err := grow(); err != nil {
			// After a failed sync the bytes can be read and may not be on the disk, so they must not be
			// found complete. If they cannot be cut now, recovery says why.
			_ = undoExtents(j.root, change.Extents)
			return diskError(err)
		}
		if err := j.add(&manifest{Settled: true}); err != nil {
			return err
		}
		if change.Checkpoint.Done { // The files may be moved from now on.
			if err := j.file.Sync(); err != nil {
				return diskError(err)
			}
		}
	}
	j.state.apply(change)
	j.broken = false
	return nil
}

func (j *journal) add(change *manifest) error {
	change.Version = manifestVersion
	line, err := json.Marshal(change)
	if err != nil {
		return err
	}
	n, err := j.file.Write(append(line, '\n'))
	j.size += n
	return diskError(err)
}

func (j *journal) discard(context.Context) error {
	j.discarded = true
	return nil
}

func (j *journal) close() error {
	var err error
	if j.file != nil {
		// Without this line the next open only asks more of the files, so a failure is no loss.
		if !j.broken && !j.state.Checkpoint.Done && j.add(&manifest{Closed: true}) == nil {
			_ = j.file.Sync()
		}
		err = j.file.Close()
	}
	if j.discarded {
		_ = os.RemoveAll(filepath.Dir(journalPath(j.root, j.id))) // Under its lock. What stays does no harm.
	}
	return errors.Join(err, j.turn.close(), j.owner.Close())
}
