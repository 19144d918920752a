package eval_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

var allNames = eval.Names{Item: true, Partition: true, Params: []string{"day", "name", "dir", "zero", "age"}, Steps: []string{"load", "later"}}

func execution() *step.Execution {
	return &step.Execution{
		RunID: "r1", Attempt: 2, RunError: "it broke\nbadly",
		Params: step.Params{
			"day":  {Type: step.DateParam, Text: "2026-01-31"},
			"name": {Type: step.StringParam, Text: "../a b"},
			"dir":  {Type: step.PathParam, Text: "/in/*.csv"},
			"zero": {Type: step.IntParam, Text: "0"},
			"age":  {Type: step.DurationParam, Text: "48h0m0s"},
		},
		Partition:  &step.Partition{Name: "eu.west", Value: json.RawMessage(`"eu.west"`)},
		JobContext: step.NewContext(step.Values{"cutoff": []byte(`"2026-01-01T00:00:00Z"`), "big": []byte("9007199254740993")}),
		Steps: map[string]step.Summary{"load": {
			Counts: step.Counts{Read: 5, Written: 3}, Outcome: "EMPTY", LastSequence: 9, Result: step.Values{"files": []byte(`["a/b"]`)},
		}},
	}
}

func message(t testing.TB, doc string) item.Item {
	t.Helper()
	it, err := item.FromJSON([]byte(doc), &item.Meta{
		Subject: "orders.eu.new", Sequence: 42, Headers: map[string][]string{"Trace": {"a", "b"}},
		Time: time.Date(2026, 2, 1, 8, 0, 0, 0, time.FixedZone("", 9*3600)),
	})
	if err != nil {
		t.Fatal(err)
	}
	return it
}

const sample = `{"q":2,"p":1.10,"s":"5","nothing":null,"yes":true,"list":[3,1.5,10],"huge":1e999999999,` +
	`"at":"2026-01-31T10:00:00+09:00","o":{"a":1,"b":[2]},"이름":"\uae40","q":3}`

func evaluate(t testing.TB, source, doc string) (string, error) {
	t.Helper()
	p, err := eval.Expr(source).Compile(execution())
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	v, err := p.Eval(message(t, doc))
	return string(v.AppendJSON(nil)), err
}

func expectValues(t *testing.T, cases map[string]string) {
	t.Helper()
	for source, want := range cases {
		if err := eval.Expr(source).Check(allNames); err != nil {
			t.Errorf("%s: %v", source, err)
		} else if got, err := evaluate(t, source, sample); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", source, got, err, want)
		}
	}
}

func TestEveryOperatorAndFunctionTakesExactNumbers(t *testing.T) {
	expectValues(t, map[string]string{
		`item.q in [1, 2, 3]`: "true", `item.p in [1.1]`: "true", `item.q in 1..2`: "false",
		`-item.p`: "-1.10", `item.q % 2`: "1", `-item.q % 2`: "-1", `6 / item.q`: "2", `6 / 3`: "2", `10.00 / 4`: "2.5",
		`sum(item.list)`: "14.5", `max(item.list)`: "10", `sort(item.list)`: "[1.5,3,10]", `round(item.p, 1)`: "1.1",
		`round(item.q, 2)`: "3.00", `round(1250, -2)`: "1300", `round(-0.4)`: "0", `int(-1.9)`: "-1",
		`0.1 + 0.2 == 0.3`: "true", `1 / item.q`: "0." + strings.Repeat("3", 34), `2 ** -2`: "0.25", `2 ** 64`: "18446744073709551616",
		`9223372036854775807 + item.q`: "9223372036854775810", `context.big + 0`: "9007199254740993",
		`item.huge`: "1e999999999", `["한", 1_000.000000000000000000010][1]`: "1000.000000000000000000010", `1e3 + 1`: "1001",
	})
}

func TestAbsentFieldsAreNull(t *testing.T) {
	expectValues(t, map[string]string{
		`item.no.such[0].field`: "null", `item.q.field`: "null", `item.no + 1`: "null", `-item.no`: "null", `"a" + item.no`: "null",
		`item.no < 1`: "false", `item.no >= 1`: "false", `item.no != 1`: "true", `item.nothing == nil`: "true",
		`item.no in [1]`: "false", `1 in item.no`: "false", `item.no matches "a"`: "false", `item.no contains "a"`: "false",
		`upper(item.no)`: "null", `item.no.Format("2006")`: "null", `map(item.no, # + 1)`: "null", `item.no[1:]`: "null",
		`item.no || item.yes`: "true", `item.no ? 1 : 2`: "2", `item.no ?? item.nothing ?? 7`: "7", `item.list[9]`: "null",
		`now() - item.no`: "null", `item.no + duration("1h")`: "null", `int(" ")`: "null", `date("")`: "null",
	})
}

func TestVariablesComeFromTheRun(t *testing.T) {
	t.Setenv("EVAL_SET", "value")
	expectValues(t, map[string]string{
		`[meta.subject, meta.sequence, meta.time, meta.file]`:        `["orders.eu.new",42,"2026-01-31T23:00:00Z",null]`,
		`[meta.headers.Trace, meta.headers["No"], meta.headers]`:     `["a, b",null,{"Trace":"a, b"}]`,
		`[steps.load.written, steps.load.outcome, steps.later.read]`: `[3,"EMPTY",null]`,
		`[steps.load.result.files[0], steps.load.last_sequence]`:     `["a/b",9]`,
		`[run.id, run.attempt, partition, context.none]`:             `["r1",2,"eu.west",null]`,
		`[env.EVAL_SET, env.EVAL_UNSET ?? env.EVAL_UNSET2 ?? "d"]`:   `["value","d"]`,
		`[params.day - params.age, params.day + duration("1h")]`:     `["2026-01-29","2026-01-31T01:00:00Z"]`,
		`params.zero == 0 ? 0 : 1 / params.zero`:                     "0",
		`item.이름 == "김"`:                                             "true",
	})
}

func TestTimesCompareAsInstants(t *testing.T) {
	expectValues(t, map[string]string{
		`item.at == date("2026-01-31T01:00:00Z")`: "true", `meta.time > context.cutoff`: "true", `params.day == "2026-01-31"`: "true",
		`now() - duration("90d") < now()`: "true", `meta.time - item.at > "21h"`: "true", `duration("-0.5d1h")`: `"-13h0m0s"`,
		`date("2026-03-08T12:00:00Z").In("America/New_York").Truncate("1d")`: `"2026-03-08T00:00:00-05:00"`,
		`item.at.In("Asia/Kolkata").Truncate("1h")`:                          `"2026-01-31T06:00:00+05:30"`,
		`date("2026-01-31 10:00:00+09").UTC()`:                               `"2026-01-31T01:00:00Z"`,
		`date("2026-01-31 10 KST", "2006-01-02 15 MST", "Asia/Seoul").UTC()`: `"2026-01-31T01:00:00Z"`,
	})
}

func TestCollectionsCompareAndNest(t *testing.T) {
	expectValues(t, map[string]string{
		`item.o == {b: [2.0], a: 1}`: "true", `item.o == {a: 1}`: "false", `item.list == 3`: "false",
		`map(1..2, let n = #; map(1..n, # * n))`: "[[1],[2,4]]", `sortBy(item.list, -#, "desc")`: "[1.5,3,10]",
		`item.list[-9:-1]`: "[3,1.5]", `"가나다"[2:1]`: `""`, `len(item)`: "10", `item[lower("Q")]`: "3",
		`fromPairs([["a", 1], ["a", 2]])`: `{"a":2}`, `[max(1, min(5, item.q)), 0]`: "[3,0]",
	})
}

func TestFailuresAreBadItemsThatSayWhy(t *testing.T) {
	for source, want := range map[string]string{
		`item.s == 5`:                     `item.s == 5: cannot compare the text "5" with the number 5: give the field a type with the reader's types`,
		`item.s != 5`:                     "types",
		`4 < item.s`:                      "types",
		`item.s in [4, 5]`:                "types",
		`item.s == true`:                  "types",
		`[item.s] == [5]`:                 "types",
		`item.s * 2`:                      "types",
		`round(item.s)`:                   "types",
		`sum([item.s])`:                   "types",
		`sort([item.s, 1])`:               "types",
		`item.q / 0`:                      "division by zero",
		`item.q % 0`:                      "division by zero",
		`item.huge + 1`:                   "more than 1000 digits",
		`item.huge > 1`:                   "more than 1000 digits",
		`round(item.huge)`:                "more than 1000 digits",
		`item.q ** 999999999999`:          "more than 1000 digits",
		`item.q ** 0.5`:                   "whole number",
		`item.q..999999999999`:            "at most 1000000",
		`padLeft(item.q, 1e12, "0")`:      "16 MiB",
		`item.q && true`:                  "expected true or false, not the number 3",
		`filter(item.list, #)`:            "expected true or false",
		`map(item.o, #)`:                  "expected a list, not an object",
		`upper(item.q)`:                   "string()",
		`number(item.at)`:                 "is not a number",
		`date(item.q)`:                    "fromUnixMilli",
		`date(item.s, "02/01/2006")`:      "does not fit",
		`fromUnix(item.q * 1e12)`:         "smaller unit",
		`meta.time - date("0001-01-01")`:  "292 years",
		`meta.time.In(item.s)`:            "not a time zone",
		`date(item.s + " KST", "15 MST")`: "unknown zone",
		`"a" in item.s`:                   "use contains",
	} {
		if _, err := evaluate(t, source, sample); step.ClassOf(err) != step.ClassBad || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a bad item with %q", source, err, want)
		}
	}
}

func TestFailureOfTheJobIsNotBlamedOnItems(t *testing.T) {
	if _, err := evaluate(t, `item.q + int(params.name)`, sample); err == nil || step.ClassOf(err) == step.ClassBad {
		t.Errorf("got %v", err)
	}
}

func TestCheckLocatesMistakes(t *testing.T) {
	for _, c := range []struct{ source, at, want string }{
		{`itme.q`, "itme", `unknown variable "itme" (did you mean "item"?)`},
		{`"한글" == status`, "status", "write item.status for a field"},
		{`day`, "day", "params.day"},
		{`params.dya`, "dya", `unknown parameter "dya" (did you mean "day"?)`},
		{`steps.laod.read`, "laod", `did you mean "load"`},
		{`steps.load.writtn`, "writtn", `did you mean "written"`},
		{`meta?.subjcet`, "subjcet", `did you mean "subject"`},
		{`run["eror"]`, `"eror`, `did you mean "error"`},
		{`1 + fromUnixMillis(1)`, "fromUnix", `did you mean "fromUnixMilli"`},
		{`groupBy(item.l, #)`, "groupBy", "unknown function"},
		{`now().format("2006")`, "format", `did you mean "Format"`},
		{`item.s.upper()`, "upper", "write upper(value)"},
		{`now().Format("YYYY-MM-DD")`, "Format", "reference time"},
		{`now().In("Seoul")`, "In", "not a time zone"},
		{`item.s matches "("`, "matches", "not a regular expression"},
		{`duration("3 days")`, "duration", "not a duration"},
		{`upper()`, "upper", "takes 1 argument, not 0"},
		{`"5" == 5`, "==", "types"},
		{`item.q = 1`, "= 1", "write =="},
		{`${item.q}`, "${", "without ${"},
		{`99999999999999999999`, "9", `number("…")`},
		{`{a: 1, a: 2}`, "a: 2", "twice"},
		{`env[item.s]`, "env", "name the variable"},
		{`let item = 1; item`, "item", "already a variable"},
		{``, "", "empty"},
	} {
		mistake, ok := errors.AsType[*eval.Error](eval.Expr(c.source).Check(allNames))
		if !ok || !strings.Contains(mistake.Message, c.want) || mistake.Offset != strings.Index(c.source, c.at) {
			t.Errorf("%s: got %#v, want %q at %q", c.source, mistake, c.want, c.at)
		}
	}
	for _, source := range []eval.Expr{"item.q", "meta.line", "partition"} {
		if _, err := source.Value(&step.Execution{}); err == nil || source.Check(eval.Names{}) == nil {
			t.Errorf("%s was accepted where there is none", source)
		}
	}
}

func TestEnvIsListedAndRequired(t *testing.T) {
	got := fmt.Sprint(eval.Template(`${params.x}/${env.A ?? env["B"]}`).Env(), eval.Expr(`steps.s.read + int(env.C)`).Env())
	if want := "[{A true 18} {B false 27}] [{C false 23}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, err := eval.Expr("env.EVAL_UNSET").Value(nil); err == nil || !strings.Contains(err.Error(), "EVAL_UNSET is not set") {
		t.Errorf("got %v", err)
	}
}

func TestErrorsHideEnvValues(t *testing.T) {
	t.Setenv("EVAL_SECRET", "(hunter2")
	for _, source := range []eval.Expr{
		`int(env.EVAL_SECRET)`, `upper(env.EVAL_SECRET) > 1`, `"a" matches env.EVAL_SECRET`,
		`now().In(env.EVAL_SECRET)`, `fromJSON(env.EVAL_SECRET)`, `let s = env.EVAL_SECRET; date(s)`,
	} {
		if _, err := source.Value(nil); err == nil || strings.Contains(strings.ToLower(err.Error()), "hunter2") {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

func FuzzExpr(f *testing.F) {
	for _, seed := range []string{
		`item.p * item.q / 7 % 2 ** 3`, `item.list | filter(# > #index) | sortBy(-#, "desc") | join(",")`, `let a = {x: item?.o}; a.x["b"][0:1]`,
		`date(item.at).In("UTC").AddDate(0, 1, 2).Truncate("1d") - duration("1.5d2h")`, `item.s matches "^5" ? round(item.p, 1) : env.X ?? nil`,
		`if item.yes { toJSON(meta) } else { padLeft(steps.load, 3, "0") }`, `sum(1..3) in uniq(flatten([values(item)]))`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if err := eval.Expr(source).Check(allNames); err != nil {
			if mistake, ok := errors.AsType[*eval.Error](err); !ok || mistake.Offset < 0 || mistake.Offset > len(source) {
				t.Fatalf("%q: %#v", source, err)
			}
			return
		}
		if p, err := eval.Expr(source).Compile(execution()); err == nil {
			if v, err := p.Eval(message(t, sample)); err == nil && !json.Valid(v.AppendJSON(nil)) {
				t.Fatalf("%q gave %q", source, v)
			}
		}
	})
}
