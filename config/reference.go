package config

import (
	_ "embed"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

//go:embed reference.md
var introduction string

// Reference returns the reference page of job files, in Markdown.
func (l Loader) Reference() string {
	page := &page{loader: l}
	page.WriteString(introduction)
	page.section("## Job", "", reflect.TypeFor[jobSpec]())
	page.section("### Parameter", "", reflect.TypeFor[paramSpec]())
	for _, k := range l.kinds(streamRole) {
		page.section("### Stream", "", k.settingsType())
	}
	page.section("### Trigger", "The word `startup`, which starts the job when the service starts, or a mapping with `cron` or `subject`.", reflect.TypeFor[triggerSpec]())
	page.section("## Step", "A step has `read` and `write`, or `tasklet`, or `parallel`.", reflect.TypeFor[stepSpec]())
	page.section("### Target", "As in `next: {EMPTY: end, FAILED: repair, \"LATE*\": {to: stop, resume: load}}`.", reflect.TypeFor[routeSpec]())
	page.kinds("Readers", readerRole)
	page.section("## Processors", "Each entry of `process` has one of these keys.", reflect.TypeFor[processorSpec]())
	page.kinds("Writers", writerRole)
	page.kinds("Tasklets", taskletRole)
	return page.String()
}

type page struct {
	strings.Builder
	loader Loader
}

func (p *page) kinds(title string, r role) {
	fmt.Fprintf(p, "\n## %s\n", title)
	kinds := p.loader.kinds(r)
	for i, k := range kinds {
		heading := fmt.Sprintf("### %s: %s", r, k.name)
		sameName := func(other Kind) bool { return other.name == k.name }
		if slices.ContainsFunc(kinds[:i], sameName) || slices.ContainsFunc(kinds[i+1:], sameName) {
			heading += ", with " + k.firstKey()
		}
		p.section(heading, k.doc, k.settingsType())
	}
}

func (p *page) section(heading, text string, t reflect.Type) {
	fmt.Fprintf(p, "\n%s\n", heading)
	fields := fieldsOf(t)
	if i := slices.IndexFunc(fields, field.short); i >= 0 {
		text += fmt.Sprintf(" The value of `%s` may stand in place of the mapping.", fields[i].key)
	}
	if text != "" {
		fmt.Fprintf(p, "\n%s\n", strings.TrimSpace(text))
	}
	if len(fields) > 0 {
		p.WriteString("\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n")
		p.rows("", fields)
	}
}

var markdown = strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`, "$", `\$`)

func (p *page) rows(prefix string, fields []field) {
	for _, f := range fields {
		words, fallback := p.loader.shapeOf(f.typ, f).words, markdown.Replace(f.tag.Get("default"))
		if f.required() {
			fallback = "*required*"
		}
		fmt.Fprintf(p, "| `%s%s` | %s | %s | %s |\n", prefix, f.key, words, fallback, markdown.Replace(f.tag.Get("doc")))
		if words == "mapping" {
			p.rows(prefix+f.key+".", fieldsOf(written(f.typ)))
		}
	}
}
