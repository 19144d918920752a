package suggest_test

import (
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/suggest"
)

func TestHintNamesTheNearestOrListsAFew(t *testing.T) {
	few := []string{"url", "table", "mode"}
	for _, c := range []struct {
		name  string
		valid []string
		want  string
	}{
		{"tabel", few, ` (did you mean "table"?)`},
		{"URL", few, ` (did you mean "url"?)`},
		{"x", few, " (choose from mode, table, url)"},
		{"zebra", strings.Split("abcdefghijklm", ""), ""},
		{"", nil, ""},
	} {
		if got := suggest.Hint(c.name, c.valid); got != c.want {
			t.Errorf("%q: got %q, want %q", c.name, got, c.want)
		}
	}
}
