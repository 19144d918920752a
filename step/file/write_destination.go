package file

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
)

const (
	pathSeparators = "/" + string(filepath.Separator)
	stagedPrefix   = "staged-"
	// maxOpenFiles bounds the files that a writer has open, however many it writes.
	maxOpenFiles = 16
	// The longest name that file systems take, and the longest key that S3 does.
	maxNameBytes, maxPathBytes = 255, 1024
)

// A destination is a Writer's settings for one step. Its files go by names that start at root, so that
// the folder can be moved with its manifest.
type destination struct {
	store  storage
	style  format.Style
	render *eval.Renderer
	// lead is the part of the path that names root, the deepest folder that does not depend on the item.
	lead, root string
	// only is the rest of the path, if that does not depend on the item either.
	only string
	// id names the manifest among those of the folder.
	id string

	ifExists IfExists
	// replaces says that the step's runs replace its files, which is also so in a replay that appends to them.
	replaces bool
	roll     Roll
	// whole says that files cannot grow, and numbered that each path stands for a series of them.
	whole, numbered bool
}

func (d *destination) full(name string) string {
	if isS3(d.root) {
		return d.root + name
	}
	return filepath.Join(d.root, name)
}

// home is the folder of the manifest and of the files that are not yet to be seen.
func (d *destination) home() string { return manifestFolder + "/" + d.id }

// stagedName is never given twice, so that a move left over from an earlier commit finds nothing.
func (d *destination) stagedName() string { return d.home() + "/" + stagedPrefix + rand.Text() }

// splitExtensions splits events.jsonl.gz after events.
func splitExtensions(name string) (stem, extensions string) {
	stem, _ = format.SplitCompression(name)
	stem = strings.TrimSuffix(stem, path.Ext(stem))
	return stem, name[len(stem):]
}

// partName names a file of a series by its first item, so that names sort in the order of the input.
func (d *destination) partName(series string, generation, sequence uint64) string {
	stem, extensions := splitExtensions(series)
	return fmt.Sprintf("%s-%013d-%012d-%s%s", stem, generation, sequence, d.id[:6], extensions)
}

var partNumber = regexp.MustCompile(`^-\d{13,}-\d{12,}-[0-9a-f]{6}$`)

// existing returns the names of the files that a path stands for.
func (d *destination) existing(ctx context.Context, name string) ([]string, error) {
	if !d.numbered {
		if _, err := d.store.stat(ctx, d.full(name)); err != nil {
			return nil, unlessMissing(err)
		}
		return []string{name}, nil
	}
	return d.series(ctx, name)
}

// series returns the names of a path's numbered files.
func (d *destination) series(ctx context.Context, name string) ([]string, error) {
	folder, base := path.Split(name)
	stem, extensions := splitExtensions(base)
	paths, err := d.store.children(ctx, d.full(folder), stem+"-")
	var names []string
	for _, found := range paths {
		found = filepath.Base(found)
		if number, ok := strings.CutSuffix(found[len(stem):], extensions); ok && partNumber.MatchString(number) {
			names = append(names, folder+found)
		}
	}
	return names, err
}

// refuseExisting keeps the promise of if_exists: fail for a path that this run has not written to.
func (d *destination) refuseExisting(ctx context.Context, name string) error {
	if d.ifExists != Fail {
		return nil
	}
	names, err := d.existing(ctx, name)
	if err != nil || len(names) == 0 {
		return err
	}
	return fmt.Errorf("%s already exists: move it away, or set if_exists to replace or append", d.full(names[0]))
}

// checkName refuses a name that cannot be a file's, before a commit depends on it.
func (d *destination) checkName(name string) error {
	segments := strings.Split(name, "/")
	var err error
	switch {
	case slices.Contains(segments, manifestFolder):
		err = fmt.Errorf("path %s leads into the folder of manifests", d.lead+name)
	case len(d.lead+name) > maxPathBytes || slices.ContainsFunc(segments, func(s string) bool { return len(s) > maxNameBytes }):
		err = fmt.Errorf("path %.80s… is too long: a name may have %d bytes, and a path %d", d.lead+name, maxNameBytes, maxPathBytes)
	}
	if d.only == "" {
		return step.Bad(err)
	}
	return err
}

// carryOut does what a commit left to do. A move may have been made already, by an attempt that was cut
// off or by a writer that has taken over.
func (d *destination) carryOut(ctx context.Context, commit *manifest) error {
	err := inParallel(commit.Moves, maxOpenFiles, func(m fileMove) error {
		return unlessMissing(d.store.move(ctx, d.full(m.From), d.full(m.To)))
	})
	if err != nil {
		return err
	}
	return d.removeAll(ctx, commit.Removals)
}

func (d *destination) removeAll(ctx context.Context, names []string) error {
	return inParallel(names, maxOpenFiles, func(name string) error { return d.store.remove(ctx, d.full(name)) })
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func inParallel[T any](all []T, limit int, do func(T) error) error {
	if len(all) == 1 {
		return do(all[0])
	}
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(limit)
	for _, each := range all {
		if failed.Err() == nil {
			group.Go(func() error { return step.Guard(func() error { return do(each) }) })
		}
	}
	return group.Wait()
}
