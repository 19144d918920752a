package config

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
)

// expression returns the source of an expression. A mapping or a list of them makes an object or a list.
func (d decoder) expression(n *node, f field) eval.Expr {
	var parts []string
	// The line break ends a // comment.
	part := func(n *node, f field) string { return "(" + string(d.expression(n, f)) + "\n)" }
	switch n.form {
	case listForm:
		for _, element := range n.items {
			parts = append(parts, part(element, f))
		}
		return eval.Expr("[" + strings.Join(parts, ", ") + "]")
	case mappingForm:
		for _, e := range n.entries {
			parts = append(parts, strconv.Quote(e.key.text)+": "+part(e.value, f.named(e.key)))
		}
		return eval.Expr("{" + strings.Join(parts, ", ") + "}")
	}
	if n.isEmpty() {
		d.failf(f.at, "%s has no value: write an expression, or null%s", quoted(f.key), commaHint)
	}
	if source, ok := constantSource(n); ok {
		return eval.Expr(source)
	}
	e := eval.Expr(n.text)
	if d.x == nil && !d.failed() {
		if err := e.Check(d.names); err != nil {
			d.failInExpression(n, err)
		} else {
			d.useEnv(n, e.Env())
		}
	}
	return e
}

// constantSource spells a scalar that must not be read as arithmetic: 2026-01-31 is not 1994.
func constantSource(n *node) (source string, ok bool) {
	v, ok := constant(n)
	switch _, notInt := strconv.ParseInt(n.text, 10, 64); {
	case codeNumber.MatchString(n.text) || dateOrTime.MatchString(n.text):
		return strconv.Quote(n.text), true
	case v.Kind() == item.KindNumber && notInt != nil:
		return `number("` + v.String() + `")`, ok
	}
	return string(v.AppendJSON(nil)), ok
}

const commaHint = " (inside { } or [ ], put quotes around an expression that has a comma)"

var onlyWords = regexp.MustCompile(`^[\pL_][\pL\pN_ -]*$`)

// failInExpression explains the mistakes that come from YAML's reading of the text.
func (d decoder) failInExpression(n *node, err error) {
	hint, unclosed := "", n.plain && strings.Count(n.text, "(") > strings.Count(n.text, ")")
	switch {
	case strings.ContainsAny(n.text, "“”„‘’"):
		hint = " (" + curlyQuotes + ")"
	case unclosed && n.commented:
		hint = " (YAML reads a # after a space as a comment: put quotes around the expression)"
	case unclosed:
		hint = commaHint
	case onlyWords.MatchString(n.text) && !strings.Contains(err.Error(), "did you mean"):
		message, _, _ := strings.Cut(err.Error(), " (")
		if err, hint = errors.New(message), ` (this is an expression: text needs two pairs of quotes, as in "'text'"`; d.names.Item {
			hint += ", and a field is item.NAME"
		}
		hint += ")"
	}
	d.failIn(n, err, hint)
}
