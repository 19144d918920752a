package config

import (
	"slices"

	"github.com/batchd/batchd/item/eval"
)

// Outline returns the name of a file's job, and the names of the jobs that its job tasklets run, but for
// those that depend on the run. The rest of the file need not be valid, nor its variables set.
func Outline(path string) (name string, children []string, err error) {
	d := Loader{}.decoder(path)
	root := d.parse()
	if len(d.faults) > 0 {
		return "", nil, joined(d.faults)
	}
	name = defaultName(path)
	if e := root.find("name"); e.key != nil {
		name = later[string]{e.value, field{}.named(e.key)}.get(d)
	}
	if err := joined(append(d.faults, d.unset...)); err != nil {
		return "", nil, err
	}
	return name, d.children(nil, root.under("steps"), root.under("on_failure")), nil
}

// children adds to names the jobs that steps, or lists of them, run.
func (d decoder) children(names []string, steps ...*node) []string {
	for _, s := range steps {
		if names = d.children(names, s.items...); s.has("parallel") {
			names = d.children(names, s.under("parallel"))
		}
		child := s.under("tasklet").under("job")
		if child.form == mappingForm {
			child = child.under("name")
		}
		if name, known := d.render(child, eval.AsText); known && name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// under returns the value of a key, which is empty if the key is not there.
func (n *node) under(key string) *node {
	if e := n.find(key); e.key != nil {
		return e.value
	}
	return &node{position: n.position, plain: true}
}
