package eval_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

func pipeline(t *testing.T, stages ...eval.Stage) *eval.Pipeline {
	t.Helper()
	p, err := eval.Compile(execution(), stages...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// expectOutput processes an item, checks the JSON of the result, and returns its shape.
func expectOutput(t *testing.T, p *eval.Pipeline, in item.Item, want string) *item.Shape {
	t.Helper()
	out, err := p.Process(t.Context(), in)
	if got := string(out.AppendJSON(nil)); err != nil || got != want || out.Meta() != in.Meta() {
		t.Errorf("got %s, %v; want %s with the same meta", got, err, want)
	}
	shape, _, _ := out.Row()
	return shape
}

func TestFilterDropsAndRequireRefuses(t *testing.T) {
	p := pipeline(t, eval.Filter("item.keep"), eval.Require("item.n > 0"))
	expectOutput(t, p, message(t, `{"keep": true, "n": 1.0}`), `{"keep": true, "n": 1.0}`)
	for _, doc := range []string{`{"keep":false}`, `{}`} {
		if _, err := p.Process(t.Context(), message(t, doc)); !errors.Is(err, step.ErrFilter) {
			t.Errorf("%s: got %v", doc, err)
		}
	}
	for doc, want := range map[string]string{
		`{"keep":"yes"}`: `filter: item.keep: expected true or false, not the text "yes"`,
		`{"keep":true}`:  "require: item.n > 0: not met",
	} {
		if _, err := p.Process(t.Context(), message(t, doc)); step.ClassOf(err) != step.ClassBad || err.Error() != want {
			t.Errorf("%s: got %v", doc, err)
		}
	}
}

func TestMapYieldsRowsOfOneDeclaredShape(t *testing.T) {
	for _, stage := range []eval.Stage{eval.Map(assign("b", "item.a.x", "seq", "meta.sequence")...), eval.MapTo("{b: item.a.x, seq: meta.sequence}")} {
		p := pipeline(t, stage)
		first := expectOutput(t, p, message(t, `{"a":{"x":1.10}}`), `{"b":1.10,"seq":42}`)
		if second := expectOutput(t, p, message(t, `{}`), `{"b":null,"seq":42}`); first != second || !first.Declared || first.Untyped {
			t.Errorf("shapes %+v and %+v", first, second)
		}
	}
}

func TestSetKeepsOrderDigitsAndShapes(t *testing.T) {
	p := pipeline(t, eval.Set(assign("b", "item.b * 2", "was", "item.b")...))
	first := expectOutput(t, p, message(t, `{"z":1.10,"b":0,"e":"\u00e9","b":2}`), `{"z":1.10,"b":4,"e":"\u00e9","was":2}`)
	expectOutput(t, p, message(t, `{"was":1}`), `{"was":null,"b":null}`)
	if again := expectOutput(t, p, message(t, `{"z":0,"b":1,"e":0}`), `{"z":0,"b":2,"e":0,"was":1}`); again != first || first.Declared {
		t.Errorf("shapes %+v and %+v", first, again)
	}
	if _, err := p.Process(t.Context(), message(t, `[1]`)); step.ClassOf(err) != step.ClassBad {
		t.Errorf("set on a list: %v", err)
	}
}

func TestStagesSeeTheOutputOfEarlierOnes(t *testing.T) {
	p := pipeline(t, eval.Map(assign("o", "{n: item.n + 1}")...), eval.Filter("item.o.n == 2"), eval.Set(assign("m", "item.n")...), eval.MapTo("[item]"))
	expectOutput(t, p, message(t, `{"n":1}`), `[{"o":{"n":2},"m":null}]`)
}

func TestCellsStayUntypedAndMatchLoosely(t *testing.T) {
	row := item.Row(&item.Shape{Names: []string{"Unit Price", "Zip"}, Untyped: true}, []item.Value{item.Text("1.5"), item.Text("00501")}, nil)
	for want, stage := range map[string]eval.Stage{
		`{"z":"00501"}`:                    eval.Map(assign("z", "item.zip")...),
		`{"p":"1.5"}`:                      eval.MapTo("{p: item.unit_price}"),
		`{"Zip":"00501"}`:                  eval.MapTo(`omit(item, "unit_price")`),
		`{"unit_price":1.5,"Zip":"00501"}`: eval.Set(assign("unit_price", "number(item.unit_price)")...),
	} {
		if shape := expectOutput(t, pipeline(t, stage), row, want); !shape.Untyped {
			t.Errorf("%s is typed", want)
		}
	}
}

func TestUnseenNamesFieldsThatNoItemHad(t *testing.T) {
	p := pipeline(t, eval.Filter(`item.stauts != "x"`), eval.Map(assign("a", "item.c.id", "b", `item["No Such"]`, "c", "item.late", "d", "item.none")...))
	if unseen := p.Unseen(); len(unseen) != 0 {
		t.Errorf("before any item: %q", unseen)
	}
	expectOutput(t, p, message(t, `{"c":{},"none":null}`), `{"a":null,"b":null,"c":null,"d":null}`)
	expectOutput(t, p, message(t, `{"late":1}`), `{"a":null,"b":null,"c":1,"d":null}`)
	if got, want := strings.Join(p.Unseen(), " "), `item.c.id item.stauts item["No Such"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestProgramTestsConditionsAndKnowsUnseenFields(t *testing.T) {
	p, err := eval.Expr("item.delted").Compile(nil)
	if err != nil {
		t.Fatal(err)
	}
	if ok, err := p.Test(message(t, `{"deleted":true}`)); ok || err != nil || fmt.Sprint(p.Unseen()) != "[item.delted]" {
		t.Errorf("got %v, %v, with %q unseen", ok, err, p.Unseen())
	}
	if ok, err := eval.Expr("steps.load.written > 0").Test(execution()); !ok || err != nil {
		t.Errorf("got %v, %v", ok, err)
	}
}

func TestWideItemsKeepEveryField(t *testing.T) {
	doc, fields := wideObject(200)
	expectOutput(t, pipeline(t, eval.Map(fields...)), message(t, doc), doc)
	expectOutput(t, pipeline(t, eval.Set(fields[100:]...)), message(t, doc), doc)
}

func TestPipelineIsSafeForConcurrentUse(t *testing.T) {
	p := pipeline(t, eval.Set(assign("sum", "let n = item.n; sum([n, n])")...), eval.MapTo("item.sum"))
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for n := range 500 {
				expectOutput(t, p, message(t, fmt.Sprintf(`{"n":%d,"f%d":0}`, n, (n+worker)%3)), fmt.Sprint(2*n))
				p.Unseen()
			}
		})
	}
	workers.Wait()
}
