package stream

import (
	"slices"
	"strings"
)

// filterCovers reports whether wide matches every subject that narrow does.
func filterCovers(wide, narrow string) bool {
	w, n := strings.Split(wide, "."), strings.Split(narrow, ".")
	for i := range min(len(w), len(n)) {
		if w[i] == ">" {
			return true
		}
		if n[i] == ">" || w[i] != "*" && w[i] != n[i] {
			return false
		}
	}
	return len(w) == len(n)
}

// filtersMeet reports whether some subject matches both filters.
func filtersMeet(one, other string) bool {
	a, b := strings.Split(one, "."), strings.Split(other, ".")
	for i := range min(len(a), len(b)) {
		if a[i] == ">" || b[i] == ">" {
			return true
		}
		if a[i] != "*" && b[i] != "*" && a[i] != b[i] {
			return false
		}
	}
	return len(a) == len(b)
}

func anyFilterCovers(filters []string, narrow string) bool {
	return slices.ContainsFunc(filters, func(wide string) bool { return filterCovers(wide, narrow) })
}

// minimalFilters sorts filters and drops those that another covers, which a server would refuse. No
// filters at all stand for every subject.
func minimalFilters(filters []string) []string {
	distinct := slices.Compact(slices.Sorted(slices.Values(filters)))
	var kept []string
	for _, filter := range distinct {
		if !slices.ContainsFunc(distinct, func(wide string) bool { return wide != filter && filterCovers(wide, filter) }) {
			kept = append(kept, filter)
		}
	}
	if len(kept) == 0 {
		return []string{">"}
	}
	return kept
}
