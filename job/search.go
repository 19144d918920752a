package job

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"iter"
	"regexp"
	"slices"

	"github.com/batchd/batchd/kv"
)

// varying matches a quoted value, or a number that is not part of a word.
var varying = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\B'[^']*'|` + "`[^`]*`" + `|-?\b\d+(?:[.:-]\d+)*\b`)

// Pattern returns the item's error with … in place of its quoted values and numbers, which groups the items
// that have one cause.
func (item SkippedItem) Pattern() string { return varying.ReplaceAllLiteralString(item.Error, "…") }

// mayContain passes over the stored items that cannot contain a text, which is much quicker than decoding them.
func mayContain(items iter.Seq2[kv.Entry, error], match string) iter.Seq2[kv.Entry, error] {
	wanted := traces(match)
	return func(yield func(kv.Entry, error) bool) {
		for entry, err := range items {
			has := func(trace []byte) bool { return bytes.Contains(entry.Value, trace) }
			if (err != nil || slices.ContainsFunc(wanted, has)) && !yield(entry, err) {
				return
			}
		}
	}
}

// traces returns texts of which a stored item has at least one if its error, position or bytes contain match.
func traces(match string) [][]byte {
	quoted, _ := json.Marshal(match)
	all := [][]byte{quoted[1 : len(quoted)-1]}
	// Bytes are stored in base64, where a text has three forms by where it begins in a group of three bytes.
	// The characters at its ends also depend on its neighbours.
	for lead := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, lead), match...))
		from, to := (lead*8+5)/6, (lead+len(match))*8/6
		all = append(all, []byte(encoded[from:max(from, to)]))
	}
	return all
}
