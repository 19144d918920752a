package file

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/batchd/batchd/step"
)

// manifestFolder is the hidden folder, beside a writer's output, of its manifests and unfinished files.
const manifestFolder = ".batchd"

// A storage holds files under their full paths: local ones, or s3://bucket/key. Its errors are marked
// as outages where they pass with time, and match fs.ErrNotExist where a file is missing.
type storage interface {
	// list returns the files that match a glob, in order of their paths. ** crosses folders, and hidden
	// names match only a glob that has one. A file whose name is the glob itself is the only match.
	list(ctx context.Context, glob string) ([]storedFile, error)
	stat(ctx context.Context, path string) (storedFile, error)
	// open reads a file from an offset, which may be its size.
	open(ctx context.Context, file storedFile, offset int64) (io.ReadCloser, error)

	// children returns the paths of the files in a folder whose names begin with prefix.
	children(ctx context.Context, folder, prefix string) ([]string, error)
	// put makes a durable file of what fill writes.
	put(ctx context.Context, path string, fill func(io.Writer) error) error
	// move makes a file appear whole at another path, in place of any that is there.
	move(ctx context.Context, from, to string) error
	// remove does not mind a missing file.
	remove(ctx context.Context, path string) error
}

// A storedFile is one state of a file.
type storedFile struct {
	Path     string
	Size     int64
	Modified time.Time
	// Version changes when the file does: its ETag, or its size and time of last change.
	Version string
}

// storageFor returns the storage that holds a path of the job, and the path in full. It does no I/O.
func storageFor(x *step.Execution, path string) (storage, string, error) {
	if !isS3(path) {
		return localStorage{base: x.Dir}, x.Path(path), nil
	}
	store, err := newS3Storage()
	if err != nil {
		return nil, "", err
	}
	return store, path, nil
}

func isS3(path string) bool { return strings.HasPrefix(path, s3Scheme) }

// hiddenFrom reports whether a glob passes over a path that it matches. Both start at the same folder.
func hiddenFrom(glob, path string) bool {
	return strings.Contains("/"+path, "/.") && !strings.Contains("/"+glob, "/.")
}

func sortedByPath(files []storedFile) []storedFile {
	slices.SortFunc(files, func(a, b storedFile) int { return strings.Compare(a.Path, b.Path) })
	return files
}
