package file

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzJournal checks that any bytes are refused by name, or give a manifest that can be stored and read again.
func FuzzJournal(f *testing.F) {
	const first = `{"version":1,"checkpoint":{"key":"k"},"files":{"a":{"size":2}}}` + "\n"
	const change = `{"checkpoint":{"serial":1},"files":{"a":{"size":4}},"extents":[{"name":"a","offset":2,"length":2}]}` + "\n"
	const settled = `{"settled":true}` + "\n"
	for _, seed := range []string{"", first, first + change, first + change + settled, first + change[:20], first + "\x00\n" + change + settled, `{"version":2}`} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), manifestName)
	f.Fuzz(func(t *testing.T, journal string) {
		if err := os.WriteFile(path, []byte(journal), 0o666); err != nil {
			t.Fatal(err)
		}
		m, _, err := readJournal(path)
		if err != nil {
			if !strings.Contains(err.Error(), path) {
				t.Errorf("the error does not name the file: %v", err)
			}
			return
		}
		if _, err := writeJournal(path, m); err != nil {
			t.Fatal(err)
		}
		if again, unsettled, err := readJournal(path); err != nil || unsettled != nil || len(again.Files) != len(m.Files) {
			t.Errorf("%v became %v, with %v and %v", m, again, unsettled, err)
		}
	})
}
