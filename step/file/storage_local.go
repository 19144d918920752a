package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/batchd/batchd/step"
)

type localStorage struct {
	// base is the job's folder, whose own name is never read as a glob.
	base string
}

func (l localStorage) list(ctx context.Context, glob string) ([]storedFile, error) {
	if file, err := l.stat(ctx, glob); !errors.Is(err, fs.ErrNotExist) {
		if err != nil {
			return nil, err
		}
		return []storedFile{file}, nil
	}
	folder, pattern := l.splitGlob(glob)
	names, err := doublestar.Glob(withoutState{os.DirFS(folder), folder}, pattern, doublestar.WithFilesOnly(), doublestar.WithFailOnIOErrors())
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", glob, err)
	}
	slices.Sort(names)
	var files []storedFile
	for _, name := range slices.Compact(names) {
		if hiddenFrom(pattern, name) {
			continue
		}
		file, err := l.stat(ctx, filepath.Join(folder, name))
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// holdsState recognises the state store and the embedded streams of a data folder. By default that is
// beside the job, and its files have names such as 000002.log.
func holdsState(folder string) bool {
	if filepath.Base(folder) == "nats" {
		folder = filepath.Join(folder, "..", "state")
	}
	_, err := os.Lstat(filepath.Join(folder, "batchd.lock"))
	return err == nil
}

// withoutState is a folder in which those that [holdsState] look empty.
type withoutState struct {
	fs.FS
	folder string
}

func (w withoutState) ReadDir(name string) ([]fs.DirEntry, error) {
	if holdsState(filepath.Join(w.folder, name)) {
		return nil, nil
	}
	return fs.ReadDir(w.FS, name)
}

func (w withoutState) Stat(name string) (fs.FileInfo, error) { return fs.Stat(w.FS, name) }

func (l localStorage) splitGlob(glob string) (folder, pattern string) {
	base := filepath.Clean(l.base)
	rest, inside := strings.CutPrefix(glob, base+string(filepath.Separator))
	if !inside {
		base, rest = "", glob
	}
	folder, pattern = doublestar.SplitPattern(filepath.ToSlash(rest))
	return filepath.Join(base, folder), pattern
}

func (localStorage) stat(_ context.Context, path string) (storedFile, error) {
	info, err := os.Stat(path)
	if err != nil {
		return storedFile{}, diskError(err)
	}
	if info.IsDir() {
		return storedFile{}, fmt.Errorf("%s is a folder: name a file in it", path)
	}
	version := fmt.Sprintf("%d-%d", info.Size(), info.ModTime().UnixNano())
	return storedFile{Path: path, Size: info.Size(), Modified: info.ModTime(), Version: version}, nil
}

func (localStorage) open(_ context.Context, file storedFile, offset int64) (io.ReadCloser, error) {
	f, err := os.Open(file.Path)
	if err != nil {
		return nil, diskError(err)
	}
	if offset > 0 {
		if _, err := f.Seek(offset, io.SeekStart); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return f, nil
}

func (localStorage) children(_ context.Context, folder, prefix string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, diskError(err)
	}
	var paths []string
	for _, entry := range entries {
		if !entry.IsDir() && strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, nil
}

func (localStorage) put(_ context.Context, path string, fill func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return diskError(err)
	}
	defer f.Close()
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err != nil {
		return diskError(errors.Join(err, os.Remove(path)))
	}
	return diskError(flushFolder(filepath.Dir(path)))
}

func (localStorage) move(_ context.Context, from, to string) error {
	if _, err := os.Stat(from); err != nil {
		return diskError(err)
	}
	if err := makeDurableFolder(filepath.Dir(to)); err != nil {
		return diskError(err)
	}
	if old, err := os.Stat(to); err == nil { // A private file stays private.
		if err := os.Chmod(from, old.Mode().Perm()); err != nil {
			return diskError(err)
		}
	}
	if err := os.Rename(from, to); err != nil {
		return diskError(err)
	}
	return diskError(flushFolder(filepath.Dir(to)))
}

func (localStorage) remove(_ context.Context, path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return diskError(err)
	}
	return nil
}

// makeDurableFolder is os.MkdirAll whose folders survive a power cut.
func makeDurableFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if parent != path {
		if err := makeDurableFolder(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return flushFolder(parent)
}

// flushFolder makes the names in a folder durable.
func flushFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil // It cannot sync a folder.
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

// diskError marks the errors of a local disk that pass with time.
func diskError(err error) error {
	switch {
	case step.ClassOf(err) != step.Unclassified:
		return err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return step.Outage(fmt.Errorf("%w: the disk is full; free some space, and the step goes on from its last commit", err))
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ESTALE):
		return step.Outage(err)
	}
	return err
}

// A scratchFile is gone once it is closed or, where the system allows that, its process has died.
type scratchFile struct{ *os.File }

func newScratchFile(folder string) (scratchFile, error) {
	f, err := os.CreateTemp(folder, "batchd-scratch-")
	if err != nil {
		return scratchFile{}, diskError(fmt.Errorf("make a scratch file (TMPDIR says where, for S3): %w", err))
	}
	_ = os.Remove(f.Name())
	return scratchFile{f}, nil
}

func (s scratchFile) Close() error {
	defer os.Remove(s.Name())
	return s.File.Close()
}
