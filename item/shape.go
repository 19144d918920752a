package item

import (
	"slices"
	"strings"
)

// A Shape names the values of a row. Rows share it by pointer, so that a writer can work out its
// columns once per shape. The names are distinct, and it must not change once a row uses it.
type Shape struct {
	Names []string
	// Declared says that the job's author wrote the names.
	Declared bool
	// Untyped says that text came from cells with no type, as in CSV: empty text is then null to a
	// column that is not text.
	Untyped bool
}

// Index returns the place of a name, or -1. People type the headers of untyped rows, so there a name
// with no exact match also matches by [FoldName].
func (s *Shape) Index(name string) int {
	if i := slices.Index(s.Names, name); i >= 0 || !s.Untyped {
		return i
	}
	folded := FoldName(name)
	return slices.IndexFunc(s.Names, func(n string) bool { return FoldName(n) == folded })
}

// FoldName returns what names have in common if they differ only in letter case, or in spaces for _.
func FoldName(name string) string { return strings.ReplaceAll(strings.ToLower(name), " ", "_") }
