package config_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/batchd/batchd/config"
)

const oneStep = "steps: [{name: a, tasklet: probe}]\n"

// faults are files with one fault each: its place, and a part of its message.
var faults = []struct{ text, at, message string }{
	{"", "1:1", "the file is empty"},
	{"- a\n", "1:1", "must be a mapping"},
	{"name: x\n", "1:1", `needs the key "steps"`},
	{"steps: []\n", "1:1", "steps is empty"},
	{"step: []\n", "1:1", `unknown key "step" in the job (did you mean "steps"?)`},
	{oneStep + "---\n" + oneStep, "2:1", "a second YAML document"},
	{oneStep + "name: a b", "2:7", "job name"},
	{oneStep + "name: ${run.id}", "2:7", "may use only env"},
	{oneStep + "params: {day: {type: dat}}", "2:22", `(did you mean "date"?)`},
	{oneStep + "params: {n: {type: int, default: x}}", "2:10", "not a whole number"},
	{oneStep + "streams: {a.b: {subjects: x}}", "2:11", "the name of a stream"},
	{oneStep + "triggers: [start]", "2:12", "unknown trigger"},
	{oneStep + "triggers: [{cron: '* * *'}]", "2:13", "is not a schedule"},
	{oneStep + "triggers: [{cron: '0 0 30 2 *'}]", "2:13", "never comes"},
	{oneStep + "triggers: [{cron: '@daily', zone: Mars}]", "2:29", "not a time zone"},
	{oneStep + "triggers: [{subject: a, zone: UTC}]", "2:25", "go with cron"},
	{oneStep + "triggers: [{subject: a, params: {x: 1}}]", "2:34", `no parameter "x"`},
	{oneStep + "triggers: [startup]\nparams: {day: date}", "2:12", "no value for the parameter day"},
	{oneStep + "triggers:\n  - cron: */5 * * * *\n", "3:15", "put quotes around a value that begins with *"},

	{"steps: [{name: a}]", "1:9", "needs read and write"},
	{"steps: [{name: a-b, tasklet: probe}]", "1:16", "letters, digits and _"},
	{"steps:\n- {name: a, tasklet: probe}\n- {name: a, tasklet: probe}", "3:10", "the same name"},
	{"steps: [{name: a, tasklet: prob}]", "1:28", `(did you mean "probe"?)`},
	{"steps: [{name: a, tasklet: {probe: , text: x}}]", "1:38", "indent its settings"},
	{"steps: [{name: a, tasklet: {await: {}}}]", "1:29", "subject and file"},
	{"steps: [{name: a, tasklet: probe, chunk: {size: 1}}]", "1:35", "chunk does not go with tasklet"},
	{"steps: [{name: a, tasklet: probe, next: ends}]", "1:41", `(did you mean "end"?)`},
	{"steps: [{name: a, tasklet: probe, next: {failed: end}}]", "1:42", `(did you mean "FAILED"?)`},
	{"steps: [{name: a, tasklet: probe, partition: [x, x]}]", "1:46", "twice"},
	{"steps: [{name: a, tasklet: probe, partition: ['nats://u:pw@h']}]", "1:46", "a password"},
	{"steps: [{name: a, parallel: [{name: b, tasklet: probe}]}]", "1:30", "each entry of parallel must be a list"},
	{"steps: [{name: a, tasklet: probe, timeout: '${params.t}'}]", "1:54", `parameter "t"`},
	{"steps: [{name: a, tasklet: probe, partition: 4}]", "1:46", "must be a list"},
	{"steps: [{name: a, tasklet: probe, outcome: done}]", "1:44", "quotes"},
	{"steps: [{name: load, tasklet: probe, if: steps.laod.read > 0}]", "1:48", `(did you mean "load"?)`},

	{probing("txet: a"), "5:9", `unknown key "txet" in probe (did you mean "text"?)`},
	{probing("text: a", "text: b"), "6:9", `duplicate key "text": it is also on line 5`},
	{probing("text:"), "5:9", "text has no value"},
	{probing("text: [a]"), "5:15", "must be a single value, not a list"},
	{probing("count: many"), "5:16", `count must be a whole number, not "many"`},
	{probing("count: 300"), "5:16", "a whole number"},
	{probing("size: 1,5MB"), "5:15", "a size such as"},
	{probing("age: 30"), "5:14", "a length of time"},
	{probing("mode: upsert", "count: -1"), "6:9", "count cannot be negative"},
	{probing("mode: upsert", "count: -1", "path: ${run.id}"), "6:9", "count cannot be negative"},
	{probing(`text: "é ${params.day}"`), "5:27", `parameter "day"`},
	{probing("text: ${item.id}"), "5:17", "item"},
	{probing("text: ${partition}"), "5:17", "no partition"},
	{probing("text: ${env.BATCHD_TEST_UNSET}"), "5:21", "BATCHD_TEST_UNSET is not set"},
	{probing("query: |", "  select", "  from ${context.t}"), "7:16", "would put data into SQL"},
	{probing("headers: {A: ${env.HOME}}"), "5:23", `put quotes around a value that has ${…}`},
	{probing("text: “a”"), "5:15", "curly quotes"},
	{probing("text: caf\xe9"), "5:18", "not UTF-8"},
	{probing(`path: "C:\data"`), "5:18", "use 'single quotes'"},
	{probing("{text:a}"), "5:10", "put a space after the colon"},
	{"name:\u00a0a\n" + oneStep, "1:6", "a non-breaking space"},
	{"```yaml\n" + oneStep, "1:1", "a Markdown fence"},
	{"steps:\n\t- name: a\n", "2:1", "indented with a tab"},

	{processing("filter: itme.n > 1"), "6:17", `(did you mean "item"?)`},
	{processing("filter: item.n = 1"), "6:24", "write =="},
	{processing("filter: !item.test"), "6:17", "a leading !"},
	{processing("filter: ! item.test"), "6:17", "a leading !"},
	{processing(`filter: "a" == item.s`), "6:21", "quotes around all of it"},
	{processing("filter: item.s == “a”"), "6:27", "curly quotes"},
	{processing("filter: any(item.tags, # > 1)"), "6:30", "as a comment"},
	{processing("map: item.n > 1 ? 1 : 2"), "6:29", `has ": " in it`},
	{processing(`map: {id: item.id, v: number(replace(item.s,"x","7")) * 2}`), "6:60", "has any of ,"},
	{processing(`map: {source: "web"}`), "6:23", "quotes"},
	{processing("map: {id}"), "6:15", "has no value"},
	{processing("map: [{a: 1}]"), "6:15", "leave out the -"},
	{processing("filter: true\n        map: item"), "7:9", "its own - line"},
}

func TestFaultsAreLocatedAndExplained(t *testing.T) {
	for _, f := range faults {
		t.Run(f.message, func(t *testing.T) {
			if got := fault(t, f.text); !strings.HasPrefix(got, f.at+": ") || !strings.Contains(got, f.message) || strings.Contains(got, "\n") {
				t.Errorf("%s\n got %s\nwant %s: … %s", f.text, got, f.at, f.message)
			}
		})
	}
}

func TestAllFaultsAreReportedInOrder(t *testing.T) {
	expect(t, "faults", fault(t, probing("count: x", "flag: y")+"concurrency: 0\n"), `5:16: count must be a whole number, not "x"
6:15: flag must be true or false, not "y"
7:14: concurrency must be a whole number from 1, not "0"`)
}

func TestCheckOnlyWarnsOfUnsetVariables(t *testing.T) {
	const unset = `"${env.BATCHD_TEST_UNSET}"`
	warnings, err := newRig().Check(write(t, probing("url: "+unset, "age: "+unset, `text: ${env.BATCHD_TEST_UNSET ?? "x"}`)+
		"triggers: [{cron: "+unset+"}]\nparams: {day: {type: date, default: "+unset+"}}"))
	expect(t, "error", err, nil)
	expect(t, "warnings", len(warnings), 4)
}

func TestValuesOfARunAreNotValidatedAtLoad(t *testing.T) {
	newRig().load(t, "params: {p: string}\n"+probing("url: ${params.p}", "mode: ${params.p}", "count: -1", "age: ${params.p}"))
}

func TestSecretsAreCollected(t *testing.T) {
	t.Setenv("DB", "postgres://app:from%20env@db/shop")
	t.Setenv("KEY", "in an expression")
	j := newRig().load(t, probing("url: ${env.DB}", "args: [env.KEY]", `names: ["nats://u:li@teral@host", "host=db password='it\\'s'", "https://h?password=query&a=b"]`))
	for secret, shown := range map[string]string{
		"postgres://app:from%20env@db/shop": "${env.DB}", "in an expression": "${env.KEY}",
		"from%20env": "***", "from env": "***", "li@teral": "***", "it's": "***", "query": "***",
	} {
		expect(t, secret, j.Secrets[secret], shown)
	}
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	t.Setenv("SECRET", `hunter2"`)
	for _, text := range []string{
		probing("url: ${env.SECRET}"), probing("count: ${env.SECRET}"), probing("mode: ${upper(env.SECRET)}"),
		probing("url: ${lower(env.SECRET)}"), probing("url: ${upper(env.SECRET)}"), probing("url: ${env.SECRET[:6]}"),
		probing("count: ${int(env.SECRET)}"), probing("url: mysql://u:hunter2@db"), probing("count: mysql://u:hunter2@db"),
		probing("{url:mysql://u:hunter2@db}"), probing(`url: "mysql://u:hunter2@db`), probing("text: *hunter2"), probing("text: !hunter2"),
		probing(`args: ["mysql://u:hunter2@db"]`), probing("{text: pass,hunter2}"),
	} {
		if got := fault(t, text); strings.Contains(strings.ToLower(got), "hunter") {
			t.Errorf("%s\ngot %s", text, got)
		}
	}
}

func TestFilesPastTheLimitsAreRefused(t *testing.T) {
	laughs := "x-0: &a0 [x, x]\n"
	for i := range 25 {
		laughs += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for message, text := range map[string]string{
		"with its aliases expanded": laughs,
		"inside its own anchor":     "steps: &a [*a]",
		"nest more than 64":         "steps: " + strings.Repeat("[", 100) + strings.Repeat("]", 100),
		"up to 1 MiB":               oneStep + strings.Repeat("#\n", 1<<19),
	} {
		if got := fault(t, text); !strings.Contains(got, message) {
			t.Errorf("got %s, want %s", got, message)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, fault := range faults {
		f.Add(fault.text)
	}
	f.Add(processing("set: &a {o: {p: [item.n, 1.10]}}") + "    partition: [a, b]\n    retry: {for: 0}\nx-b: {<<: *a}")
	f.Fuzz(func(t *testing.T, text string) {
		path := write(t, text)
		_, _, _ = config.Outline(path)
		j, err := newRig().Load(path)
		if err == nil {
			if err := j.Validate(); err != nil {
				t.Fatalf("an invalid job loaded: %v", err)
			}
		} else if located, ok := errors.AsType[*config.Error](err); !ok || located.Line < 1 || located.Column < 1 {
			t.Fatalf("the error has no place: %v", err)
		}
	})
}
