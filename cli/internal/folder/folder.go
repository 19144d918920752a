// Package folder is the data folder: its layout, its lock, and the small files that describe it.
package folder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

// A Folder is the path of a data folder.
type Folder string

// A Note is a JSON file in the folder that only its user can read.
type Note string

// The notes.
const (
	// Holder tells other commands who has the folder, and how to reach that process.
	Holder Note = "holder.json"
	// Knock asks a holder that answers only on demand to begin.
	Knock Note = "knock.json"
	// Homes lists where the folder's jobs were loaded from.
	Homes Note = "homes.json"
	// Migrated says that the state has moved elsewhere.
	Migrated Note = "migrated.json"
)

const noteFormat = 1

// ErrHeld is returned by Lock for a folder that another process has.
var ErrHeld = errors.New("the data folder is in use")

// State is the folder of the state store.
func (f Folder) State() string { return f.join("state") }

// Streams is the folder of the embedded server.
func (f Folder) Streams() string { return f.join("nats") }

// Path is the file of a note.
func (f Folder) Path(n Note) string { return f.join(string(n)) }

func (f Folder) lock() string            { return f.join("lock") }
func (f Folder) join(name string) string { return filepath.Join(string(f), name) }

// Exists reports whether batchd has used the folder. One that cannot be entered exists, so that Lock says why.
func (f Folder) Exists() bool { return exists(f.lock()) || f.HasState() }

// HasState reports whether a state store has been opened in the folder.
func (f Folder) HasState() bool { return exists(f.State()) }

// HasStreams reports whether the embedded server has run in the folder.
func (f Folder) HasStreams() bool { return exists(f.Streams()) }

// Has reports whether a note is there.
func (f Folder) Has(n Note) bool { return exists(f.Path(n)) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Lock creates the folder if need be, and takes it for this process until unlock or the process's end.
func (f Folder) Lock() (unlock func() error, _ error) {
	if err := f.create(); err != nil {
		return nil, fmt.Errorf("create the data folder: %w (choose another with --data)", err)
	}
	lock := flock.New(f.lock())
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the data folder: %w (run as the user who owns it, or choose another with --data)", err)
	case !locked:
		return nil, ErrHeld
	}
	if err := f.clear(); err != nil { // A process that was killed leaves its notes.
		return nil, errors.Join(err, lock.Close())
	}
	return func() error { return errors.Join(f.clear(), lock.Close()) }, nil
}

// create makes the folder private, unless it also has other uses or another owner. All that batchd puts
// in it is private anyway.
func (f Folder) create() error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(string(f))
	own := []string{"state", "nats", "lock", string(Holder), string(Knock), string(Homes), string(Migrated), "lost+found"}
	if err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !slices.Contains(own, e.Name()) }) {
		_ = os.Chmod(string(f), 0o700)
	}
	return err
}

// clear removes the notes that last only as long as a holder.
func (f Folder) clear() error {
	for _, n := range []Note{Holder, Knock} {
		if err := os.Remove(f.Path(n)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

type envelope[T any] struct {
	Format int `json:"format"`
	Note   T   `json:"note"`
}

// Read returns a note, or nil if there is none.
func Read[T any](f Folder, n Note) (*T, error) {
	data, err := os.ReadFile(f.Path(n))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var e envelope[T]
	if err == nil {
		err = json.Unmarshal(data, &e)
	}
	if e.Format > noteFormat {
		err = fmt.Errorf("it has format %d, which a later batchd wrote: upgrade batchd", e.Format)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", f.Path(n), err)
	}
	return &e.Note, nil
}

// Write replaces a note in one act. Only Migrated is made to outlast a loss of power, as no holder does.
func Write[T any](f Folder, n Note, note T) error {
	file, err := os.CreateTemp(string(f), ".note-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	durable := n == Migrated
	if err = json.NewEncoder(file).Encode(envelope[T]{noteFormat, note}); err == nil && durable {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), f.Path(n)); err != nil || !durable {
		return err
	}
	return flush(string(f))
}

// Build makes a new data folder that appears whole, once fill has returned and its work is on disk. It
// replaces nothing that exists.
func Build(f Folder, fill func(Folder) error) error {
	path := filepath.Clean(string(f))
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists: name a new folder", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := fill(Folder(partial)); err != nil {
		return err
	}
	err = filepath.WalkDir(partial, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return flush(path)
	})
	if err != nil {
		return err
	}
	if err := os.Rename(partial, path); err != nil { // It fails if anything has appeared there meanwhile.
		return err
	}
	return flush(filepath.Dir(path))
}

// Contains reports whether path is in the folder, by whichever links.
func (f Folder) Contains(path string) bool {
	own, err := os.Stat(string(f))
	for ; err == nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
		if info, err := os.Stat(path); err == nil && os.SameFile(own, info) {
			return true
		}
	}
	return false
}

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
