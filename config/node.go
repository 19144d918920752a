package config

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

type form int

const (
	scalarForm form = iota
	listForm
	mappingForm
)

// A node is a YAML value with its aliases expanded. A scalar stays text until its use gives it a type.
type node struct {
	position
	form form
	text string
	// plain says that a scalar has no quotes, block that it follows | or >, and commented that # ends it.
	plain, block, commented bool
	// flow says that a mapping is written in { }.
	flow    bool
	items   []*node
	entries []entry
}

type entry struct{ key, value *node }

// isEmpty reports whether a key was given no value at all.
func (n *node) isEmpty() bool { return n.plain && n.text == "" }

func (n *node) isNull() bool {
	return n.plain && slices.Contains([]string{"", "~", "null", "Null", "NULL"}, n.text)
}

// find returns the zero entry if a mapping lacks the key.
func (n *node) find(key string) entry {
	for _, e := range n.entries {
		if e.key.text == key {
			return e
		}
	}
	return entry{}
}

func (n *node) has(key string) bool { return n.find(key).key != nil }

func (n *node) describe() string {
	switch {
	case n.form == listForm:
		return "a list"
	case n.form == mappingForm:
		return "a mapping"
	case n.isNull():
		return "empty"
	}
	return "a single value"
}

// An expander makes nodes within the limits of a file.
type expander struct {
	decoder
	values, bytes int
	exceeded      bool
}

func (e *expander) expand(y *yaml.Node, depth int) *node {
	n := &node{position: position{y.Line, y.Column}}
	e.values, e.bytes = e.values+1, e.bytes+len(y.Value)
	switch {
	case e.exceeded || e.failed():
	case depth > maxDepth:
		e.exceeded = true
		e.failf(n.position, "values nest more than %d deep, or an alias is inside its own anchor", maxDepth)
	case e.values > maxValues || e.bytes > maxTextBytes:
		e.exceeded = true
		e.failf(n.position, "with its aliases expanded, the file has over %d values or %d MiB of text", maxValues, maxTextBytes>>20)
	case y.Kind == yaml.AliasNode:
		return e.expand(y.Alias, depth+1)
	case e.isTagged(y):
		e.failf(n.position, "YAML reads a leading ! as a tag: put quotes around the value, or write not in an expression")
	case y.Kind == yaml.SequenceNode:
		n.form = listForm
		for _, element := range y.Content {
			n.items = append(n.items, e.expand(element, depth+1))
		}
	case y.Kind == yaml.MappingNode:
		n.form, n.flow, n.entries = mappingForm, y.Style&yaml.FlowStyle != 0, e.entries(y, depth+1)
	default:
		e.scalar(y, n)
	}
	return n
}

// isTagged reports any tag but !!str. The parser drops a lone !, which would turn a condition into its opposite.
func (e *expander) isTagged(y *yaml.Node) bool {
	if y.Style&yaml.TaggedStyle != 0 {
		return y.Tag != "!!str"
	}
	return y.Kind == yaml.ScalarNode && strings.HasPrefix(e.from(position{y.Line, y.Column}, 1), "!")
}

var (
	inCurlyQuotes = regexp.MustCompile(`^[“”„‘’].*[“”‘’"']$`)
	oddSpaceAtEnd = regexp.MustCompile(`^[\x{A0}\x{200B}\x{202F}\x{3000}\x{FEFF}]|[\x{A0}\x{200B}\x{202F}\x{3000}\x{FEFF}]$`)
)

func (e *expander) scalar(y *yaml.Node, n *node) {
	n.text, n.commented = y.Value, y.LineComment != ""
	n.plain, n.block = y.Style&^yaml.FlowStyle == 0, y.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
	e.secrets.AddPasswords(n.text)
	switch {
	case n.plain && inCurlyQuotes.MatchString(n.text):
		e.failf(n.position, curlyQuotes)
	case n.plain && oddSpaceAtEnd.MatchString(n.text):
		e.failf(n.position, "this text begins or ends with a non-breaking or invisible space: type a plain one, or use quotes")
	}
}

// entries puts the keys that << merges in its place, but for those that the mapping has itself.
func (e *expander) entries(y *yaml.Node, depth int) (entries []entry) {
	var written []entry
	seen := map[string]*node{}
	for pair := range slices.Chunk(y.Content, 2) {
		key, value := e.expand(pair[0], depth), e.expand(pair[1], depth)
		switch first := seen[key.text]; {
		case e.exceeded || e.failed():
			return nil
		case key.form != scalarForm:
			e.failf(key.position, "a key must be text, not %s (to fill in a value, write ${…})", key.describe())
		case first != nil:
			e.failf(key.position, "duplicate key %s: it is also on line %d", quoted(key.text), first.line)
		default:
			seen[key.text], written = key, append(written, entry{key, value})
		}
	}
	for _, own := range written {
		if !own.key.plain || own.key.text != "<<" {
			entries = append(entries, own)
			continue
		}
		for _, merged := range own.value.elements() {
			if merged.form != mappingForm {
				e.failf(own.key.position, "<< merges a mapping, not %s", merged.describe())
			}
			for _, inherited := range merged.entries {
				if seen[inherited.key.text] == nil {
					seen[inherited.key.text], entries = inherited.key, append(entries, inherited)
				}
			}
		}
	}
	return entries
}

// elements takes anything but a list as a list of one, and nothing as a list of none.
func (n *node) elements() []*node {
	if n.form == listForm || n.isEmpty() {
		return n.items
	}
	return []*node{n}
}
