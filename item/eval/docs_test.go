package eval

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/batchd/batchd/item"
)

func TestEveryFunctionHasAWorkingExampleInTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../docs/expressions.md")
	if err != nil {
		t.Fatal(err)
	}
	it, err := item.FromJSON(regexp.MustCompile("(?s)```json(.*?)```").FindSubmatch(page)[1], nil)
	if err != nil {
		t.Fatal(err)
	}
	var examples strings.Builder
	for _, row := range regexp.MustCompile("(?m)\\| `([^`]+)` \\| `([^`]+)` \\|$").FindAllStringSubmatch(string(page), -1) {
		source, want := strings.ReplaceAll(row[1], `\|`, "|"), row[2]
		examples.WriteString(" " + source)
		p, err := Expr(source).Compile(nil)
		if err != nil {
			t.Errorf("%s: %v", source, err)
			continue
		}
		if v, err := p.Eval(it); err != nil || string(v.AppendJSON(nil)) != want {
			t.Errorf("%s: got %s, %v; want %s", source, v.AppendJSON(nil), err, want)
		}
	}
	for _, name := range slices.AppendSeq(functionNames(), maps.Keys(methods)) {
		if !regexp.MustCompile(`\b` + name + `\(`).MatchString(examples.String()) {
			t.Errorf("%s has no example", name)
		}
	}
}
