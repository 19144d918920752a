package file

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
)

// targetPrefix and a random name make the Target of a checkpoint, which tells one manifest from another.
const targetPrefix = "file:"

// A sinkState is what the state store knows of a manifest, for when that is missing.
type sinkState struct {
	Host string `json:"host,omitempty"`
}

func openWriteSession(ctx context.Context, x *step.Execution, to *destination, saved step.Checkpoint) (*writeSession, step.Checkpoint, error) {
	s := &writeSession{destination: to, x: x, current: map[string]*output{}}
	if store, remote := to.store.(s3Storage); remote {
		s.keeper = &objectKeeper{store: store, path: to.full(to.home() + "/" + manifestName)}
	} else {
		journal, err := openJournal(to.root, to.id)
		if errors.Is(err, errLocked) && x.Site != "" {
			err = step.Outage(err) // A replica that froze and lost the step lets go when it wakes or dies.
		}
		if err != nil {
			return nil, saved, err
		}
		s.keeper = journal
		s.host, _ = os.Hostname() // With no name, all hosts are taken for one.
	}
	cp, err := s.recover(ctx, saved)
	if err != nil {
		return nil, saved, errors.Join(err, s.keeper.close())
	}
	return s, cp, nil
}

// recover finishes what the last commit left to do, checks the output, and takes it over.
func (s *writeSession) recover(ctx context.Context, saved step.Checkpoint) (cp step.Checkpoint, err error) {
	// Listed before the claim, these cannot include the files of a writer that takes over from this one.
	staged, err := s.stagedFiles(ctx)
	if err != nil {
		return cp, err
	}
	m, err := s.keeper.load(ctx)
	if err != nil {
		return cp, err
	}
	if s.x.Reopening && m.Checkpoint != nil && m.Owner != s.x.Owner {
		return cp, fmt.Errorf("%s: %w", s.root, step.ErrFenced)
	}
	if err := s.carryOut(ctx, m); err != nil {
		return cp, err
	}
	if cp, err = s.reconcile(ctx, m, saved); err != nil {
		return cp, err
	}
	if cp.Sink, err = json.Marshal(sinkState{Host: s.host}); err != nil {
		return cp, err
	}
	if _, own := m.Files[s.only]; s.only != "" && !own && !cp.Done {
		if err := s.refuseExisting(ctx, s.only); err != nil {
			return cp, err
		}
	}
	if m.Types == nil && s.style.Format == format.Parquet {
		m.Types = format.ParquetTypes{}
	}
	m.Version, m.Owner, m.Checkpoint, m.Moves, m.Removals, m.Closed = manifestVersion, s.x.Owner, new(cp), nil, nil, false
	if err := s.keeper.claim(ctx, m); err != nil {
		return cp, err
	}
	s.state, s.style.Types, s.report = m, m.Types, newFileReport(cp.Result)
	for _, name := range m.awaited() {
		delete(staged, name)
	}
	return cp, s.removeAll(ctx, slices.Collect(maps.Keys(staged)))
}

func (s *writeSession) stagedFiles(ctx context.Context) (map[string]bool, error) {
	paths, err := s.store.children(ctx, s.full(s.home()), stagedPrefix)
	names := make(map[string]bool, len(paths))
	for _, path := range paths {
		names[s.home()+"/"+filepath.Base(path)] = true
	}
	return names, err
}

// reconcile returns the checkpoint to go on from, and leaves in m only what belongs to it.
func (s *writeSession) reconcile(ctx context.Context, m *manifest, saved step.Checkpoint) (step.Checkpoint, error) {
	kept := m.Checkpoint
	if kept == nil || leftBehind(*kept, saved) {
		if err := s.allowNewManifest(saved); err != nil {
			return saved, err
		}
		*m = manifest{Revision: m.Revision}
		saved.Target = targetPrefix + rand.Text()
		return saved, nil
	}
	cp := saved.Reconcile(*kept)
	cp.Target = kept.Target
	switch {
	case cp.Done:
	case kept.Done && cp.Continuous && s.ifExists == Append:
		m.Recent = nil // A series of rolled files goes on where it was.
		maps.DeleteFunc(m.Files, func(_ string, file fileState) bool { return file.Staged != "" })
	case kept.Done && cp.Continuous, kept.Generation != cp.Generation && !cp.Continuous:
		m.Files, m.Recent, m.Held, m.Types = nil, nil, nil, nil
	default:
		return cp, s.checkOutput(ctx, m, cp)
	}
	return cp, nil
}

// leftBehind reports whether the step has written elsewhere since it kept a checkpoint here.
func leftBehind(kept, saved step.Checkpoint) bool {
	return saved.Target != "" && saved.Target != kept.Target && saved.Generation == kept.Generation && saved.Serial > kept.Serial
}

// mayBeTakenAway reports whether the output is useful in parts, so that others may collect it as it comes.
func (s *writeSession) mayBeTakenAway() bool { return s.x.Appends && s.ifExists == Append }

// allowNewManifest decides whether a step can go on where there is no trace of what it has written.
func (s *writeSession) allowNewManifest(saved step.Checkpoint) error {
	if saved.Done || saved.Counts.Written == 0 || !strings.HasPrefix(saved.Target, targetPrefix) {
		return nil
	}
	var was sinkState
	if err := json.Unmarshal(saved.Sink, &was); err != nil {
		return fmt.Errorf("checkpoint %s: %w", saved.Key, err)
	}
	// Only then is the state store known to be as far as the manifest was.
	inGoodOrder := saved.Stopped || s.x.Reopening
	switch {
	case was.Host != s.host && was.Host != "" && s.host != "":
		return fmt.Errorf("this run wrote %d items to files on host %s, and they are not in %s on %s: run it there, "+
			"bring the folder here with its %s folder, or abandon the run", saved.Counts.Written, was.Host, s.root, s.host, manifestFolder)
	case !s.mayBeTakenAway(), !inGoodOrder && !saved.Continuous:
		return fmt.Errorf("this run wrote %d items, and %s has no manifest of them: put the files back with their %s folder, "+
			"or abandon the run and start it again", saved.Counts.Written, s.root, manifestFolder)
	case !inGoodOrder:
		return fmt.Errorf("this run wrote %d items and was cut off, and %s has no manifest of them: put the files back with their %s folder, %s",
			saved.Counts.Written, s.root, manifestFolder, s.orSeek(saved))
	}
	s.x.Notef("%s has no manifest of the items written so far: going on after them", s.root)
	return nil
}

// checkOutput refuses to go on with a run whose committed output has been lost.
func (s *writeSession) checkOutput(ctx context.Context, m *manifest, cp step.Checkpoint) error {
	if s.mayBeTakenAway() && len(m.awaited()) == 0 {
		return s.checkRecentOutput(ctx, m, cp)
	}
	return s.checkAllOutput(ctx, m)
}

// checkAllOutput looks for everything that a run has committed and not yet handed over.
func (s *writeSession) checkAllOutput(ctx context.Context, m *manifest) error {
	const wayOut = "put it back, or abandon the run, remove %s and start again"
	for _, name := range m.awaited() {
		if _, err := s.store.stat(ctx, s.full(name)); unlessMissing(err) != nil {
			return err
		} else if err != nil {
			return fmt.Errorf("%s held items of this run, and is gone: "+wayOut, s.full(name), s.full(s.home()))
		}
	}
	for _, file := range m.Files {
		if size, err := s.sizeOf(ctx, file); err != nil {
			return err
		} else if size < file.Size {
			return fmt.Errorf("%w: "+wayOut, s.shortened(file, size), s.full(s.home()))
		}
	}
	return nil
}

// checkRecentOutput lets files be rotated away from a step that was closed in good order. A seek
// accepts any loss.
func (s *writeSession) checkRecentOutput(ctx context.Context, m *manifest, cp step.Checkpoint) error {
	if cp.Generation != m.Checkpoint.Generation {
		m.Recent = nil
	}
	for _, path := range m.Recent {
		file := m.Files[path]
		size, err := s.sizeOf(ctx, file)
		if err != nil {
			return err
		}
		if size < file.Size && (size > 0 || !m.Closed) {
			return fmt.Errorf("%w: put it back, %s", s.shortened(file, size), s.orSeek(*m.Checkpoint))
		}
	}
	if m.Closed {
		m.Recent = nil
	}
	return nil
}

func (s *writeSession) orSeek(last step.Checkpoint) string {
	return fmt.Sprintf("or say where to go on from with `batchd seek %s --to SEQUENCE` (%d is next)", s.x.JobName, last.LastSequence+1)
}

// sizeOf returns the present size of a file that grows, which is 0 if it is missing.
func (s *writeSession) sizeOf(ctx context.Context, file fileState) (int64, error) {
	if file.Size == 0 {
		return 0, nil
	}
	found, err := s.store.stat(ctx, s.full(file.location()))
	return found.Size, unlessMissing(err)
}

func (s *writeSession) shortened(file fileState, size int64) error {
	if size == 0 {
		return fmt.Errorf("%s had %d bytes at the last commit, and is now missing or empty", s.full(file.location()), file.Size)
	}
	return fmt.Errorf("%s had %d bytes at the last commit, and now has only %d", s.full(file.location()), file.Size, size)
}
