package config

import (
	"slices"

	"github.com/batchd/batchd/internal/conceal"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// isLiteral reports whether a list is all the author's own, with nothing from a run in it.
func isLiteral(n *node) bool {
	var depends func(*node) bool
	depends = func(n *node) bool {
		return ofRun.MatchString(n.text) || slices.ContainsFunc(n.items, depends) ||
			slices.ContainsFunc(n.entries, func(e entry) bool { return depends(e.value) })
	}
	return n.form == listForm && !depends(n)
}

func (d decoder) partitions(given later[[]item.Value], literal bool) (partitions []step.Partition) {
	seen := map[string]bool{}
	for _, v := range given.get(d) {
		name := v.String()
		if name == "" || seen[name] {
			d.failf(given.position, "partition has the value %s twice, or an empty one", quoted(name))
			break
		}
		if len(conceal.Passwords(name)) > 0 {
			d.failf(given.position, "partition has a password in a value, which names it in logs and history: list names, and pick each URL by its name")
			break
		}
		seen[name] = true
		partitions = append(partitions, step.Partition{Name: name, Value: v.AppendJSON(nil), Literal: literal})
	}
	return partitions
}
