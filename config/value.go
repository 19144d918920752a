package config

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
)

// ofRun errs towards a match: a template that it matches is filled in only when its step starts.
var ofRun = regexp.MustCompile(`\$\{(?:[^}]*|(?s:.*["'{].*))(?:^|\b)(?:params|context|steps|run|partition|now)\b`)

// checkTemplate checks a template at load, and reports whether its text can be had now.
func (d decoder) checkTemplate(n *node, use eval.Use) (known bool) {
	if d.x != nil || !strings.Contains(n.text, "${") {
		return true
	}
	t := eval.Template(n.text)
	if !d.inRun && variableOfRun.MatchString(n.text) {
		d.failf(n.position, "this value is needed before a run starts, so its ${…} may use only env")
		return false
	}
	if err := t.Check(d.names, use); err != nil {
		d.failIn(n, err, "")
		return false
	}
	d.addDerived(n.text, use)
	return d.useEnv(n, t.Env()) && (!d.inRun || !ofRun.MatchString(n.text))
}

var variableOfRun = regexp.MustCompile(`\$\{(?:[^}"']*[^\w.}"'])?(?:params|context|steps|run|partition)\b`)

// useEnv notes the variables of a scalar as secrets, and reports whether those that it needs are set.
func (d decoder) useEnv(n *node, variables []eval.EnvVar) (set bool) {
	set = true
	for _, variable := range variables {
		value, ok := os.LookupEnv(variable.Name)
		if d.addVariable(variable.Name, value); !ok && !variable.Optional {
			set = false
			d.unset = append(d.unset, d.errorAt(d.inside(n, variable.Offset), "the environment variable "+variable.Name+" is not set"))
		}
	}
	return set
}

func (d decoder) failIn(n *node, err error, hint string) {
	at := n.position
	if located, ok := errors.AsType[*eval.Error](err); ok {
		at = d.inside(n, located.Offset)
	}
	d.failf(at, "%v%s", err, hint)
}

func (d decoder) render(n *node, use eval.Use) (text string, known bool) {
	if !strings.Contains(n.text, "${") {
		return n.text, true
	}
	if d.names.Item = false; !d.checkTemplate(n, use) {
		return "", false
	}
	text, err := eval.Template(n.text).Render(d.x, use)
	if err != nil {
		d.failIn(n, err, "")
	} else if d.x == nil {
		d.secrets.AddPasswords(text)
	}
	return text, err == nil
}

var (
	// A number with a leading zero or + is a code or a telephone number, and JSON could not keep its digits.
	codeNumber = regexp.MustCompile(`^(?:\+[0-9]+|-?0[0-9]+)(?:\.[0-9]+)?$`)
	dateOrTime = regexp.MustCompile(`^[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[Tt ][0-9][0-9:.]*(?: ?(?:Z|[+-][0-9:]+))?)?$`)
)

// constant returns the value of a scalar that YAML reads as null, a boolean or a number.
func constant(n *node) (_ item.Value, ok bool) {
	switch {
	case !n.plain || codeNumber.MatchString(n.text):
		return item.Value{}, false
	case n.isNull():
		return item.Value{}, true
	case strings.EqualFold(n.text, "true") || strings.EqualFold(n.text, "false"):
		return item.Bool(strings.EqualFold(n.text, "true")), true
	}
	number, err := item.Number(n.text)
	return number, err == nil
}

// value reads any YAML value, whose text may hold ${…}.
func (d decoder) value(n *node) item.Value {
	var values []item.Value
	switch n.form {
	case listForm:
		for _, element := range n.items {
			values = append(values, d.value(element))
		}
		return item.List(values)
	case mappingForm:
		shape := &item.Shape{}
		for _, e := range n.entries {
			shape.Names, values = append(shape.Names, e.key.text), append(values, d.value(e.value))
		}
		return item.Object(shape, values)
	}
	if v, ok := constant(n); ok {
		return v
	}
	if d.names.Item = false; !strings.Contains(n.text, "${") || !d.checkTemplate(n, eval.AsText) {
		return item.Text(n.text)
	}
	v, err := eval.Template(n.text).Value(d.x)
	if err != nil {
		d.failIn(n, err, "")
	}
	return v
}

// values reads a list, or an expression that gives one, with or without ${ } around it.
func (d decoder) values(n *node, f field) []item.Value {
	var list item.Value
	switch {
	case n.form == mappingForm || n.isNull():
		d.failf(f.at, "%s must be a list or an expression, but is %s", f.key, n.describe())
		return nil
	case n.form == listForm || strings.HasPrefix(n.text, "${"):
		list = d.value(n)
	case d.x == nil:
		d.expression(n, f)
	default:
		var err error
		if list, err = eval.Expr(n.text).Value(d.x); err != nil {
			d.failIn(n, err, "")
			return nil
		}
	}
	if list.Kind() == item.KindList {
		return slices.Collect(list.Elements())
	}
	if _, isConstant := constant(n); d.x != nil || isConstant {
		d.failf(n.position, "%s must be a list, and %s does not give one", f.key, quoted(n.text))
	}
	d.unknown = append(d.unknown, f.key)
	return nil
}
