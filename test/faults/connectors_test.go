package faults

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/test/faults/check"
)

type medium int

const (
	nowhere medium = iota
	inNATS
	inPostgres
	onDisk
	inS3
)

// A reader is an input of the harness.
type reader struct {
	name string
	in   medium
	// yaml reads the input, and other reads something else, which an unfinished run must refuse.
	yaml, other string
	// deletes says that what was acked is gone.
	deletes bool
	fill    func(*trial)
}

// parses reports whether the input can hold an unreadable item.
func (r reader) parses() bool { return r.in == inNATS || r.in == onDisk }

func readers() []reader {
	return []reader{
		streamReader(jetstream.LimitsPolicy), streamReader(jetstream.InterestPolicy), streamReader(jetstream.WorkQueuePolicy),
		fileReader("file", "in.jsonl"), fileReader("gzip", "in.jsonl.gz"),
		{
			name: "postgres", in: inPostgres, fill: fillTable,
			yaml:  `postgres: {url: "${env.DATABASE_URL}", table: input}`,
			other: `postgres: {url: "${env.DATABASE_URL}", query: "select * from input where id > 1", key: id}`,
		},
		{name: "range", yaml: `range: {from: 1, to: "${params.items}"}`, other: `range: {from: 2, to: "${params.items}"}`, fill: func(*trial) {}},
	}
}

func streamReader(retention jetstream.RetentionPolicy) reader {
	return reader{
		name: strings.ToLower(retention.String()), in: inNATS, deletes: retention != jetstream.LimitsPolicy,
		yaml: `stream: {subject: in.items}`, other: `stream: {subject: "in.*"}`,
		fill: func(tr *trial) {
			tr.nats.createStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}, Retention: retention})
			if retention == jetstream.InterestPolicy { // It keeps nothing until the step has made its consumer.
				tr.command.Run(tr.t, "run", "job.yaml", "items=0").Expect(0)
			}
			tr.nats.publish("in.items", tr.lines())
		},
	}
}

func fileReader(name, path string) reader {
	return reader{
		name: name, in: onDisk, yaml: "file: {path: " + path + "}", other: "file: {path: other-" + path + "}",
		fill: func(tr *trial) {
			data := []byte(strings.Join(tr.lines(), "\n") + "\n")
			if strings.HasSuffix(path, ".gz") {
				var packed bytes.Buffer
				w := gzip.NewWriter(&packed)
				_, _ = w.Write(data) // Close reports a failure.
				must(tr.t, w.Close())
				data = packed.Bytes()
			}
			tr.writeFile(path, data)
			tr.writeFile("other-"+path, data)
		},
	}
}

// fillTable pads the rows, or socket buffers would hold them all and no fault would reach the reader.
func fillTable(tr *trial) {
	rows, err := json.Marshal(check.All(tr.items))
	must(tr.t, err)
	tr.db.Exec(`create table input (id int primary key, part int, text text);
		insert into input select * from json_populate_recordset(null::input, '` + string(rows) + `');
		alter table input add padding text default repeat('x', 1900); analyze input`)
}

// lines returns the input as JSON.
func (tr *trial) lines() []string {
	lines := jsonLines(tr.t, check.All(tr.items))
	for id := check.Unreadable; id <= len(lines) && !tr.clean; id += check.Unreadable {
		lines[id-1] = "not JSON"
	}
	return lines
}

// A writer is an output of the harness.
type writer struct {
	name string
	in   medium
	yaml string
	// parted says that order holds within each part.
	parted  bool
	prepare func(*trial)
	// output returns the rows of one part, if it has parts.
	output func(tr *trial, part int) ([]check.Row, error)
}

func writers() []writer {
	parquet := fileWriter("parquet", "rows.parquet, roll: {bytes: 8KiB}")
	parquet.prepare = func(tr *trial) { testenv.Program(tr.t, "duckdb") }
	return []writer{
		postgresWriter(), fileWriter("jsonl", "rows.jsonl"), fileWriter("csv.gz", "rows.csv.gz"), parquet,
		{
			name: "parts", in: onDisk, parted: true, yaml: `file: {path: "disk/out/${item.part}/rows.jsonl", roll: {bytes: 32KiB}}`,
			output: func(tr *trial, part int) ([]check.Row, error) {
				return check.Folder(tr.path("disk/out", strconv.Itoa(part)))
			},
		},
		{name: "stream", in: inNATS, yaml: `stream: {subject: out.rows}`, prepare: createTarget, output: streamOutput},
		{name: "s3", in: inS3, yaml: `file: {path: "${env.OUT}/rows.jsonl", roll: {bytes: 8KiB}}`, output: bucketOutput},
	}
}

func postgresWriter() writer {
	return writer{
		name: "postgres", in: inPostgres, yaml: `postgres: {url: "${env.DATABASE_URL}", table: output}`,
		prepare: func(tr *trial) {
			// No key hides a double, and n shows the order.
			tr.db.Exec("create table output (n bigserial, id int, part int, text text)")
			if !tr.clean {
				tr.db.Exec(fmt.Sprintf("alter table output add check (id %% %d <> 0)", check.Unwritable))
			}
		},
		output: func(tr *trial, _ int) ([]check.Row, error) {
			records, err := pgtest.Query(tr.db.URL, "select id, part, text from output order by n")
			must(tr.t, err)
			return check.Cells(records)
		},
	}
}

func fileWriter(name, settings string) writer {
	return writer{
		name: name, in: onDisk, yaml: "file: {path: disk/out/" + settings + "}",
		output: func(tr *trial, _ int) ([]check.Row, error) { return check.Folder(tr.path("disk/out")) },
	}
}

// createTarget makes a stream that forgets message ids at once, so that they hide no double.
func createTarget(tr *trial) {
	tr.nats.createStream(jetstream.StreamConfig{
		Name: "OUT", Subjects: []string{"out.>"}, Duplicates: shortestDuplicateWindow, AllowAtomicPublish: tr.random.IntN(2) == 0,
	})
}

func streamOutput(tr *trial, _ int) ([]check.Row, error) {
	return check.JSONLines(tr.nats.messages("OUT"))
}

func bucketOutput(tr *trial, _ int) ([]check.Row, error) {
	var data []byte
	for _, key := range tr.bucket.Keys() {
		if name, own := strings.CutPrefix(key, tr.prefix+"/"); own && !strings.HasPrefix(name, ".") {
			data = append(data, tr.bucket.Get(key)...)
		}
	}
	return check.JSONLines(data)
}

func (tr *trial) path(names ...string) string {
	return filepath.Join(append([]string{tr.command.Dir}, names...)...)
}

func (tr *trial) writeFile(name string, data []byte) {
	tr.t.Helper()
	must(tr.t, os.WriteFile(tr.path(name), data, 0o600))
}
