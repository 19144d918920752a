package format

import (
	"fmt"
	"slices"

	"github.com/batchd/batchd/item"
)

// mostForms bounds what a decoder remembers of objects whose names keep changing.
const mostForms = 32

// objects is the state of a decoder that gives types to the fields of JSON.
type objects struct {
	// parsers holds the typed fields that have been seen, by their key in Types.
	parsers map[string]fieldParser
	forms   []objectForm
	names   []string
	values  []item.Value
}

// An objectForm is a list of names, with the type of each.
type objectForm struct {
	shape  *item.Shape
	fields []fieldParser
}

type fieldParser struct {
	kind  string // Empty for a field with no type.
	parse parser
}

func (d *Decoder) jsonItem(data string, meta *item.Meta) (item.Item, error) {
	document, err := item.FromJSON(view(data), meta)
	if err != nil || len(d.typed) == 0 {
		return document, err
	}
	object, o := document.Value(), &d.objects
	if object.Kind() != item.KindObject {
		return item.Item{}, fmt.Errorf("types names fields, and the item is no object but %s", object.Kind())
	}
	o.names, o.values = o.names[:0], o.values[:0]
	for name, value := range object.Fields() {
		o.names, o.values = append(o.names, name), append(o.values, value)
	}
	form, values := d.formOf(o.names), d.values.take(len(o.values))
	for i, value := range o.values {
		if values[i], err = d.convertField(value, form.fields[i]); err != nil {
			return item.Item{}, fmt.Errorf("field %s: %w", o.names[i], err)
		}
	}
	return item.Row(form.shape, values, meta), nil
}

func (d *Decoder) formOf(names []string) objectForm {
	o := &d.objects
	for _, form := range o.forms {
		if slices.Equal(form.shape.Names, names) {
			return form
		}
	}
	if o.parsers == nil {
		o.parsers = map[string]fieldParser{}
	}
	form := objectForm{&item.Shape{Names: slices.Clone(names)}, make([]fieldParser, len(names))}
	loose := item.Shape{Names: names, Untyped: true}
	for name, kind := range d.options.Types {
		if i := loose.Index(name); i >= 0 {
			if _, seen := o.parsers[name]; !seen {
				o.parsers[name] = fieldParser{kind, d.parser(kind)}
			}
			form.fields[i] = o.parsers[name]
		}
	}
	o.forms = append(o.forms[max(len(o.forms)+1-mostForms, 0):], form)
	return form
}

func (d *Decoder) convertField(value item.Value, p fieldParser) (item.Value, error) {
	switch kind := value.Kind(); {
	case p.kind == "" || kind == item.KindNull:
		return value, nil
	case kind == item.KindText && slices.Contains(d.options.Nulls, value.String()):
		return item.Value{}, nil
	case p.kind == "text":
		return item.Text(value.String()), nil
	case kind != item.KindText && p.kind == "json", kind == item.KindNumber && p.kind == "number":
		return value, nil
	case kind == item.KindNumber && p.kind == "int":
		return wholeNumber(value)
	}
	return p.parse.read(value.String())
}

// noteUnseenTypes stands in for the check against a header, which JSON lacks.
func (d *Decoder) noteUnseenTypes() {
	for _, name := range d.typed {
		if _, seen := d.objects.parsers[name]; !seen && len(d.objects.forms) > 0 {
			d.source.Notef("%s: types names %q, and no item had that field", d.source.Name, name)
		}
	}
}
