package stream

import (
	"slices"
	"strings"
)

// filterCovers reports whether wide matches every subject that narrow does. It is asked of each message,
// so it does not allocate.
func filterCovers(wide, narrow string) bool {
	for wide != ">" {
		w, wideRest, wideGoesOn := strings.Cut(wide, ".")
		n, narrowRest, narrowGoesOn := strings.Cut(narrow, ".")
		if n == ">" || w != "*" && w != n || wideGoesOn != narrowGoesOn {
			return false
		}
		if !wideGoesOn {
			break
		}
		wide, narrow = wideRest, narrowRest
	}
	return true
}

// filtersMeet reports whether some subject matches both filters.
func filtersMeet(one, other string) bool { return commonFilter(one, other) != "" }

// commonFilter returns the filter of the subjects that match both, or "" if there are none.
func commonFilter(one, other string) string {
	a, b := strings.Split(one, "."), strings.Split(other, ".")
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == ">":
			return strings.Join(append(a[:i], b[i:]...), ".")
		case b[i] == ">":
			return strings.Join(a, ".")
		case a[i] == "*":
			a[i] = b[i]
		case b[i] != "*" && a[i] != b[i]:
			return ""
		}
	}
	if len(a) != len(b) {
		return ""
	}
	return strings.Join(a, ".")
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
