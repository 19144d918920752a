package faults

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/test/faults/check"
)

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
	statement := postgresWriter()
	statement.name, statement.yaml = "sql", `postgres: {url: "${env.DATABASE_URL}", args: [item.id, item.part, item.text], `+
		`sql: "insert into output (id, part, text) values ($1, $2, $3)"}`
	return []writer{
		postgresWriter(), statement, streamWriter(), parquetWriter(),
		fileWriter("jsonl", "rows.jsonl"), fileWriter("json", "rows.json"), fileWriter("csv.gz", "rows.csv.gz"),
		fileWriter("replace", "rows.jsonl, if_exists: replace"),
		{
			name: "parts", in: onDisk, parted: true, yaml: `file: {path: "disk/out/${item.part}/rows.jsonl", roll: {bytes: 32KiB}}`,
			output: func(tr *trial, part int) ([]check.Row, error) {
				return check.Folder(tr.path("disk/out", strconv.Itoa(part)))
			},
		},
		{name: "s3", in: inS3, yaml: `file: {path: "${env.BUCKET}/out/rows.jsonl", roll: {bytes: 8KiB}}`, output: bucketOutput},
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

func parquetWriter() writer {
	w := fileWriter("parquet", "rows.parquet, roll: {bytes: 8KiB}")
	w.prepare = func(tr *trial) { testenv.Program(tr.t, "duckdb") }
	return w
}

func streamWriter() writer {
	return writer{
		name: "stream", in: inNATS, yaml: `stream: {subject: out.rows}`,
		prepare: func(tr *trial) {
			// The shortest duplicate window that a server allows, so that message ids hide no double.
			tr.nats.createStream(jetstream.StreamConfig{
				Name: "OUT", Subjects: []string{"out.>"}, Duplicates: 100 * time.Millisecond, AllowAtomicPublish: tr.random.IntN(2) == 0,
			})
		},
		output: func(tr *trial, _ int) ([]check.Row, error) { return check.JSONLines(tr.nats.messages("OUT")) },
	}
}

func bucketOutput(tr *trial, _ int) ([]check.Row, error) {
	var data []byte
	for _, key := range tr.bucket.Keys() {
		if name, own := strings.CutPrefix(key, "out/"); own && !strings.HasPrefix(name, ".") {
			data = append(data, tr.bucket.Get(key)...)
		}
	}
	return check.JSONLines(data)
}
