package file

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/batchd/batchd/step"
)

// moveScratchPrefix begins the name of a copy that is not yet whole.
const moveScratchPrefix = manifestFolder + "-move-"

// Moved is the result of a [Move]: the number of files that it moved.
const Moved = step.Key[int]("moved")

// Move is a tasklet that moves files. A file appears whole at its new place before it leaves the old one,
// so the move can be repeated after a crash at any point.
type Move struct {
	From string `yaml:"from" as:"path" required:"true" doc:"The file or glob to move, local or s3://bucket/key."`
	To   string `yaml:"to" as:"path" required:"true" doc:"The new path. It is a folder if it ends in /, is one already, or from is a glob. Missing folders are made, and a different file is never overwritten."`
}

// Validate checks the settings.
func (m Move) Validate() error {
	if m.From == "" || m.To == "" {
		return errors.New("from and to must both be paths")
	}
	return nil
}

// Call moves the files.
func (m Move) Call(ctx context.Context, x *step.Execution) (step.Repeat, error) {
	if err := m.Validate(); err != nil {
		return step.Finished, err
	}
	source, files, err := listInputs(ctx, x, m.From)
	if err != nil {
		return step.Finished, err
	}
	target, _, err := storageFor(x, m.To)
	if err != nil {
		return step.Finished, err
	}
	err = checkWrittenElsewhere(x, m.From, files, func(path string) bool {
		_, err := target.stat(ctx, m.target(x, path, path != fullPath(x, m.From)))
		return err == nil && !slices.ContainsFunc(files, func(f inputFile) bool { return f.Path == path })
	})
	if err != nil {
		return step.Finished, err
	}
	moved, _ := Moved.Get(x.Result) // What a call before an outage moved.
	if len(files) == 0 {
		err = m.checkMovedBefore(ctx, x, target)
	}
	for _, file := range files {
		to := m.target(x, file.Path, file.Path != fullPath(x, m.From))
		if err = (transfer{source, target, file.storedFile, to}).run(ctx); err != nil {
			err = fmt.Errorf("move %s to %s: %w", file.name, m.To, err)
			break
		}
		moved++
	}
	return step.Finished, errors.Join(err, Moved.Set(x.Result, moved))
}

// target returns where a file goes.
func (m Move) target(x *step.Execution, from string, globbed bool) string {
	to, name := fullPath(x, m.To), filepath.Base(from)
	intoFolder := globbed || strings.HasSuffix(filepath.ToSlash(m.To), "/")
	if isS3(to) {
		if _, key := splitS3(to); intoFolder || key == "" {
			return strings.TrimSuffix(to, "/") + "/" + name
		}
	} else if info, err := os.Stat(to); intoFolder || err == nil && info.IsDir() {
		return filepath.Join(to, name)
	}
	return to
}

// checkMovedBefore tells a move that is being repeated from one whose file never came.
func (m Move) checkMovedBefore(ctx context.Context, x *step.Execution, target storage) error {
	if strings.ContainsAny(m.From, "*?[{") {
		x.Notef("nothing to move: no file matches %s", m.From)
		return nil
	}
	to := m.target(x, m.From, false)
	_, err := target.stat(ctx, to)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot move %s: it does not exist", fullPath(x, m.From))
	case err == nil:
		x.Notef("%s is at %s already", m.From, to)
	}
	return err
}

// A transfer moves one file.
type transfer struct {
	source, target storage
	from           storedFile
	to             string
}

func (t transfer) run(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	there, err := t.target.stat(ctx, t.to)
	switch {
	case err == nil && t.inPlace():
		return nil
	case err == nil:
		err = t.checkSame(ctx, there)
	case !errors.Is(err, fs.ErrNotExist):
	case !isS3(t.to):
		err = t.placeLocally(ctx)
	default:
		err = t.placeInS3(ctx, t.target.(s3Storage))
	}
	if err == nil {
		err = checkUnchanged(ctx, t.source, t.from) // What has taken its name since was not copied.
	}
	if err != nil {
		return err
	}
	return t.source.remove(ctx, t.from.Path)
}

func (t transfer) placeInS3(ctx context.Context, target s3Storage) (err error) {
	if isS3(t.from.Path) && t.from.Size < s3MaxCopy {
		err = target.copyNew(ctx, t.from, t.to)
	} else {
		err = target.putNew(ctx, t.to, t.content(ctx))
	}
	if errors.Is(err, errObjectChanged) {
		return step.Outage(err) // The next call looks at both ends again.
	}
	return err
}

// inPlace reports whether both paths are one name of one file, which removing the first would destroy.
func (t transfer) inPlace() bool {
	if isS3(t.from.Path) || isS3(t.to) {
		return t.from.Path == t.to
	}
	from, _ := filepath.EvalSymlinks(t.from.Path)
	to, _ := filepath.EvalSymlinks(t.to)
	return sameFile(filepath.Dir(from), filepath.Dir(to)) && sameFile(from, to) &&
		strings.EqualFold(filepath.Base(from), filepath.Base(to))
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// checkSame accepts a file at the target only if it is the copy that an earlier call made, or as good.
func (t transfer) checkSame(ctx context.Context, there storedFile) error {
	if there.Size == t.from.Size {
		ours, theirs := sha256.New(), sha256.New()
		if err := errors.Join(copyStored(ctx, ours, t.source, t.from), copyStored(ctx, theirs, t.target, there)); err != nil {
			return err
		}
		if string(ours.Sum(nil)) == string(theirs.Sum(nil)) {
			return nil
		}
	}
	return fmt.Errorf("a different file is at %s: remove it, or make to unique, as with ${run.id}", t.to)
}

// placeLocally makes a link, since a rename would replace a file that came meanwhile. Across file
// systems it links a copy.
func (t transfer) placeLocally(ctx context.Context) error {
	folder := filepath.Dir(t.to)
	if err := makeDurableFolder(folder); err != nil {
		return diskError(err)
	}
	if !isS3(t.from.Path) {
		if from, err := filepath.EvalSymlinks(t.from.Path); err == nil && os.Link(from, t.to) == nil {
			return diskError(flushFolder(folder))
		}
	}
	name, _ := hashName(t.from.Path) // The same name each time, so that a crash leaves nothing behind for long.
	scratch := filepath.Join(folder, fmt.Sprintf("%s%016x", moveScratchPrefix, name))
	defer os.Remove(scratch)
	if err := t.copyLocally(ctx, scratch); err != nil {
		return diskError(err)
	}
	err := os.Link(scratch, t.to)
	if err != nil && !errors.Is(err, fs.ErrExist) { // The file system has no links.
		err = os.Rename(scratch, t.to)
	}
	if err != nil {
		return diskError(err)
	}
	return diskError(flushFolder(folder))
}

// copyLocally keeps the file's time of last change and, from the first byte on, its privacy.
func (t transfer) copyLocally(ctx context.Context, to string) error {
	if err := t.target.remove(ctx, to); err != nil {
		return err
	}
	if isS3(t.from.Path) {
		return t.target.put(ctx, to, t.content(ctx))
	}
	info, err := os.Stat(t.from.Path)
	if err != nil {
		return err
	}
	if err := os.WriteFile(to, nil, info.Mode().Perm()|0o600); err != nil {
		return err
	}
	if err := t.target.put(ctx, to, t.content(ctx)); err != nil {
		return err
	}
	// Some shares refuse both, as they do for mv, and the content is what matters.
	_, _ = os.Chmod(to, info.Mode().Perm()), os.Chtimes(to, info.ModTime(), info.ModTime())
	return nil
}

func (t transfer) content(ctx context.Context) func(io.Writer) error {
	return func(w io.Writer) error { return copyStored(ctx, w, t.source, t.from) }
}

// copyStored writes one version of a file to w.
func copyStored(ctx context.Context, w io.Writer, store storage, file storedFile) error {
	content, err := store.open(ctx, file, 0)
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err := io.Copy(w, &storedBytes{ReadCloser: content, ctx: ctx}); err != nil {
		return err
	}
	return checkUnchanged(ctx, store, file)
}

func checkUnchanged(ctx context.Context, store storage, file storedFile) error {
	now, err := store.stat(ctx, file.Path)
	if err == nil && now.Version != file.Version {
		return fmt.Errorf("%s changed while it was being moved, and stays: wait for it with an await step", file.Path)
	}
	return err
}
