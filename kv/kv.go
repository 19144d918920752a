// Package kv is the state store: ordered keys, changed by one conditional write at a time.
package kv

import (
	"context"
	"encoding/hex"
	"errors"
	"iter"
	"math"
	"strings"
)

var (
	// ErrNotFound is returned for a key that does not exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict is returned by a write whose key is not at the expected revision.
	ErrConflict = errors.New("changed by another writer")
)

// A Revision changes with every write of a key, and does not recur after a delete.
type Revision uint64

// The expected revisions that no entry has.
const (
	Absent Revision = 0              // The key must not exist.
	Any    Revision = math.MaxUint64 // The write is unconditional.
)

// An Entry is a key with its value, which belongs to the caller.
type Entry struct {
	Key      string
	Value    []byte
	Revision Revision
}

// A Range selects the keys that begin with Prefix and have at least one more part. An empty Prefix
// selects all the keys of a local store.
type Range struct {
	Prefix string
	// After, if set, is a key to go on after, in the direction of the listing.
	After   string
	Reverse bool
}

// bounds returns the first key that r may hold, and the first beyond it.
func (r Range) bounds() (low, high string) {
	low, high = r.Prefix+".", r.Prefix+"/"
	if r.Prefix == "" {
		low, high = "-", "{" // Around all the characters that Key uses.
	}
	switch {
	case r.After == "":
	case r.Reverse:
		high = min(high, r.After)
	default:
		low = max(low, r.After+"\x00")
	}
	return low, high
}

// A Store is safe for concurrent use. A write that returned is durable, and every later Get sees it.
// Errors that pass with time are marked as outages; a write that fails with one may have been made.
type Store interface {
	Get(ctx context.Context, key string) (Entry, error)
	// Put writes value if the key is at the expected revision, and returns the new one.
	Put(ctx context.Context, key string, value []byte, expected Revision) (Revision, error)
	// Delete removes the key if it is at the expected revision. With Any, a missing key is no error.
	Delete(ctx context.Context, key string, expected Revision) error
	// List yields entries in the byte order of their keys. The store may be used during it. A store that
	// is shared between processes may list the writes of others a moment late.
	List(ctx context.Context, r Range) iter.Seq2[Entry, error]
	Close() error
}

// Key joins parts with dots. Any text may be a part: it is escaped so that the key suits every store.
func Key(parts ...string) string {
	var key strings.Builder
	for i, part := range parts {
		if i > 0 {
			key.WriteByte('.')
		}
		if part == "" {
			key.WriteByte('=')
		}
		for _, c := range []byte(part) {
			if c == '_' || c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
				key.WriteByte(c)
			} else {
				key.WriteString("=" + hex.EncodeToString([]byte{c}))
			}
		}
	}
	return key.String()
}
