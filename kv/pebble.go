package kv

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"
)

// ErrLocked is returned by Open for a folder that another process, or another Store, has open.
var ErrLocked = errors.New("in use by another batchd")

var errClosed = errors.New("the state store is closed")

const (
	// pebbleFormat is pinned because upgrades are one-way. From this one on, Pebble tells a corrupt log
	// from a torn last write.
	pebbleFormat = pebble.FormatWALSyncChunks
	// storeFormat is the layout of values: a revision of 8 bytes, then the caller's bytes.
	storeFormat = "1"
	// formatKey is outside the keys that Key makes.
	formatKey    = "!format"
	revisionSize = 8
	listPage     = 128
)

// Open returns the store in a folder, which it creates for its user alone. Every write is synced.
func Open(dir string) (Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "batchd.lock"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the data folder: %w", err)
	case !locked:
		return nil, fmt.Errorf("%s is %w: stop that one, send it the command, or choose another folder with --data", dir, ErrLocked)
	}
	store, err := openPebble(dir, vfs.Default)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the state in %s: %w", dir, err), lock.Close())
	}
	store.unlock = lock.Close
	return store, nil
}

// Backup writes a consistent copy of a store made by [Open] to a new folder, while it is in use.
func Backup(store Store, dir string) error {
	local, ok := store.(*pebbleStore)
	if !ok {
		return errors.New("only local state can be backed up this way")
	}
	return local.using(func() error { return local.db.Checkpoint(dir, pebble.WithFlushedWAL()) })
}

type pebbleStore struct {
	db     *pebble.DB
	unlock func() error
	// open is held for reading by every call, because Pebble panics once it is closed.
	open   sync.RWMutex
	closed bool
	// keys makes a check and its write one act. Writes of different keys share their syncs.
	keys [64]sync.Mutex
	seed maphash.Seed
}

func openPebble(dir string, fs vfs.FS) (*pebbleStore, error) {
	log := fatalOnly{dir}
	db, err := pebble.Open(dir, &pebble.Options{
		FS: fs, FormatMajorVersion: pebbleFormat, Logger: log, EventListener: &pebble.EventListener{BackgroundError: log.backgroundError},
	})
	if err != nil {
		return nil, err
	}
	if err := checkFormat(db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &pebbleStore{db: db, seed: maphash.MakeSeed(), unlock: func() error { return nil }}, nil
}

func checkFormat(db *pebble.DB) error {
	format, closer, err := db.Get([]byte(formatKey))
	if errors.Is(err, pebble.ErrNotFound) {
		return db.Set([]byte(formatKey), []byte(storeFormat), pebble.Sync)
	}
	if err != nil {
		return err
	}
	defer closer.Close()
	if string(format) != storeFormat {
		return fmt.Errorf("it has format %s and this batchd reads %s: upgrade batchd", format, storeFormat)
	}
	return nil
}

func (s *pebbleStore) using(f func() error) error {
	s.open.RLock()
	defer s.open.RUnlock()
	if s.closed {
		return errClosed
	}
	return f()
}

// holding calls f with the key to itself, which also keeps a reader from seeing a write before its sync.
func (s *pebbleStore) holding(key string, f func() error) error {
	lock := &s.keys[maphash.String(s.seed, key)%uint64(len(s.keys))]
	lock.Lock()
	defer lock.Unlock()
	return s.using(f)
}

func (s *pebbleStore) Get(_ context.Context, key string) (entry Entry, err error) {
	err = s.holding(key, func() error { entry, err = s.get(key); return err })
	return entry, err
}

func (s *pebbleStore) get(key string) (Entry, error) {
	stored, closer, err := s.db.Get([]byte(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return Entry{}, ErrNotFound
	}
	if err != nil {
		return Entry{}, err
	}
	defer closer.Close()
	return entryOf(key, stored), nil
}

func entryOf(key string, stored []byte) Entry {
	return Entry{Key: key, Revision: Revision(binary.BigEndian.Uint64(stored)), Value: append([]byte{}, stored[revisionSize:]...)}
}

func (s *pebbleStore) change(key string, expected Revision, apply func() error) error {
	return s.holding(key, func() error {
		if expected != Any {
			current, err := s.get(key)
			if err != nil && !errors.Is(err, ErrNotFound) {
				return err
			}
			if current.Revision != expected {
				return ErrConflict
			}
		}
		return apply()
	})
}

func (s *pebbleStore) Put(_ context.Context, key string, value []byte, expected Revision) (Revision, error) {
	// A random revision does not recur after a delete or a restart, and needs no counter on disk.
	revision := Revision(rand.Uint64N(uint64(Any)-1) + 1)
	stored := append(binary.BigEndian.AppendUint64(make([]byte, 0, revisionSize+len(value)), uint64(revision)), value...)
	return revision, s.change(key, expected, func() error { return s.db.Set([]byte(key), stored, pebble.Sync) })
}

func (s *pebbleStore) Delete(_ context.Context, key string, expected Revision) error {
	return s.change(key, expected, func() error { return s.db.Delete([]byte(key), pebble.Sync) })
}

// List reads a page at a time, so that no iterator is open while the caller works.
func (s *pebbleStore) List(_ context.Context, r Range) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for rest, more := r, true; more; {
			var page []Entry
			if err := s.using(func() (err error) { page, more, err = s.page(rest); return err }); err != nil {
				yield(Entry{}, err)
				return
			}
			for _, entry := range page {
				if rest.After = entry.Key; !yield(entry, nil) {
					return
				}
			}
		}
	}
}

func (s *pebbleStore) page(r Range) (page []Entry, more bool, _ error) {
	low, high := r.bounds()
	if low >= high {
		return nil, false, nil
	}
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte(low), UpperBound: []byte(high)})
	if err != nil {
		return nil, false, err
	}
	first, next := it.First, it.Next
	if r.Reverse {
		first, next = it.Last, it.Prev
	}
	bytes := 0
	for more = first(); more && len(page) < listPage && bytes < 1<<20; more = next() {
		page = append(page, entryOf(string(it.Key()), it.Value()))
		bytes += len(it.Value())
	}
	return page, more, it.Close()
}

func (s *pebbleStore) Close() error {
	s.open.Lock()
	defer s.open.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	return errors.Join(s.db.Close(), s.unlock())
}

// fatalOnly keeps Pebble's chatter out of the logs.
type fatalOnly struct{ dir string }

func (fatalOnly) Infof(string, ...any)  {}
func (fatalOnly) Errorf(string, ...any) {}

// Fatalf must not return: Pebble would take the failed write for a success.
func (l fatalOnly) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "batchd: cannot write the state in %s: %s (free space on that disk, then start again: nothing is lost)\n",
		l.dir, fmt.Sprintf(format, args...))
	os.Exit(1)
}

// backgroundError ends the process when a flush finds the disk full. Pebble would try again for
// ever, in silence and with no pause, while an open or a write waits for it.
func (l fatalOnly) backgroundError(err error) {
	for _, full := range []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		if errors.Is(err, full) {
			l.Fatalf("%v", err)
		}
	}
}
