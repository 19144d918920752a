package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/batchd/batchd/step"
)

// Deleted is the result of a [Cleanup]: the number of files that it deleted.
const Deleted = step.Key[int]("deleted")

// Cleanup is a tasklet that deletes old files from a folder and the folders in it. It leaves folders and
// links as they are, and follows no link.
type Cleanup struct {
	Dir       string        `yaml:"dir" as:"path" required:"true" doc:"The folder, local or s3://bucket/folder. If it is missing, that is logged and is no error."`
	OlderThan time.Duration `yaml:"older_than" required:"true" doc:"How long ago a file must have last changed, such as 30d."`
	Match     string        `yaml:"match" default:"*" doc:"A glob for the names of the files or, if it has a /, for their paths in the folder. Hidden files match only a glob that names them."`
}

// Validate refuses settings that would delete more than was meant.
func (c Cleanup) Validate() error {
	switch {
	case strings.TrimSpace(c.Dir) == "":
		return errors.New("dir is empty: name the folder to clean")
	case filepath.IsAbs(c.Dir) && filepath.Dir(c.Dir) == filepath.Clean(c.Dir):
		return fmt.Errorf("dir is %s, the whole file system: name the folder to clean", c.Dir)
	case c.OlderThan <= 0:
		return errors.New("older_than must be a length of time above zero, such as 30d or 1ms")
	case !doublestar.ValidatePattern(c.Match):
		return fmt.Errorf("match %q is not a valid glob", c.Match)
	}
	return nil
}

// Call deletes all that it can, and then fails if there was a file that it could not delete.
func (c Cleanup) Call(ctx context.Context, x *step.Execution) (step.Repeat, error) {
	if err := c.Validate(); err != nil {
		return step.Finished, err
	}
	s := sweep{glob: cmp.Or(c.Match, "*"), before: time.Now().Add(-c.OlderThan)}
	if !strings.Contains(s.glob, "/") {
		s.glob = "**/" + s.glob
	}
	s.deleted, _ = Deleted.Get(x.Result) // What a call before an outage deleted.
	sweepFolder := s.local
	if isS3(c.Dir) {
		sweepFolder = s.bucket
	}
	err := sweepFolder(ctx, x, c.Dir)
	if err == nil && s.failures > 0 {
		err = fmt.Errorf("deleted %d files in %s, and failed on %d; the first: %w", s.deleted, c.Dir, s.failures, s.failure)
	}
	return step.Finished, errors.Join(err, Deleted.Set(x.Result, s.deleted))
}

type sweep struct {
	glob              string
	before            time.Time
	deleted, failures int
	failure           error // The first.
}

func (s *sweep) matches(path string) bool {
	return doublestar.MatchUnvalidated(s.glob, path) && !hiddenFrom(s.glob, path) && !isOwnFile(path)
}

func (s *sweep) remove(x *step.Execution, modified time.Time, remove func() error) {
	if !modified.Before(s.before) {
		return
	}
	if err := remove(); err != nil {
		s.fail(x, err)
	} else {
		s.deleted++
	}
}

func (s *sweep) fail(x *step.Execution, err error) {
	const mostNoted = 20
	if errors.Is(err, fs.ErrNotExist) {
		return // Something else deleted it.
	}
	if s.failures++; s.failures <= mostNoted {
		x.Notef("not deleted: %v", err)
	}
	s.failure = cmp.Or(s.failure, err)
}

// local works through a root, so that a folder swapped for a link meanwhile cannot lead out of dir.
func (s *sweep) local(ctx context.Context, x *step.Execution, dir string) error {
	root, err := os.OpenRoot(x.Path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		x.Notef("nothing to clean: %s does not exist", x.Path(dir))
		return nil
	} else if err != nil {
		return diskError(err)
	}
	defer root.Close()
	return fs.WalkDir(withoutState{root.FS(), root.Name()}, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			s.fail(x, err)
		case entry.IsDir() && path != "." && (isOwnFile(path+"/") || hiddenFrom(s.glob, path)):
			return fs.SkipDir
		case entry.Type().IsRegular() && s.matches(path):
			if info, err := root.Lstat(path); err != nil {
				s.fail(x, err)
			} else {
				s.remove(x, info.ModTime(), func() error { return root.Remove(path) })
			}
		}
		return ctx.Err()
	})
}

func (s *sweep) bucket(ctx context.Context, x *step.Execution, dir string) error {
	folder := strings.TrimSuffix(dir, "/") + "/"
	store, files, err := listInputs(ctx, x, folder+"**")
	if err != nil {
		return err
	}
	for _, file := range files {
		if path, inside := strings.CutPrefix(file.Path, folder); inside && s.matches(path) && ctx.Err() == nil {
			s.remove(x, file.Modified, func() error { return store.remove(ctx, file.Path) })
		}
	}
	return ctx.Err()
}
