package faults

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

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
	// ack is what a request that acks holds, if the reader makes any.
	ack string
	// headerLines is how far an item's line is beyond its id.
	headerLines int
	fill        func(*trial)
}

// parses reports whether the input can hold an unreadable item.
func (r reader) parses() bool { return r.in != nowhere && r.in != inPostgres }

func readers() []reader {
	span := streamReader(jetstream.LimitsPolicy)
	span.name, span.ack = "span", ""
	span.yaml, span.other = `stream: {subject: in.items, from: 1}`, `stream: {subject: "in.*", from: 1}`
	return []reader{
		streamReader(jetstream.LimitsPolicy), streamReader(jetstream.InterestPolicy), streamReader(jetstream.WorkQueuePolicy),
		span, fileReader("jsonl", "in.jsonl"), fileReader("gzip", "in.jsonl.gz"),
		{
			name: "glob", in: onDisk, headerLines: 1, fill: fillFolder,
			yaml: `file: {path: "in-*.csv", types: {id: int}}`, other: `file: {path: in-a.csv, types: {id: int}}`,
		},
		{
			name: "s3", in: inS3, fill: fillBucket,
			yaml: `file: {path: "${env.BUCKET}/in.jsonl"}`, other: `file: {path: "${env.BUCKET}/other.jsonl"}`,
		},
		{
			name: "postgres", in: inPostgres, fill: fillTable,
			yaml:  `postgres: {url: "${env.DATABASE_URL}", table: input}`,
			other: `postgres: {url: "${env.DATABASE_URL}", query: "select * from input where id > 1", key: id}`,
		},
		{name: "range", yaml: `range: {from: 1, to: "${params.items}"}`, other: `range: {from: 2, to: "${params.items}"}`, fill: func(*trial) {}},
		{name: "list", yaml: `list: [1]`, other: `list: [2]`, fill: fillList},
	}
}

func streamReader(retention jetstream.RetentionPolicy) reader {
	return reader{
		name: strings.ToLower(retention.String()), in: inNATS, ack: "$JS.ACK", deletes: retention != jetstream.LimitsPolicy,
		yaml: `stream: {subject: in.items}`, other: `stream: {subject: "in.*"}`,
		fill: func(tr *trial) {
			tr.nats.createStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}, Retention: retention})
			if retention == jetstream.InterestPolicy { // It keeps nothing until the step has made its consumer.
				tr.command.Run(tr.t, "run", "job.yaml", "items=0").Expect(0)
			}
			tr.nats.publish(tr.lines())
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

// fillFolder spreads the items over three CSV files. Empty lines keep each item's line in step with its id.
func fillFolder(tr *trial) {
	const names = "abc"
	for i, name := range names {
		from, to := i*tr.items/len(names), (i+1)*tr.items/len(names)
		text := []byte("id,text\n" + strings.Repeat("\n", from))
		for _, row := range check.All(to)[from:] {
			line := fmt.Sprintf("%d,\"%s\"\n", row.ID, strings.ReplaceAll(row.Text, `"`, `""`))
			text = append(text, either(row.ID%check.Unreadable == 0, "one,cell,too many\n", line)...)
		}
		tr.writeFile(fmt.Sprintf("in-%c.csv", name), text)
	}
}

// padding fills out items, or socket buffers would hold them all and no fault would reach the reader.
const padding = 1900

func fillBucket(tr *trial) {
	tr.bucket.Put("in.jsonl", []byte(strings.Join(tr.lines(), strings.Repeat(" ", padding)+"\n")))
	tr.bucket.Put("other.jsonl", []byte(tr.lines()[0]))
}

func fillList(tr *trial) {
	ids := make([]string, tr.items)
	for i := range ids {
		ids[i] = strconv.Itoa(i + 1)
	}
	tr.reader.yaml = "list: [" + strings.Join(ids, ", ") + "]"
	tr.writeJob("load", tr.reader.yaml)
}

func fillTable(tr *trial) {
	rows, err := json.Marshal(check.All(tr.items))
	must(tr.t, err)
	tr.db.Exec(`create table input (id int primary key, part int, text text);
		insert into input select * from json_populate_recordset(null::input, '` + string(rows) + `');
		alter table input add padding text default repeat('x', ` + strconv.Itoa(padding) + `); analyze input`)
}

// lines returns the input as JSON.
func (tr *trial) lines() []string {
	lines := jsonLines(tr.t, check.All(tr.items))
	for id := check.Unreadable; id <= len(lines) && !tr.clean; id += check.Unreadable {
		lines[id-1] = "not JSON"
	}
	return lines
}
