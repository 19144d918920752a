package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// formatsSuite times each reader into JSON lines and each writer from them, as whole processes.
func formatsSuite(l *lab) {
	const few = 100
	db, b := l.startPostgres(), l.startNATS()
	var s3 *bucket
	if weed, err := exec.LookPath("weed"); err == nil {
		s3 = l.startS3(weed)
	} else {
		l.printf("\nS3 is left out, as weed is not installed.\n")
	}
	var sizes [2][]*trial
	for i, n := range []int{few, l.messages} {
		l.scope(func() {
			f := formats{l, n, l.orderFile("in.jsonl", n), tallyOf(numbered(n, orderObject))}
			sizes[i] = append(f.readers(db), f.writers(db, b)...)
			if s3 != nil {
				sizes[i] = append(sizes[i], f.objects(s3)...)
			}
			l.interleave(sizes[i]...)
		})
	}
	l.trialTable(count(l.messages)+" rows of six columns, timed as whole processes.", "Share of the first", fmt.Sprintf("%d rows, ms", few))
	for i, t := range sizes[1] {
		l.trialRow(t, number(t.over(sizes[1][0])), number(1000*sizes[0][i].of(wholeTime).median()))
	}
}

// formats makes the cases of one size. jsonl is the writers' input, and want stands for its lines.
type formats struct {
	*lab
	n     int
	jsonl string
	want  tally
}

// toFile is the case of a reader and a local file.
func (f formats) toFile(name string, env []string, read, file string, want tally) *trial {
	return &trial{name: name, run: func() reading {
		path := filepath.Join(f.folder(), file)
		return checked(f.wait(f.startJob(env, read, writeTo(path))), want, fileRecords(path))
	}}
}

func (f formats) readers(db *database) []*trial {
	trials := []*trial{f.toFile("read and write `.jsonl`", nil, readFile(f.jsonl), "out.jsonl", f.want)}
	for _, extension := range []string{".jsonl.gz", ".jsonl.zst", ".json", ".txt", ".csv", ".csv.gz", ".tsv"} {
		path, out := f.orderFile("in"+extension, f.n), "out.jsonl"
		read := readFile(path)
		if headerOf(path) != nil {
			read = fmt.Sprintf("read: {file: {path: %q, types: {id: int, customer_id: int, quantity: int, price: number, placed_at: time}}}", path)
		}
		switch extension {
		case ".txt":
			out = "out.txt"
		case ".csv":
			db.storeOrders(path)
		}
		trials = append(trials, f.toFile("read `"+extension+"`", nil, read, out, f.want))
	}
	integer := func(dst []byte, id int) []byte { return strconv.AppendInt(dst, int64(id), 10) }
	listed := min(f.n, 10_000)
	var list []string
	for item := range numbered(listed, integer) {
		list = append(list, string(item))
	}
	return append(trials,
		f.toFile("read `postgres`", nil, db.read(), "out.jsonl", f.want),
		f.toFile("read `range` (numbers)", nil, fmt.Sprintf("read: {range: {from: 1, to: %d}}", f.n), "out.jsonl", tallyOf(numbered(f.n, integer))),
		f.toFile("read `list` ("+count(listed)+" numbers)", nil, "read: {list: ["+strings.Join(list, ", ")+"]}", "out.jsonl", tallyOf(numbered(listed, integer))),
	)
}

func (f formats) writers(db *database, b *broker) (trials []*trial) {
	read := readFile(f.jsonl)
	for _, extension := range []string{".jsonl.gz", ".jsonl.zst", ".json", ".txt", ".csv", ".csv.gz", ".tsv", ".parquet"} {
		trials = append(trials, f.toFile("write `"+extension+"`", nil, read, "out"+extension, tallyOf(orderRecords(extension, f.n))))
	}
	load := csvLoad{db, f.jsonl, tallyOf(numbered(f.n, orderRow))}
	statement := fmt.Sprintf(`write: {postgres: {url: %q, sql: "insert into orders values ($1, $2, $3, $4, $5, $6)", args: [item.%s]}}`,
		db.url, strings.ReplaceAll(orderHeader, ",", ", item."))
	return append(trials,
		load.byBatchd("write `postgres`", "insert"),
		load.byBatchd("write `postgres`, `insert_new`", "insert_new"),
		load.trial("write `postgres`, `sql`", func() reading { return f.wait(f.startJob(nil, read, statement)) }),
		&trial{name: "write `stream`", run: func() reading {
			b.newStream(jetstream.StreamConfig{Name: "OUT"})
			p := f.startJob([]string{"NATS_URL=" + b.url}, read, "write: {stream: {subject: out.x}}")
			return checked(f.wait(p), f.want, b.messages("OUT"))
		}},
		&trial{name: "`batchd publish`", run: func() reading {
			b.newStream(jetstream.StreamConfig{Name: "OUT"})
			return checked(f.wait(f.start(nil, f.batchd, "publish", "out.x", f.jsonl, "--nats", b.url)), f.want, b.messages("OUT"))
		}},
		&trial{name: "write `http`", run: func() reading {
			server := f.startReceiver(0)
			r := f.wait(f.startJob(nil, read, fmt.Sprintf("write: {http: {url: %q}}", server.url)))
			return checked(r, f.want, server.items("/"))
		}},
		&trial{name: "write `stdout`", run: func() reading {
			p := f.startJob(nil, read, "write: {stdout: {}}")
			return checked(f.wait(p), f.want, fileRecords(p.stdout))
		}},
	)
}

func (f formats) objects(s3 *bucket) []*trial {
	trials := []*trial{f.toFile("read `.jsonl` from S3", s3.env, readFile(s3.upload(f.jsonl)), "out.jsonl", f.want)}
	for _, extension := range []string{".jsonl", ".parquet"} {
		trials = append(trials, &trial{name: "write `" + extension + "` to S3", run: func() reading {
			path := filepath.Join(f.folder(), "out"+extension)
			_, url := keyOf(path)
			r := f.wait(f.startJob(s3.env, readFile(f.jsonl), writeTo(url)))
			s3.download(path)
			return checked(r, f.want, fileRecords(path))
		}})
	}
	return trials
}
