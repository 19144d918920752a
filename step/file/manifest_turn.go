package file

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// A folderTurn lets the writers of one folder share its files: a step, its partitions and its replays.
// They add to files one at a time, and each first recovers for one that died in its turn, so that no
// commit is ever laid on top of half of another.
type folderTurn struct {
	root, id string
	lock     *flock.Flock
	// record holds the id of the last writer to have the turn, and then turnOpen or turnOver.
	record *os.File
	// trusted says that this writer has had a turn. Before that, a power cut may have left turnOver stale.
	trusted bool
}

const turnOpen, turnOver = "+", "."

func openFolderTurn(root, id string) (*folderTurn, error) {
	path := filepath.Join(root, manifestFolder, "turn")
	record, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if err := flushFolder(filepath.Dir(path)); err != nil {
		return nil, errors.Join(err, record.Close())
	}
	return &folderTurn{root: root, id: id, lock: flock.New(path+".lock", flock.SetPermissions(0o666)), record: record}, nil
}

// take waits for the turn and calls do.
func (t *folderTurn) take(ctx context.Context, do func() error) (err error) {
	if _, err := t.lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return diskError(err)
	}
	defer func() { err = errors.Join(err, t.lock.Unlock()) }()
	if err := t.begin(); err != nil {
		return diskError(err)
	}
	if err := do(); err != nil {
		return err
	}
	_, err = t.record.WriteAt([]byte(turnOver), int64(len(t.id)))
	return diskError(err)
}

func (t *folderTurn) begin() error {
	record := make([]byte, len(t.id)+1)
	n, err := t.record.ReadAt(record, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	last, state := string(record[:len(t.id)]), string(record[len(t.id):])
	known := state == turnOpen || state == turnOver && !t.trusted
	if n == len(record) && known && last != t.id {
		if _, err := recoverJournal(t.root, last); err != nil {
			return err
		}
	}
	t.trusted = true
	if _, err := t.record.WriteAt([]byte(t.id+turnOpen), 0); err != nil || last == t.id {
		return err
	}
	return t.record.Sync()
}

func (t *folderTurn) close() error { return errors.Join(t.record.Close(), t.lock.Close()) }
