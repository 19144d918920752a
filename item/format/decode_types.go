package format

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/item"
)

// A parser reads the text of a typed field, which is not empty and has no space around it.
type parser func(text string) (item.Value, error)

func (p parser) read(text string) (item.Value, error) {
	if text = strings.TrimSpace(text); text == "" {
		return item.Value{}, nil
	}
	return p(text)
}

func checkType(kind string) error {
	kinds := []string{"text", "number", "int", "bool", "date", "time", "json"}
	if slices.Contains(kinds, kind) {
		return nil
	}
	if meant, ok := map[string]string{
		"string": "text", "integer": "int", "float": "number", "decimal": "number", "boolean": "bool",
		"timestamp": "time", "datetime": "time",
	}[kind]; ok {
		return fmt.Errorf("unknown type %q (did you mean %q?)", kind, meant)
	}
	return fmt.Errorf("unknown type %q%s", kind, suggest.Hint(kind, kinds))
}

// parser returns nil for text.
func (d *Decoder) parser(kind string) parser {
	switch kind {
	case "number":
		return numberSpelling{decimal: d.options.Decimal, doubtPoint: d.layout.DecimalComma}.number
	case "int":
		return numberSpelling{decimal: d.options.Decimal, doubtPoint: true}.int
	case "bool":
		return parseBool
	case "date":
		return (&timeSpelling{order: d.options.DateOrder}).date
	case "time":
		return (&timeSpelling{order: d.options.DateOrder, zone: d.zone}).time
	case "json":
		return func(text string) (item.Value, error) { return item.ParseJSON(view(text)) }
	}
	return nil
}

func parseBool(text string) (item.Value, error) {
	for i, word := range [...]string{"true", "false", "t", "f", "1", "0", "yes", "no", "y", "n", "on", "off"} {
		if len(word) == len(text) && strings.EqualFold(word, text) {
			return item.Bool(i%2 == 0), nil
		}
	}
	return item.Value{}, notA("boolean such as true, no or 1", text)
}

func notA(what, text string) error {
	return fmt.Errorf("%.40q is not a %s (if it stands for no value, list it in nulls)", text, what)
}

// plainSigns puts ASCII in the place of full-width figures and typographic signs.
func plainSigns(text string) string {
	if utf8.RuneCountInString(text) == len(text) {
		return text
	}
	return strings.Map(func(r rune) rune {
		switch r {
		case '\u00a0', '\u2009', '\u202f':
			return ' '
		case '−', '–':
			return '-'
		case '’':
			return '\''
		}
		return r
	}, width.Fold.String(text))
}

// countDigits returns the number of digits that text begins with.
func countDigits(text string) int {
	n := 0
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return n
}
