package eval_test

import (
	"errors"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

func render(t *testing.T, template eval.Template, use eval.Use, v string) (string, error) {
	t.Helper()
	r, err := template.Compile(execution(), use)
	if err != nil {
		return "", err
	}
	return r.Render(message(t, `{"v":`+string(item.Text(v).AppendJSON(nil))+`,"ms":1769891400000}`))
}

func TestTemplatesFillInWhatIsSafe(t *testing.T) {
	t.Setenv("EVAL_BASE", "https://h/a.b")
	for _, c := range []struct {
		template eval.Template
		use      eval.Use
		v, want  string
	}{
		{`$5 $${item.v} ${{a: "}"}.a}${'\''}${item.no}${[1]}`, eval.AsText, "", `$5 ${item.v} }'[1]`},
		{`${run.error}`, eval.AsText, "", "it broke\nbadly"},
		{`../out/${item.v}.csv`, eval.AsPath, "서울 1.5", "../out/서울 1.5.csv"},
		{`out/a${item.v}.csv`, eval.AsPath, "", "out/a.csv"},
		{`${params.dir}`, eval.AsPath, "", "/in/*.csv"},
		{`${env.EVAL_BASE}/${params.day.Format("2006/01")}`, eval.AsPath, "", "https://h/a.b/2026/01"},
		{`${fromUnixMilli(item.ms).Format("2006/01/02")}/x`, eval.AsPath, "", "2026/01/31/x"},
		{`${item.v == "" ? "a/b" : "c"}/${{k: "d/e"}[item.v + "k"]}`, eval.AsPath, "", "a/b/d/e"},
		{`copy.${meta.subject}.${item.v}`, eval.AsSubject, "kr", "copy.orders.eu.new.kr"},
		{`${replace(meta.subject, "orders.", "clean.")}`, eval.AsSubject, "", "clean.eu.new"},
		{`${item.v}`, eval.AsHeader, "a: b/c", "a: b/c"},
		{`${env.EVAL_BASE}/${item.v}?q=${item.v}`, eval.AsURL, "a/ &+#", "https://h/a.b/a%2F%20%26%2B%23?q=a%2F%20%26%2B%23"},
		{`/x?to=/${item.v}`, eval.AsURL, "", "/x?to=/"},
		{`/${meta.time.In("Asia/Seoul").Format("2006/01 -07")}`, eval.AsURL, "", "/2026/02%20%2B09"},
		{`select ${env.EVAL_UNSET ?? "1"}, ${run.attempt}`, eval.AsSQL, "", "select 1, 2"},
	} {
		if got, err := render(t, c.template, c.use, c.v); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.template, got, err, c.want)
		}
	}
}

func TestItemsCannotChangeTheStructure(t *testing.T) {
	for _, c := range []struct {
		template eval.Template
		use      eval.Use
		values   []string
	}{
		{`${item.v}/x`, eval.AsPath, []string{"a/b", `a\b`, "..", ".", "", "a\x00", "*", "a?", "[a]", "{a,b}"}},
		{`out/${item.v}${item.v}/x`, eval.AsPath, []string{"."}},
		{`${params.dir + item.v}`, eval.AsPath, []string{"/x"}},
		{`${let a = [item.v]; join(map(a, #))}`, eval.AsPath, []string{"a/b"}},
		{`${meta.time.Format(item.v)}`, eval.AsPath, []string{"/2006"}},
		{`out/${item.no}.csv`, eval.AsPath, []string{""}},
		{`out.${item.v}`, eval.AsSubject, []string{"a.b", "*", ">", "a b", "a\r\n", ""}},
		{`${meta.subject + item.v}`, eval.AsSubject, []string{".x"}},
		{`${replace(meta.subject, "eu", "")}`, eval.AsSubject, []string{""}},
		{`${item.v}`, eval.AsHeader, []string{"a\nB: c", "a\r"}},
		{`https://h/users/${item.v}?x`, eval.AsURL, []string{"..", ".", ""}},
	} {
		for _, v := range c.values {
			if got, err := render(t, c.template, c.use, v); step.ClassOf(err) != step.ClassBad {
				t.Errorf("%s with %q: got %q, %v", c.template, v, got, err)
			}
		}
	}
}

func TestDataOfTheRunIsGuardedBeforeAnyItem(t *testing.T) {
	for template, use := range map[eval.Template]eval.Use{
		`${params.name}/${item.v}`: eval.AsPath, `${steps.load.result.files[0]}`: eval.AsPath, `${params.dir}`: eval.AsSubject,
		`a.${partition}`: eval.AsSubject, `${run.error}`: eval.AsHeader, `${context.none}`: eval.AsURL,
	} {
		if _, err := template.Compile(execution(), use); err == nil || step.ClassOf(err) == step.ClassBad {
			t.Errorf("%s: got %v", template, err)
		}
	}
	x := execution()
	x.Partition.Literal = true
	if got, err := eval.Template(`a.${partition}`).Render(x, eval.AsSubject); err != nil || got != "a.eu.west" {
		t.Errorf("a literal partition gave %q, %v", got, err)
	}
}

func TestDataInSQLIsRefusedAtCheck(t *testing.T) {
	for _, source := range []string{
		"item.v", "meta.subject", "params.dir", `params.day.Format("2006")`, "context.a", "steps.load.read", "run.error", "run",
		"partition", `env.A ?? upper(params.name)`,
	} {
		mistake, ok := errors.AsType[*eval.Error](eval.Template("select ${"+source+"}").Check(allNames, eval.AsSQL))
		if !ok || mistake.Offset != len("select ") || !strings.Contains(mistake.Message, "args") {
			t.Errorf("%s: got %v", source, mistake)
		}
	}
	if err := eval.Template("t_${partition}").Check(eval.Names{Partition: true, LiteralPartition: true}, eval.AsSQL); err != nil {
		t.Error(err)
	}
}

func TestTemplateMistakesAreLocatedInTheWholeText(t *testing.T) {
	for source, at := range map[string]string{`가/${item.a}/${itme.b}`: "itme", `a ${"}"`: "${", `a${}`: "}"} {
		mistake, ok := errors.AsType[*eval.Error](eval.Template(source).Check(allNames, eval.AsText))
		if !ok || mistake.Offset != strings.Index(source, at) {
			t.Errorf("%s: got %#v", source, mistake)
		}
	}
}

func TestLoneExpressionKeepsItsType(t *testing.T) {
	for template, want := range map[eval.Template]string{`${steps.load.read}`: "5", `${steps.load.read}0`: `"50"`, `5`: `"5"`} {
		if v, err := template.Value(execution()); err != nil || string(v.AppendJSON(nil)) != want {
			t.Errorf("%s: got %v, %v", template, v, err)
		}
	}
}

func TestRendererKnowsItsFixedParts(t *testing.T) {
	for template, want := range map[eval.Template][3]string{
		`a/${params.day}/${join(map([1], #))}`: {"a/2026-01-31/1", "a/2026-01-31/1", "a/2026-01-31/1"},
		`a/${params.day}/${item.v}/${run.id}`:  {"", "a/2026-01-31/", "a/2026-01-31/*/r1"},
		`a/${now().Year()}.csv`:                {"", "a/", "a/*.csv"},
	} {
		r, err := template.Compile(execution(), eval.AsPath)
		if err != nil {
			t.Fatal(err)
		}
		text, constant := r.Constant()
		if got := [3]string{text, r.Prefix(), r.Mask("*")}; got != want || constant != (text != "") {
			t.Errorf("%s: got %q", template, got)
		}
	}
}

func FuzzGuards(f *testing.F) {
	for _, seed := range []string{"a", "..", "a/b", "a.b", "%2e", "?#", " "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, v string) {
		if got, err := render(t, "out/${item.v}/x", eval.AsPath, v); err == nil && (path.Clean(got) != got || strings.Count(got, "/") != 2) {
			t.Errorf("path %q", got)
		}
		if got, err := render(t, "a.${item.v}", eval.AsSubject, v); err == nil && (strings.Count(got, ".") != 1 || strings.ContainsAny(got, "*> \n")) {
			t.Errorf("subject %q", got)
		}
		if got, err := render(t, "https://h/${item.v}?q=${item.v}", eval.AsURL, v); err == nil {
			if u, err := url.Parse(got); err != nil || u.Query().Get("q") != string([]rune(v)) || strings.Count(got, "/") != 3 {
				t.Errorf("URL %q", got)
			}
		}
	})
}

func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{"", "a${item.v}b", `${{a: '}\''}.a}`, "$${x} $$${", "${`\\`}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if mistake, ok := errors.AsType[*eval.Error](eval.Template(source).Check(allNames, eval.AsPath)); ok && mistake.Offset > len(source) {
			t.Errorf("%q: %#v", source, mistake)
		}
		escaped := eval.Template(strings.ReplaceAll(source, "${", "$${"))
		if got, err := escaped.Render(nil, eval.AsText); err != nil || got != source {
			t.Errorf("%q became %q, %v", escaped, got, err)
		}
	})
}
