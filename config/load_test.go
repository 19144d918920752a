package config_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/config"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

func TestSettingsTakeTheirTypes(t *testing.T) {
	r := newRig()
	r.run(t, probing("count: 010", "size: 8MiB", "flag: false", "age: 30d", "at: 2026-01-31", "names: solo", "headers: {A: 1}"))
	p := r.probes[0]
	expect(t, "settings", fmt.Sprintln(p.Count, p.Size, *p.Flag, p.Age, p.At, p.Names, p.Headers),
		"10 8388608 false 720h0m0s 2026-01-31 00:00:00 +0000 UTC [solo] map[A:1]\n")
}

func TestTextKeepsItsSpelling(t *testing.T) {
	r := newRig()
	r.run(t, probing(`names: [on, no, 1.10, 00501, 2026-01-31, NULL, "", "$${x}"]`,
		"data: {z: 1.10, a: 9007199254740993, zip: 00501, no: no, day: 2026-01-31, q: '7', t: true, n: null}"))
	expect(t, "names", strings.Join(r.probes[0].Names, "|"), "on|no|1.10|00501|2026-01-31|NULL||${x}")
	expect(t, "data", r.probes[0].Data.String(),
		`{"z":1.10,"a":9007199254740993,"zip":"00501","no":"no","day":"2026-01-31","q":"7","t":true,"n":null}`)
}

func TestProcessors(t *testing.T) {
	for processor, want := range map[string]string{
		"map: {z: item.n, a: item.n * 1.5}":                               `{"z":2,"a":3.0}`,
		"map: {a: 1.10, b: -1.10, c: 123456789012345678901234}":           `{"a":1.10,"b":-1.10,"c":123456789012345678901234}`,
		"map: {zip: 00501, day: 2026-01-31, q: '2026-01-31'}":             `{"zip":"00501","day":"2026-01-31","q":"2026-01-31"}`,
		`map: {t: True, n: null, m: ~, s: "'web'"}`:                       `{"t":true,"n":null,"m":null,"s":"web"}`,
		`set: {o: {"é \"y\"": "let a = 1; a // one", x: [item.n, 1.10]}}`: `{"n":2,"o":{"é \"y\"":1,"x":[2,1.10]}}`,
		"map: item.n + 1":      `3`,
		"map: [item.n, 1]":     `[2,1]`,
		`filter: "!item.test"`: `{"n":2}`,
		"filter: false":        ``,
	} {
		r := newRig()
		r.run(t, processing(processor))
		expect(t, processor, strings.Join(r.chunks, ""), want)
	}
}

func TestSettingsAreBoundForEachRun(t *testing.T) {
	r := newRig()
	j := r.load(t, `
params: {n: int}
steps:
  - {name: first, tasklet: {set: {last: params.n * 2}}}
  - name: copy
    read: {range: {from: 1, to: "${context.last}"}}
    write: keep
    chunk: {size: "${params.n}"}
`)
	for _, n := range []string{"2", "3"} {
		if _, err := j.Run(t.Context(), map[string]string{"n": n}); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, "chunks", strings.Join(r.chunks, "|"), "1 2|3 4|1 2 3|4 5 6")

	_, err := j.Run(t.Context(), map[string]string{"n": "0"})
	if want := `job.yaml:8:19: size must be a whole number from 1, not "0"`; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestPartitionsAndLists(t *testing.T) {
	for _, partition := range []string{"[1, 2, 3]", "1..3", `"${1..params.n}"`, `[1, 2, "${params.n}"]`} {
		r := newRig()
		r.run(t, `
params: {n: {type: int, default: 3}}
steps: [{name: a, read: {list: "[partition * 10]"}, write: keep, partition: `+partition+"}]")
		slices.Sort(r.chunks)
		expect(t, partition, strings.Join(r.chunks, " "), "10 20 30")
	}
}

func TestDataCannotLeaveItsPlace(t *testing.T) {
	for _, setting := range []string{"path: in/${params.p}", `headers: {A: "${params.p}"}`} {
		r := newRig()
		_, err := r.load(t, "params: {p: string}\n"+probing(setting)).Run(t.Context(), map[string]string{"p": "../x\ny"})
		if err == nil || !strings.Contains(err.Error(), "cannot be part of") || len(r.probes) > 0 {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}

func TestFlow(t *testing.T) {
	r := newRig()
	_, err := r.load(t, `
steps:
  - name: count
    read: {list: []}
    write: keep
    outcome: "steps.count.read == 0 ? 'EMPTY' : 'FULL'"
    next: {FULL: end, "EM*": both}
  - {name: jumped, tasklet: {probe: {text: jumped}}}
  - name: both
    parallel:
      - [{name: left, tasklet: {probe: {text: left}}}]
      - [{name: right, if: false, tasklet: {probe: {text: right}}}]
    next: last
  - {name: last, tasklet: {probe: {text: fail}}}
on_failure:
  - {name: alert, tasklet: {probe: {text: "${run.error}"}}}
`).Run(t.Context(), nil)
	if err == nil || len(r.probes) != 3 {
		t.Fatalf("got %v after %d probes", err, len(r.probes))
	}
	expect(t, "steps", r.probes[0].Text+" "+r.probes[1].Text, "left fail")
	expect(t, "on_failure has the error", strings.Contains(r.probes[2].Text, "told to fail"), true)
}

func TestLimitsOfAStepMayDependOnTheRun(t *testing.T) {
	r := newRig()
	j := r.load(t, `
params: {t: {type: duration, identifying: false}, again: {type: bool, identifying: false}}
steps:
  - name: both
    parallel: [[{name: a, tasklet: {probe: {text: a}}, always_run: "${params.again}"}]]
  - {name: unwanted, if: false, tasklet: probe, timeout: "${context.none}"}
  - {name: slow, read: {range: {from: 1, to: 2}}, rate: "${params.again ? 0.001 : 0}", write: keep, timeout: "${params.t}"}
  - {name: b, tasklet: {probe: {text: fail}}, start_limit: "${steps.slow.written - 1}"}
`)
	kit := batchtest.New(t)
	for _, attempt := range []struct{ params, err, probes string }{
		{"t=1ms again=true", "its timeout of 1ms", "a"},
		{"t=1h again=false", "told to fail", "a fail"},
		{"t=1h again=true", "its start_limit", "a fail a"},
	} {
		run := kit.Run(j, strings.Fields(attempt.params)...)
		var probes []string
		for _, p := range r.probes {
			probes = append(probes, p.Text)
		}
		expect(t, run.Error+" mentions "+attempt.err, strings.Contains(run.Error, attempt.err), true)
		expect(t, "probes", strings.Join(probes, " "), attempt.probes)
	}
}

func TestOutcomeInCapitalsNeedsNoQuotes(t *testing.T) {
	expect(t, "outcome", newRig().run(t, "steps: [{name: a, tasklet: probe, outcome: NO_FILES}]").Outcome, "NO_FILES")
}

func TestKindsOfOneNameAreToldApartByTheirKeys(t *testing.T) {
	run := newRig().run(t, "steps: [{name: a, tasklet: {await: {file: f}}}, {name: b, tasklet: {await: {subject: s}}}]")
	expect(t, "kinds", string(run.Step("a").Result["by"])+string(run.Step("b").Result["by"]), `"file""subject"`)
}

func TestChildJob(t *testing.T) {
	r := newRig()
	const parent = `steps: [{name: a, tasklet: {job: {name: child, params: {n: "${1 + 1}"}}}}]`
	child := r.load(t, `{name: child, params: {n: int}, steps: [{name: b, tasklet: {probe: {count: "${params.n}"}}, next: {"*": {to: end, outcome: FINE}}}]}`)
	run, err := batchtest.New(t).Runner(r.load(t, parent), child).Run(t.Context(), "job", job.Request{})
	if err != nil || len(r.probes) != 1 {
		t.Fatalf("got %v, %s", err, run.Error)
	}
	expect(t, "count and outcome", fmt.Sprint(r.probes[0].Count, " ", run.Step("a").Outcome), "2 FINE")
}

func TestOutlineNeedsNoVariables(t *testing.T) {
	name, children, err := config.Outline(write(t, `
name: nightly
steps:
  - {name: a, tasklet: {sql: {url: "${env.BATCHD_TEST_UNSET}"}}}
  - {name: b, parallel: [[{name: c, tasklet: {job: one}}, {name: d, tasklet: {job: "${params.p}"}}]]}
on_failure: [{name: e, tasklet: {job: {name: two}}}]
`))
	expect(t, "outline", fmt.Sprintln(name, children, err), "nightly [one two] <nil>\n")
}

func TestJobKeys(t *testing.T) {
	r := newRig()
	j := r.load(t, `
description: Loads ${what}
concurrency: 3
restart: false
params: {id: {identifying: false, default: 00501}}
streams: {B: {subjects: b.>}, A: {subjects: [a, c]}}
triggers:
  - startup
  - {cron: "0 2 29 2 *", zone: UTC, catch_up: all}
  - {subject: files.*, params: {id: item.id}}
steps: [{name: a, tasklet: probe, timeout: 1m, always_run: true, start_limit: 2}]
`)
	s, triggers := j.Steps[0], j.Triggers
	expect(t, "job", fmt.Sprintln(j.Name, j.Concurrency, j.NoRestart, filepath.IsAbs(j.Dir), *j.Params[0].Default, j.Params[0].NonIdentifying), "job 3 true true 00501 true\n")
	expect(t, "description", j.Description, "Loads ${what}")
	expect(t, "step", fmt.Sprintln(s.Timeout, s.AlwaysRun, s.StartLimit), "1m0s true 2\n")
	expect(t, "triggers", fmt.Sprintln(triggers[0].Startup, triggers[1].Zone == time.UTC, triggers[1].CatchUp, triggers[2].Subject), "true true all files.*\n")
	for message, want := range map[string]string{`{"id": 1.10}`: "map[id:1.10] <nil>", `{}`: "map[] <nil>"} {
		it, _ := item.FromJSON([]byte(message), nil)
		expect(t, message, fmt.Sprint(triggers[2].Params(it)), want)
	}
	expect(t, "setup", j.Setup(t.Context()), nil)
	expect(t, "streams", fmt.Sprint(r.streams), "[B=b.> A=a,c]")
}

func TestSkippedItemsAreForwardedAndUnseenFieldsNoted(t *testing.T) {
	r, kit := newRig(), batchtest.New(t)
	var forwarded, note string
	r.Forward = func(subject string) (config.ForwardFunc, error) {
		return func(_ context.Context, _ *step.Execution, _ step.Checkpoint, items []step.Skipped) error {
			forwarded = subject + " " + string(items[0].Origin.Data)
			return nil
		}, nil
	}
	kit.Hook = func(e step.Event) {
		if e.Kind == step.Noted {
			note = e.Note
		}
	}
	run := kit.Run(r.load(t, processing("require: item.typo > 0")+"    skip: {limit: 1, subject: bad.items}"))
	expect(t, "status", run.Status, job.Completed)
	expect(t, "forwarded", forwarded, `bad.items {"n":2}`)
	expect(t, "note", note, "used but never seen in an item: item.typo")
}

func TestAnchorsAndMerges(t *testing.T) {
	r := newRig()
	r.run(t, `
x-base: &base {text: base, count: 1}
steps:
  - {name: a, tasklet: {probe: *base}}
  - {name: b, tasklet: {probe: {count: 2, <<: *base}}}
`)
	expect(t, "settings", fmt.Sprintln(r.probes[0].Text, r.probes[0].Count, r.probes[1].Text, r.probes[1].Count), "base 1 base 2\n")
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	clean := probing("text: |", "  서울", "  two", "count:\t1")
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return text
	}
	for name, text := range map[string]string{
		"BOM": "\uFEFF" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
		"no last newline": strings.TrimSpace(clean), "markers": "---\n" + clean + "---\n# the end\n",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig()
			r.run(t, text)
			expect(t, "text", r.probes[0].Text, "서울\ntwo\n")
		})
	}
}

func TestFilesListsOnlyJobFiles(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"b.yml", "a.yaml", ".#a.yaml", "c.json", "d.yaml/e.yaml"} {
		path := filepath.Join(dir, name)
		expect(t, name, os.MkdirAll(filepath.Dir(path), 0o700), nil)
		expect(t, name, os.WriteFile(path, nil, 0o600), nil)
	}
	expect(t, "files", fmt.Sprint(config.Files(dir)), fmt.Sprint([]string{filepath.Join(dir, "a.yaml"), filepath.Join(dir, "b.yml")}, nil))
}

func BenchmarkBind(b *testing.B) {
	j, err := newRig().Load(write(b, processing("map: {a: item.n * 2, b: item.m}")+`    chunk: {size: "${run.attempt}"}`))
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, err := j.Steps[0].Bind(&step.Execution{Attempt: 1}); err != nil {
			b.Fatal(err)
		}
	}
}
