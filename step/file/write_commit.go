package file

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"

	"github.com/batchd/batchd/step"
)

// newChange begins the change of a commit.
func (s *writeSession) newChange() *manifest {
	return &manifest{Files: make(map[string]fileState, len(s.staged))}
}

// publish has a staged file take its name, with this commit or when the step completes.
func (s *writeSession) publish(change *manifest, from, to string) {
	if s.ifExists == Replace {
		change.Held = append(change.Held, fileMove{from, to})
	} else {
		change.Moves = append(change.Moves, fileMove{from, to})
	}
}

// sealChange completes a change with its checkpoint, and with what the end of the step calls for.
func (s *writeSession) sealChange(ctx context.Context, change *manifest, cp *step.Checkpoint) error {
	for _, o := range s.staged {
		s.report.add(s.lead + o.Name)
	}
	if cp.Done {
		if err := s.complete(ctx, change, cp); err != nil {
			return err
		}
	}
	cp.Result = cp.Result.With(s.report.changes())
	change.Checkpoint = new(*cp)
	return nil
}

func (s *writeSession) complete(ctx context.Context, change *manifest, cp *step.Checkpoint) error {
	if !s.mayBeTakenAway() {
		if err := s.checkAllOutput(ctx, s.state); err != nil {
			return err
		}
	}
	if s.only != "" && s.ifExists != Append && len(s.state.Files)+len(change.Files) == 0 {
		if err := s.stageEmptyFile(ctx, change, cp); err != nil {
			return err
		}
	}
	change.Moves, change.Held = slices.Concat(s.state.Held, change.Held, change.Moves), nil
	// A whole file that has no number may have numbered ones beside it, from a replay.
	if s.ifExists != Replace || !s.numbered && !s.whole {
		return nil
	}
	own := make(map[string]bool, len(change.Moves))
	for _, move := range change.Moves {
		own[move.To] = true
	}
	files := maps.Clone(change.Files)
	maps.Copy(files, s.state.Files)
	for path := range files {
		names, err := s.series(ctx, path)
		if err != nil {
			return err
		}
		change.Removals = append(change.Removals, slices.DeleteFunc(names, func(name string) bool { return own[name] })...)
	}
	return nil
}

// stageEmptyFile makes the output of a step with no items, so that nobody takes an old file for it.
func (s *writeSession) stageEmptyFile(ctx context.Context, change *manifest, cp *step.Checkpoint) error {
	if err := cmp.Or(s.refuseExisting(ctx, s.only), s.announceReplacing(ctx, s.only)); err != nil {
		return err
	}
	name, staged := s.only, s.stagedName()
	if s.numbered {
		name = s.partName(name, cp.Generation, 0)
	}
	change.Files[s.only] = fileState{}
	s.publish(change, staged, name)
	s.report.add(s.lead + name)
	return s.store.put(ctx, s.full(staged), func(w io.Writer) error {
		return s.style.NewEncoder(nil).WriteFile(w, func(io.Writer) error { return nil })
	})
}

// afterCommit carries out a change that is durable, and lets go of what it stored.
func (s *writeSession) afterCommit(ctx context.Context, change *manifest) error {
	for _, o := range s.staged {
		o.isStaged = false
		s.recycle(o)
	}
	clear(s.staged)
	s.staged = s.staged[:0]
	if len(s.current) > rememberedPaths {
		clear(s.current)
	}
	if s.ifExists == Append {
		s.state.forgetOldPaths()
	}
	return s.carryOut(ctx, change)
}

// Release removes the manifest of a step that has ended for good, so that runs leave none behind.
func (s *writeSession) Release(ctx context.Context) error { return s.keeper.discard(ctx) }

// The results of a Writer.
const (
	// WrittenFiles lists the files that the step wrote to, as far as they fit 32 KiB.
	WrittenFiles step.Key[[]string] = "files"
	// MoreFiles is true if the step wrote to more files than WrittenFiles has room for.
	MoreFiles step.Key[bool] = "more_files"

	maxReportBytes = 32 << 10
)

// A fileReport gathers the results of a Writer.
type fileReport struct {
	paths         []string
	listed        map[string]bool
	bytes         int
	more, changed bool
}

func newFileReport(result step.Values) *fileReport {
	r := &fileReport{paths: []string{}, listed: map[string]bool{}, changed: true}
	earlier := step.NewContext(result)
	paths, _ := WrittenFiles.Get(earlier)
	for _, path := range paths {
		r.add(path)
	}
	r.more, _ = MoreFiles.Get(earlier)
	return r
}

func (r *fileReport) add(path string) {
	if r.more || r.listed[path] {
		return
	}
	r.bytes, r.changed = r.bytes+len(path)+len(`"",`), true
	if r.more = r.bytes > maxReportBytes; !r.more {
		r.paths, r.listed[path] = append(r.paths, path), true
	}
}

// changes returns the results if they differ from those it returned last.
func (r *fileReport) changes() step.Values {
	if !r.changed {
		return nil
	}
	r.changed = false
	paths, _ := json.Marshal(r.paths) // Strings always have a JSON form.
	values := step.Values{string(WrittenFiles): paths}
	if r.more {
		values[string(MoreFiles)] = json.RawMessage("true")
	}
	return values
}
