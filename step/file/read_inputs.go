package file

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
)

// readFormat is the version of a readPosition and of a fileSet.
const readFormat = 1

// startAnew is the way out when the input is no longer the one that was begun.
const startAnew = "or start anew with `batchd abandon` and then `--again` (what was written stays)"

// A readPosition is a place in the files of a path. Its size does not depend on their number.
type readPosition struct {
	Format int    `json:"format"`
	Path   string `json:"path"`
	// File is the last one that was begun. Mark is the place in it, unless it has Ended.
	File    string      `json:"file"`
	Version string      `json:"version"`
	Mark    format.Mark `json:"mark,omitzero"`
	Ended   bool        `json:"ended,omitempty"`
	// Seen tells a copy of File that was put back from another file of its name.
	Seen fingerprint `json:"seen,omitzero"`
	// Later is the sum of the files after File.
	Later nameSum `json:"later,omitzero"`
	// Newest is the last change to any file that has been read to its end.
	Newest time.Time `json:"newest,omitzero"`
}

type inputFile struct {
	storedFile
	// name is the path as the job wrote it, which stays the same if the job's folder moves.
	name string
}

// changedAfter allows for S3, which tells times more finely in a listing than for one object.
func (f inputFile) changedAfter(t time.Time) bool {
	if isS3(f.Path) {
		return f.Modified.Truncate(time.Second).After(t)
	}
	return f.Modified.After(t)
}

// inputs are the files of an open reader.
type inputs struct {
	store storage
	at    readPosition
	// unread begins with the file that is being read.
	unread           []inputFile
	readBytes, bytes int64
}

// findInputs returns the files that are left to read after a position.
func findInputs(ctx context.Context, x *step.Execution, path string, position step.Position) (*inputs, error) {
	store, files, err := listInputs(ctx, x, path)
	if err != nil {
		return nil, err
	}
	in := &inputs{store: store, at: readPosition{Format: readFormat, Path: path}}
	set, fixed := fileSetKey.Get(x.Context)
	if len(position) == 0 && !fixed {
		if err := checkWrittenElsewhere(x, path, files, func(string) bool { return false }); err != nil {
			return nil, err
		}
	}
	switch {
	case len(position) > 0:
		if err := json.Unmarshal(position, &in.at); err != nil {
			return nil, fmt.Errorf("the step's checkpoint is not that of a file reader: restore its reader, %s", startAnew)
		}
	case fixed && set.Path == path:
		in.at.Later = set.Sum
	case len(files) == 0:
		return nil, fmt.Errorf("no file matches %s (to wait for one, put an await step before this one)", fullPath(x, path))
	default:
		if set = newFileSet(path, files); fixed || files[0].Path != fullPath(x, path) {
			if err := fileSetKey.Set(x.Context, set); err != nil {
				return nil, err
			}
		}
		in.at.Later = set.Sum
	}
	if version := max(in.at.Format, set.Format); version > readFormat {
		return nil, fmt.Errorf("the reader's checkpoint has format %d and this batchd reads up to %d: upgrade batchd",
			version, readFormat)
	}
	if in.at.Path != path {
		return nil, fmt.Errorf("the step began with %s, and now its path is %s: set it back, %s", in.at.Path, path, startAnew)
	}
	if err := in.acceptCopy(ctx, files); err != nil {
		return nil, err
	}
	return in, in.keepUnread(set, files)
}

func fullPath(x *step.Execution, path string) string {
	if isS3(path) {
		return path
	}
	return x.Path(path)
}

// listInputs returns the storage of a path of the job, and its [matches].
func listInputs(ctx context.Context, x *step.Execution, path string) (storage, []inputFile, error) {
	store, _, err := storageFor(x, path)
	if err != nil {
		return nil, nil, err
	}
	files, err := matches(ctx, x, store, path)
	return store, files, err
}

// matches returns the files that match a path of the job, but for batchd's own.
func matches(ctx context.Context, x *step.Execution, store storage, path string) ([]inputFile, error) {
	full := fullPath(x, path)
	found, err := store.list(ctx, full)
	if err != nil {
		return nil, err
	}
	files := make([]inputFile, 0, len(found))
	for _, file := range found {
		name := file.Path
		if !isS3(path) && !filepath.IsAbs(path) {
			if name, err = filepath.Rel(filepath.Clean(x.Dir), name); err != nil {
				return nil, err
			}
		}
		if file.Path == full || !isOwnFile(name) {
			files = append(files, inputFile{file, name})
		}
	}
	slices.SortFunc(files, func(a, b inputFile) int { return strings.Compare(a.name, b.name) })
	return files, nil
}

// isOwnFile recognises the manifests and unfinished files of batchd.
func isOwnFile(path string) bool {
	path = "/" + filepath.ToSlash(path)
	return strings.Contains(path, "/"+manifestFolder+"/") || strings.Contains(path, "/"+moveScratchPrefix)
}

// acceptCopy takes another version of the present file for the same one, if its fingerprint is.
func (in *inputs) acceptCopy(ctx context.Context, files []inputFile) error {
	i := slices.IndexFunc(files, func(file inputFile) bool { return file.name == in.at.File })
	if i < 0 || files[i].Version == in.at.Version {
		return nil
	}
	same, err := in.at.Seen.fits(ctx, in.store, files[i].storedFile)
	if same {
		in.at.Version = files[i].Version
		if in.at.Ended && files[i].Modified.After(in.at.Newest) {
			in.at.Newest = files[i].Modified
		}
	}
	return err
}

// keepUnread picks the files of the set that are still to be read, and checks all that was read before.
// A file that was read may be gone, and one that was not begun may have been repaired.
func (in *inputs) keepUnread(set fileSet, files []inputFile) error {
	var later []inputFile
	for _, file := range files {
		switch {
		case !set.mayHold(file.name):
		case file.name > in.at.File:
			later = append(later, file)
		case file.name == in.at.File && file.Version != in.at.Version,
			file.name < in.at.File && set.exact() && file.changedAfter(in.at.Newest):
			return changedError(file.name)
		case file.name == in.at.File && !in.at.Ended:
			in.unread = append(in.unread, file)
		default:
			in.readBytes += file.Size
		}
	}
	if in.at.File != "" && !in.at.Ended && len(in.unread) == 0 {
		return fmt.Errorf("%s is gone, and was read only to line %d: put it back, %s", in.at.File, in.at.Mark.Line, startAnew)
	}
	later, err := set.confirm(later, in.at.Later)
	in.unread, in.bytes = append(in.unread, later...), in.readBytes
	for _, file := range in.unread {
		in.bytes += file.Size
	}
	return err
}

func changedError(name string) error {
	return fmt.Errorf("%s has changed since the step began to read it, so going on could lose or double items: "+
		"put it back as it was (if it was read to its end, with its time of last change), %s", name, startAnew)
}

// begin returns the next file as it is now, and where to start in it. It returns format.ErrEnd after the last.
func (in *inputs) begin(ctx context.Context) (inputFile, format.Mark, error) {
	if len(in.unread) == 0 {
		return inputFile{}, format.Mark{}, format.ErrEnd
	}
	file := &in.unread[0]
	if file.name == in.at.File {
		return *file, in.at.Mark, nil
	}
	var err error
	if file.storedFile, err = in.store.stat(ctx, file.Path); err != nil {
		return inputFile{}, format.Mark{}, err
	}
	in.at.File, in.at.Version, in.at.Ended, in.at.Seen = file.name, file.Version, false, fingerprint{Size: file.Size}
	in.at.Later = in.at.Later.without(file.name)
	return *file, format.Mark{}, nil
}

// finish checks that the file which has ended was not being written to.
func (in *inputs) finish(ctx context.Context) error {
	file := in.unread[0]
	if !isS3(file.Path) { // A download is of one version.
		// A pipe has no size, and its time changes with each write.
		if now, err := in.store.stat(ctx, file.Path); err == nil && now.Size+file.Size > 0 && now.Version != file.Version {
			return changedError(file.name)
		}
	}
	if file.Modified.After(in.at.Newest) {
		in.at.Newest = file.Modified
	}
	in.at.Ended, in.unread, in.readBytes = true, in.unread[1:], in.readBytes+file.Size
	return nil
}

func (in *inputs) position(mark format.Mark) step.Position {
	in.at.Mark = mark
	position, _ := json.Marshal(in.at) // It holds nothing that JSON lacks.
	return position
}

// fraction returns the share of all bytes that is before an offset of the present file.
func (in *inputs) fraction(offset int64) float64 {
	return min(float64(in.readBytes+offset)/float64(max(in.bytes, 1)), 1)
}
