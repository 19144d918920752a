package file

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/batchd/batchd/step"
)

const fileSetKey = step.Key[fileSet]("files")

const (
	// With these, a name passes the filter by chance about once in a hundred million times.
	filterBytesPerFile, filterProbes = 5, 16
	minFilterBytes, maxFilterBytes   = 64, 32 << 10
)

// A fileSet fixes which files a glob matched, in bounded space. A Bloom filter picks them out of a later
// listing, and a sum of their names proves the pick right.
type fileSet struct {
	Format int     `json:"format"`
	Path   string  `json:"path"`
	Sum    nameSum `json:"sum"`
	// Newest is the last change to any of the files.
	Newest time.Time `json:"newest"`
	Filter []byte    `json:"filter"`
}

// A nameSum stands for a set of names.
type nameSum struct {
	Count int    `json:"count"`
	Hash  uint64 `json:"hash,string"`
}

func sumOfNames(files []inputFile) (sum nameSum) {
	for _, file := range files {
		hash, _ := hashName(file.name)
		sum = nameSum{sum.Count + 1, sum.Hash + hash}
	}
	return sum
}

func (s nameSum) without(name string) nameSum {
	hash, _ := hashName(name)
	return nameSum{s.Count - 1, s.Hash - hash}
}

func hashName(name string) (uint64, uint64) {
	digest := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(digest[:]), binary.BigEndian.Uint64(digest[8:])
}

func newFileSet(path string, files []inputFile) fileSet {
	set := fileSet{Format: readFormat, Path: path, Sum: sumOfNames(files)}
	set.Filter = make([]byte, min(max(filterBytesPerFile*len(files), minFilterBytes), maxFilterBytes))
	for _, file := range files {
		for i, bit := range set.probes(file.name) {
			set.Filter[i] |= bit
		}
		if file.Modified.After(set.Newest) {
			set.Newest = file.Modified
		}
	}
	return set
}

func (s fileSet) probes(name string) iter.Seq2[int, byte] {
	return func(yield func(int, byte) bool) {
		random := rand.NewPCG(hashName(name))
		for range filterProbes {
			bit := random.Uint64() % uint64(8*len(s.Filter))
			if !yield(int(bit/8), 1<<(bit%8)) {
				return
			}
		}
	}
}

// mayHold is true of every file of the set. The zero set, of a path that is no glob, may hold any.
func (s fileSet) mayHold(name string) bool {
	if len(s.Filter) == 0 {
		return true
	}
	for i, bit := range s.probes(name) {
		if s.Filter[i]&bit == 0 {
			return false
		}
	}
	return true
}

// exact reports whether the filter has the room to be trusted on its own.
func (s fileSet) exact() bool { return filterBytesPerFile*s.Sum.Count <= maxFilterBytes }

// confirm returns those of files that make up the sum. What passed a full filter by chance is told by
// being newer than the set.
func (s fileSet) confirm(files []inputFile, sum nameSum) ([]inputFile, error) {
	if sumOfNames(files) == sum {
		return files, nil
	}
	if missing := sum.Count - len(files); missing > 0 {
		return nil, fmt.Errorf("%d of the files that matched %s when the step began are gone, and were not read: "+
			"put them back (an empty file passes one over), %s", missing, s.Path, startAnew)
	}
	files = slices.DeleteFunc(files, func(file inputFile) bool { return file.Modified.After(s.Newest) })
	if sumOfNames(files) == sum {
		return files, nil
	}
	return nil, fmt.Errorf("the files that matched %s when the step began cannot be told from those that came later: "+
		"move the later ones away, %s", s.Path, startAnew)
}
