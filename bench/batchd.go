package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"
)

// batchdJob sets nothing that bears on speed.
const batchdJob = `name: bench
{{- if .Declare}}
streams:
  OUT: {subjects: ["out.>"]}
{{- end}}
steps:
  - name: drain
    read:
      stream: {subject: "{{.In.Subject}}"{{if .Follow}}, follow: true{{end}}}
{{- range .Keys}}
    {{.}}
{{- end}}
{{- if .Database}}
    process:
{{- if .DropCancelled}}
      - filter: item.status != "cancelled"
{{- end}}
      - map:
{{- range .Columns}}
          {{.Name}}: item.{{.Path}}
{{- end}}
    write:
      postgres: {url: "{{.Database}}", table: orders}
{{- else if .File}}
    write:
      file: {path: "{{.File}}"}
{{- else}}
    write:
      stream: {subject: out.x}
{{- end}}
`

func (r *route) render(text string) string {
	var out strings.Builder
	must(get(template.New("").Parse(text)).Execute(&out, r))
	return out.String()
}

func (l *lab) batchdContender(name string, flags ...string) contender {
	return contender{name: name, consumer: "bench-drain", start: func(r *route, dir string) *process {
		job := writeFile(dir, "job.yaml", r.render(batchdJob))
		return l.start(nil, l.batchd, append([]string{"run", job, "--data", filepath.Join(dir, "data"), "--nats", r.NATS}, flags...)...)
	}}
}

// oneStep returns a job file whose only step has these keys, as lines of YAML.
func oneStep(keys ...string) string {
	return "steps:\n  - name: work\n    " + strings.Join(keys, "\n    ") + "\n"
}

func readFile(path string) string { return fmt.Sprintf("read: {file: {path: %q}}", path) }
func writeTo(path string) string  { return fmt.Sprintf("write: {file: {path: %q}}", path) }
func (db *database) read() string {
	return fmt.Sprintf("read: {postgres: {url: %q, table: stored}}", db.url)
}

func (db *database) write(mode string) string {
	return fmt.Sprintf("write: {postgres: {url: %q, table: orders, mode: %s}}", db.url, mode)
}

// startJob runs a job of one step with a new data folder.
func (l *lab) startJob(env []string, keys ...string) *process {
	return l.start(env, l.batchd, "run", writeFile(l.folder(), "job.yaml", oneStep(keys...)))
}

// checked returns a process's reading once its output has proved to be right.
func checked(r reading, want tally, output records) reading {
	must(want.check(tallyOf(output), true))
	r.items = want.count
	return r
}

// A service is a batchd serve.
type service struct {
	*process
	http string
}

// serve starts a service on free ports, and waits until it says that it is ready.
func (l *lab) serve(jobs string, flags ...string) service {
	ports := freePorts(2)
	s := service{http: "127.0.0.1:" + ports[0]}
	s.process = l.start(nil, l.batchd, append([]string{"serve", jobs, "--http", s.http, "--listen", "127.0.0.1:" + ports[1]}, flags...)...)
	ready := regexp.MustCompile(`\bready\b`)
	l.until("the service", s.process, func() bool { return ready.Match(get(os.ReadFile(s.stderr))) })
	return s
}
