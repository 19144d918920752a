package config

import (
	"reflect"

	"github.com/batchd/batchd/item/eval"
)

// processorSpec documents the keys of a processor, which has exactly one of them.
type processorSpec struct {
	Filter  eval.Expr   `yaml:"filter" doc:"Drops the item when false or null."`
	Require eval.Expr   `yaml:"require" doc:"Makes it a bad item when false or null."`
	Map     replacement `yaml:"map" doc:"Replaces the item with these fields in this order, or with the value of one expression."`
	Set     assignments `yaml:"set" doc:"Adds or replaces fields. Each expression sees the item as it was before."`
}

// replacement stands for the value of map.
type replacement struct{}

type processor struct{ eval.Stage }

func (p *processor) decode(d decoder, n *node, _ field) {
	e, ok := d.choice(n, "process", keysOf(fieldsOf(reflect.TypeFor[processorSpec]())))
	if !ok {
		return
	}
	d.names.Item = true
	f := field{}.named(e.key)
	expression, fields := later[eval.Expr]{e.value, f}, later[assignments]{e.value, f}
	switch {
	case f.key == "filter":
		p.Stage = eval.Filter(expression.get(d))
	case f.key == "require":
		p.Stage = eval.Require(expression.get(d))
	case f.key == "set":
		p.Stage = eval.Set(fields.get(d).list()...)
	case e.value.form == mappingForm:
		p.Stage = eval.Map(fields.get(d).list()...)
	case e.value.form == listForm:
		for _, element := range e.value.items {
			if element.form == mappingForm {
				d.failf(element.position, "the fields of map are a mapping, not a list: leave out the -")
				return
			}
		}
		p.Stage = eval.MapTo(d.expression(e.value, f))
	default:
		p.Stage = eval.MapTo(expression.get(d))
	}
}

// assignments are a mapping of names to expressions, in the order of the file.
type assignments []assignment

type assignment struct {
	eval.Assignment
	at position
}

func (as *assignments) decode(d decoder, n *node, f field) {
	if n.isNull() || n.form == mappingForm && len(n.entries) == 0 {
		d.failf(f.at, "%s is empty: give it names and expressions", f.key)
	}
	for _, e := range d.mapping(n, f) {
		*as = append(*as, assignment{eval.Assignment{Name: e.key.text, Expr: d.expression(e.value, f.named(e.key))}, e.key.position})
	}
}

func (as assignments) list() (list []eval.Assignment) {
	for _, a := range as {
		list = append(list, a.Assignment)
	}
	return list
}
