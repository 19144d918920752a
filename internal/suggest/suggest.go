// Package suggest finds the valid name that a mistyped one most likely meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// mostListed is the longest list of names that a hint spells out.
const mostListed = 12

// Nearest returns the valid name closest to name, if one is close enough to be a likely slip.
func Nearest(name string, valid []string) (nearest string, ok bool) {
	length := utf8.RuneCountInString(name)
	best := min(max(2, length/3), length-1) + 1
	for _, candidate := range slices.Sorted(slices.Values(valid)) {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); d < best {
			nearest, best, ok = candidate, d, true
		}
	}
	return nearest, ok
}

// Hint returns an ending for a message about an unknown name: ` (did you mean "table"?)`, or else a
// short list of the valid names, or else nothing.
func Hint(name string, valid []string) string {
	if nearest, ok := Nearest(name, valid); ok {
		return fmt.Sprintf(" (did you mean %q?)", nearest)
	}
	if len(valid) == 0 || len(valid) > mostListed {
		return ""
	}
	return " (choose from " + strings.Join(slices.Sorted(slices.Values(valid)), ", ") + ")"
}
