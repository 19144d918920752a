package file

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
)

const (
	manifestVersion = 1
	manifestName    = "manifest"
	// rememberedPaths bounds the paths that a step which appends, perhaps for ever, keeps track of.
	rememberedPaths = 4096
)

// A manifest is the truth about the output of one checkpoint key. The same type holds the change that a
// commit makes to it.
type manifest struct {
	Version int `json:"version"`
	// Owner is the start of the step that opened it last.
	Owner string `json:"owner,omitempty"`
	// Revision makes each state of an S3 object differ from all before it.
	Revision   uint64           `json:"revision,omitempty"`
	Checkpoint *step.Checkpoint `json:"checkpoint,omitempty"`
	// Files is by path. A change holds only those that it touches.
	Files map[string]fileState `json:"files,omitempty"`
	// Recent has the paths of the last commit that wrote any.
	Recent []string            `json:"recent,omitempty"`
	Types  format.ParquetTypes `json:"types,omitempty"`

	// Held are the moves that wait for the step to complete. Moves and Removals follow the last commit.
	Held     []fileMove `json:"held,omitempty"`
	Moves    []fileMove `json:"moves,omitempty"`
	Removals []string   `json:"removals,omitempty"`

	// Extents are the bytes that a change is about to add. It counts only once a change that is Settled
	// follows it, or all those bytes are found in place.
	Extents []extent `json:"extents,omitempty"`
	Settled bool     `json:"settled,omitempty"`
	// Closed says that the writer was closed, and not cut off.
	Closed bool `json:"closed,omitempty"`
}

// A fileState describes the file that a path's next items go to.
type fileState struct {
	Name string `json:"name,omitempty"`
	// Staged is where the file grows until it replaces Name.
	Staged string `json:"staged,omitempty"`
	// Size is the length of the file, and Content that of this key's records before compression.
	Size    int64     `json:"size,omitempty"`
	Content int64     `json:"content,omitempty"`
	Began   time.Time `json:"began,omitzero"`
	Columns []string  `json:"columns,omitempty"`
	// Pieces hold the committed records of a file that cannot be made until the step completes.
	Pieces []string `json:"pieces,omitempty"`
	// Serial is that of the last commit to the file.
	Serial uint64 `json:"serial,omitempty"`
}

func (f fileState) location() string { return cmp.Or(f.Staged, f.Name) }

type fileMove struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// A manifestKeeper stores a manifest, and keeps other writers from it.
type manifestKeeper interface {
	// load returns an empty manifest if there is none.
	load(ctx context.Context) (*manifest, error)
	// claim stores the manifest that this writer goes on from.
	claim(ctx context.Context, m *manifest) error
	// commit applies a change to the claimed manifest, and makes it durable.
	commit(ctx context.Context, change *manifest) error
	// discard removes the manifest, by the time that it is closed.
	discard(ctx context.Context) error
	close() error
}

func manifestID(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:12])
}

func parseManifest(path string, data []byte) (*manifest, error) {
	var m manifest
	err := json.Unmarshal(data, &m)
	if m.Version > manifestVersion {
		return nil, fmt.Errorf("manifest %s has version %d and this batchd reads up to %d: upgrade batchd", path, m.Version, manifestVersion)
	}
	if err != nil {
		return nil, damagedManifest(path, err)
	}
	return &m, nil
}

func damagedManifest(path string, cause error) error {
	return fmt.Errorf("manifest %s cannot be read (%w): restore it with its files from a backup, "+
		"or move it and the files away and abandon the run", path, cause)
}

func (m *manifest) apply(change *manifest) {
	m.Closed = change.Closed
	if change.Checkpoint == nil {
		return
	}
	m.Checkpoint, m.Moves, m.Removals = change.Checkpoint, change.Moves, change.Removals
	if change.Types != nil {
		m.Types = change.Types
	}
	if m.Held = append(m.Held, change.Held...); change.Checkpoint.Done {
		m.Held = nil
	}
	if len(change.Files) == 0 {
		return
	}
	if m.Files == nil {
		m.Files = map[string]fileState{}
	}
	maps.Copy(m.Files, change.Files)
	m.Recent = slices.AppendSeq(m.Recent[:0], maps.Keys(change.Files))
}

// forgetOldPaths keeps the paths that were written last.
func (m *manifest) forgetOldPaths() {
	if len(m.Files) <= 2*rememberedPaths {
		return
	}
	paths := slices.SortedFunc(maps.Keys(m.Files), func(a, b string) int { return cmp.Compare(m.Files[b].Serial, m.Files[a].Serial) })
	for _, path := range paths[rememberedPaths:] {
		delete(m.Files, path)
	}
}

// awaited returns the staged files that the output is still to be made of.
func (m *manifest) awaited() []string {
	var names []string
	for _, move := range m.Held {
		names = append(names, move.From)
	}
	for _, file := range m.Files {
		names = append(names, file.Pieces...)
	}
	return names
}
