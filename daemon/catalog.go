package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/batchd/batchd/config"
	"github.com/batchd/batchd/job"
)

// scanEvery is how often the folder is looked at. Polling sees what file events miss, such as the swap of a
// link above the files, which is how Kubernetes updates a ConfigMap.
const scanEvery = time.Second

// stillFor is how long a folder that has changed must hold still.
const stillFor = 300 * time.Millisecond

// A catalog keeps the runner's jobs and their triggers in line with the folder. One goroutine uses it.
type catalog struct {
	*daemon
	files map[string]*jobFile
	// armed holds the triggers of each job.
	armed map[string]*triggers
	// changed lists the jobs that are defined anew and not yet armed.
	changed []string
	// loaded is the state of the folder that was last read.
	loaded listing
}

type jobFile struct {
	// job is the name of the last definition that loaded, which stays in force while the file is broken.
	job  string
	sum  [sha256.Size]byte
	note noteKey
}

// A listing has the job files of the folder, with links followed.
type listing map[string]os.FileInfo

func (l listing) equal(other listing) bool {
	return maps.EqualFunc(l, other, func(a, b os.FileInfo) bool {
		return a == nil && b == nil || a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
	})
}

func newCatalog(d *daemon) *catalog {
	return &catalog{daemon: d, files: map[string]*jobFile{}, armed: map[string]*triggers{}}
}

// load defines the jobs at start-up. A broken file is an error only if nothing else is left to serve: one
// bad edit must not keep every job down after a restart.
func (c *catalog) load() error {
	if err := c.runner.Add(c.Jobs...); err != nil {
		return err
	}
	for _, j := range c.Jobs {
		c.changed = append(c.changed, j.Name)
	}
	if c.Dir == "" {
		return nil
	}
	found, err := c.list()
	if err != nil {
		return fmt.Errorf("%w: %w", job.ErrInvalid, err)
	}
	if err := c.read(found); err != nil && len(c.changed) == 0 {
		return fmt.Errorf("%w: no job file in %s loads:\n%w", job.ErrInvalid, c.Dir, err)
	}
	return nil
}

func (c *catalog) list() (listing, error) {
	paths, err := config.Files(c.Dir)
	found := listing{}
	for _, path := range paths {
		found[path], _ = os.Stat(path) // Loading it tells what is wrong.
	}
	return found, err
}

// watch reads the folder once it has changed and then held still, so that a file is not read half written.
func (c *catalog) watch(ctx context.Context) {
	if c.Dir == "" {
		return
	}
	ticker := time.NewTicker(scanEvery)
	defer ticker.Stop()
	for previous := c.loaded; ; {
		asked := false
		select {
		case <-ctx.Done():
			return
		case <-c.Reload:
			asked = true
		case <-ticker.C:
			ticker.Reset(scanEvery)
		}
		found, err := c.list()
		if err != nil {
			if previous != nil {
				c.log.Error().Err(err).Msg("cannot read the job folder; its jobs stay as they are")
			}
			previous = nil
			continue
		}
		if asked || found.equal(previous) && !found.equal(c.loaded) {
			_ = c.read(found) // Each fault has been reported.
			c.arm(ctx)
		} else if !found.equal(c.loaded) {
			ticker.Reset(stillFor)
		}
		previous = found
	}
}

// read loads the files that are new or changed, and drops the jobs of those that are gone.
func (c *catalog) read(found listing) error {
	c.loaded = found
	before := c.defined()
	for path, file := range c.files {
		if _, ok := found[path]; !ok {
			c.report(file.note, "", "")
			delete(c.files, path)
		}
	}
	var errs []error
	for _, path := range slices.Sorted(maps.Keys(found)) {
		file := c.files[path]
		if file == nil {
			file = &jobFile{note: noteKey{job: strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), source: path}}
			c.files[path] = file
		}
		err := c.define(path, file)
		if err != nil {
			errs = append(errs, err)
			c.report(file.note, "the job file does not load; any earlier definition stays in force", err.Error())
		}
	}
	for _, name := range before {
		if !slices.Contains(c.defined(), name) {
			c.armed[name].stop()
			delete(c.armed, name)
			c.runner.Remove(name)
			c.log.Info().Str("job", name).Msg("job removed")
		}
	}
	return errors.Join(errs...)
}

func (c *catalog) defined() (names []string) {
	for _, file := range c.files {
		if file.job != "" {
			names = append(names, file.job)
		}
	}
	return names
}

func (c *catalog) define(path string, file *jobFile) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(content)
	if sum == file.sum {
		c.report(file.note, "", "")
		return nil
	}
	j, err := c.Load(path)
	if err != nil {
		return err
	}
	if j.Name != file.job && (slices.Contains(c.defined(), j.Name) || slices.ContainsFunc(c.Jobs, func(other job.Job) bool { return other.Name == j.Name })) {
		return fmt.Errorf("%s: there is another job named %s: give this one its own name", path, j.Name)
	}
	if err := c.runner.Add(j); err != nil {
		return err
	}
	c.report(file.note, "", "")
	file.job, file.note.job, file.sum = j.Name, j.Name, sum
	c.changed = append(c.changed, j.Name)
	if c.ready.Load() {
		c.log.Info().Str("job", j.Name).Msg("job loaded")
	}
	return nil
}

// arm starts the triggers of the jobs that have changed. It waits until their streams and consumers exist,
// so that a message sent once the service is ready is not missed, but not for a server that is in trouble.
func (c *catalog) arm(ctx context.Context) {
	var started []*triggers
	for _, name := range c.changed {
		if j, err := c.runner.Job(name); err == nil {
			old := c.armed[name]
			old.stop()
			c.armed[name] = c.startTriggers(ctx, j, old != nil)
			started = append(started, c.armed[name])
		}
	}
	c.changed = nil
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, t := range started {
		select {
		case <-t.prepared:
		case <-ctx.Done():
		}
	}
}

func (c *catalog) disarm() {
	for _, t := range c.armed {
		t.stop()
	}
}
