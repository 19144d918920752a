package daemon

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/batchd/batchd/daemon/control"
)

// notes holds what the list of jobs shows beyond their history: next firings, and problems.
type notes struct {
	mu      sync.Mutex
	entries map[noteKey]control.Note
}

// A noteKey has the file or the trigger that a note comes from.
type noteKey struct{ job, source string }

// set reports whether that changed the note. The zero note deletes it.
func (n *notes) set(key noteKey, note control.Note) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	changed := n.entries[key] != note
	if n.entries == nil {
		n.entries = map[noteKey]control.Note{}
	}
	if n.entries[key] = note; note == (control.Note{}) {
		delete(n.entries, key)
	}
	return changed
}

func (n *notes) all() map[string]control.Note {
	n.mu.Lock()
	defer n.mu.Unlock()
	all := map[string]control.Note{}
	for _, key := range slices.SortedFunc(maps.Keys(n.entries), func(a, b noteKey) int { return strings.Compare(a.source, b.source) }) {
		note, sum := n.entries[key], all[key.job]
		sum.Next, sum.Problem = earlier(sum.Next, note.Next), strings.TrimSpace(sum.Problem+"\n"+note.Problem)
		all[key.job] = sum
	}
	return all
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// report logs a problem when it first appears, and shows it with its job until it is reported as "".
func (d *daemon) report(key noteKey, message, problem string) {
	if d.notes.set(key, control.Note{Problem: problem}) && problem != "" {
		d.log.Error().Str("job", key.job).Str("error", problem).Msg(message)
	}
}
