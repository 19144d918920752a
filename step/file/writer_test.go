package file_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/file"
)

func TestWriterAddsToAFileAsItFindsIt(t *testing.T) {
	type change struct{ before, after string }
	forEachSorted(t, map[string]change{
		"no last newline.jsonl": {`{"a":0}`, "{\"a\":0}\n{\"a\": 1, \"b\": 2}\n"},
		"other order.csv":       {"\ufeffb,c,a\r\nx,y,z", "\ufeffb,c,a\r\nx,y,z\n2,,1\n"},
		"empty.csv":             {"", "a,b\n1,2\n"},
		"empty array.json":      {"[ ]", "[\n{\"a\": 1, \"b\": 2}\n]\n"},
		"array.json":            {"[[]]\r\n", "[[],\n{\"a\": 1, \"b\": 2}\n]\n"},
	}, func(t *testing.T, name string, c change) {
		p := localPlace(t)
		p.put(name, c.before)
		newWriterRig(t, file.Writer{Path: p.path(name), IfExists: file.Append}, documentItems(`{"a": 1, "b": 2}`)).finish()
		p.wantText(name, c.after)
	})
}

func TestWriterLeavesAFileThatItCannotAddTo(t *testing.T) {
	type refusal struct{ content, reason string }
	forEachSorted(t, map[string]refusal{
		"header.csv":   {"a,c\n", `field "b" is not in the header`},
		"utf16.csv":    {"\xff\xfea\x00\n\x00", "header"},
		"utf16.jsonl":  {"\xff\xfe1\x00\n\x00", "UTF-16"},
		"object.json":  {"{}", "does not end as a JSON array"},
		"cut.jsonl.gz": {"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff\x4a", "not a whole gzip file"},
	}, func(t *testing.T, name string, c refusal) {
		p := localPlace(t)
		p.put(name, c.content)
		newWriterRig(t, file.Writer{Path: p.path(name), IfExists: file.Append}, documentItems(`{"a":1,"b":2}`)).wantRefusal(c.reason)
		if got := string(p.raw(name)); got != c.content {
			t.Errorf("the file is now %q", got)
		}
	})
}

func TestStreamRunsAddToOneOutput(t *testing.T) {
	for _, name := range []string{"new/folder/o.csv", "o.json.gz", "o.jsonl.zst", "o.parquet"} {
		t.Run(name, func(t *testing.T) {
			inBothPlaces(t, func(t *testing.T, p outputPlace) {
				r := newWriterRig(t, file.Writer{Path: p.path(name)}, nil)
				r.stream = true
				for _, count := range []int{0, 15, 15, 40} {
					r.items = countedItems(1, count)
					r.finish()
				}
				p.wantOnce(40)
			})
		})
	}
}

func TestExistingOutputIsRefusedByDefault(t *testing.T) {
	for _, name := range []string{"o.jsonl", "${item.group}/o.jsonl"} {
		for _, roll := range []file.Roll{{}, {Bytes: 1000}} {
			inBothPlaces(t, func(t *testing.T, p outputPlace) {
				r := newWriterRig(t, file.Writer{Path: p.path(name), Roll: roll}, countedItems(1, 25))
				r.finish()
				r.wantRefusal("already exists", "if_exists")
				p.wantOnce(25)
			})
		}
	}
}

func TestReplaceShowsTheOldOutputUntilTheStepCompletes(t *testing.T) {
	for _, roll := range []file.Roll{{}, {Bytes: 1000}} {
		inBothPlaces(t, func(t *testing.T, p outputPlace) {
			r := newWriterRig(t, file.Writer{Path: p.path("o.csv"), IfExists: file.Replace, Roll: roll}, countedItems(1, 50))
			r.finish()
			r.items = countedItems(1, 35)
			r.stopAfterChunks(2)
			if got := len(p.ids(p.names()...)); got != 50 {
				t.Fatalf("the output has %d items before the step completes", got)
			}
			r.finish()
			p.wantOnce(35)
		})
	}
}

func TestReplaceWithNoItemsLeavesAValidEmptyFile(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, p outputPlace) {
		for name, want := range map[string]string{"o.csv": "id\n", "o.json": "[\n]\n", "o.jsonl.gz": "", "o.txt.zst": "", "o.parquet": ""} {
			p.put(name, "old")
			w := file.Writer{Path: p.path(name), IfExists: file.Replace}
			if name == "o.csv" {
				w.Columns = []string{"id"}
			}
			newWriterRig(t, w, nil).finish()
			if name != "o.parquet" {
				p.wantText(name, want)
			} else if rows := p.query("SELECT count(*) FROM t", name); rows != "0" {
				t.Errorf("the Parquet file has %s rows", rows)
			}
		}
	})
}

func TestReplaceKeepsAFilePrivate(t *testing.T) {
	p := localPlace(t)
	p.check(os.WriteFile(p.local("o.jsonl"), nil, 0o600))
	newWriterRig(t, file.Writer{Path: p.path("o.jsonl"), IfExists: file.Replace}, countedItems(1, 1)).finish()
	if info, err := os.Stat(p.local("o.jsonl")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestFileSizeDoesNotDependOnChunkSize(t *testing.T) {
	for _, size := range []int{1, 1000} {
		inBothPlaces(t, func(t *testing.T, p outputPlace) {
			r := newWriterRig(t, file.Writer{Path: p.path("o.jsonl"), Roll: file.Roll{Bytes: 1800}}, countedItems(1, 40))
			r.options.Size = size
			files, _ := file.WrittenFiles.Get(step.NewContext(r.finish().Result))
			if p.wantOnce(40); len(files) != 4 || files[0] != string(p.path(p.names()[0])) {
				t.Errorf("chunks of %d gave %v", size, files)
			}
		})
	}
}

func TestLocalFileRollsByAgeAndWhenCollected(t *testing.T) {
	p := localPlace(t)
	newWriterRig(t, file.Writer{Path: p.path("o.csv"), Roll: file.Roll{Age: time.Nanosecond}}, countedItems(1, 30)).finish()
	if p.wantOnce(30); len(p.names()) != 3 {
		t.Errorf("got %v", p.names())
	}

	p = localPlace(t)
	r := newWriterRig(t, file.Writer{Path: p.path("o.csv"), Roll: file.Roll{Age: time.Hour}}, countedItems(1, 5))
	r.stream = true
	r.finish()
	collected := p.names()[0]
	p.check(os.Remove(p.local(collected)))
	r.items = countedItems(1, 9)
	r.finish()
	if names := p.names(); len(names) != 1 || names[0] == collected {
		t.Errorf("after %s came %v", collected, names)
	}
}

func TestLaterFieldIsNeverCut(t *testing.T) {
	items := documentItems(`{"a":1}`, `{"a":2,"b":3}`, `{"a":4}`, `{"a":5,"c":6}`, `{"b":7}`)
	run := func(w file.Writer) *writerRig {
		r := newWriterRig(t, w, items)
		r.options.Size, r.options.Skip.Limit = 2, 1
		r.finish()
		return r
	}
	t.Run("bad item", func(t *testing.T) {
		p := localPlace(t)
		r := run(file.Writer{Path: p.path("o.csv")})
		p.wantText("o.csv", "a,b\n1,\n2,3\n4,\n,7\n")
		if len(r.skipped) != 1 || r.skipped[0].Sequence != 4 {
			t.Errorf("skipped %v", r.skipped)
		}
	})
	t.Run("next file of a series", func(t *testing.T) {
		p := localPlace(t)
		run(file.Writer{Path: p.path("o.csv"), Roll: file.Roll{Age: time.Hour}})
		p.wantText(p.names()[1], "a,b,c\n5,,6\n,7,\n")
	})
	t.Run("noted with columns", func(t *testing.T) {
		p := localPlace(t)
		r := run(file.Writer{Path: p.path("o.csv"), Columns: []string{"b", "a"}, Separator: ";", Header: new(false)})
		p.wantText("o.csv", ";1\n3;2\n;4\n;5\n7;\n")
		if len(r.notes) != 1 || !strings.Contains(r.notes[0], `"c"`) {
			t.Errorf("notes are %q", r.notes)
		}
	})
	t.Run("parquet", func(t *testing.T) {
		p := localPlace(t)
		run(file.Writer{Path: p.path("o.parquet")})
		if got := p.query("SELECT count(*), sum(a), sum(b), sum(c) FROM t", "o.parquet"); got != "5,12,10,6" {
			t.Errorf("got %s", got)
		}
	})
}

func TestParquetKeepsValuesExactly(t *testing.T) {
	day := time.Date(1969, 12, 30, 2, 30, 0, 123456000, time.FixedZone("", 19800))
	typed := &item.Shape{Names: []string{"day", "at", "nanos", "raw"}}
	items := append(documentItems(
		`{"z":-9223372036854775808,"price":2,"big":-9223372036854775809,"huge":1e300,"code":"00501","ok":true,"any":1,"doc":{"a":[1.10]},"none":null}`,
		`{"z":9007199254740993,"price":-1.10,"big":1.5e-7,"huge":1,"code":"","ok":false,"any":"x","doc":[]}`,
	), item.Row(typed, []item.Value{item.Date(day), item.Time(day), item.Time(day.Add(7)), item.Bytes([]byte{0, 255})}, nil))
	p := localPlace(t)
	r := newWriterRig(t, file.Writer{Path: p.path("o.parquet")}, items)
	r.options.Size = 1
	r.stopAfterChunks(1)
	r.finish()
	for sql, want := range map[string]string{
		"SELECT string_agg(column_name || ' ' || column_type, '; ') FROM (DESCRIBE t)": `"z BIGINT; price DECIMAL(18,2); big DECIMAL(38,8); huge VARCHAR; ` +
			`code VARCHAR; ok BOOLEAN; any VARCHAR; doc JSON; none VARCHAR; day DATE; at TIMESTAMP WITH TIME ZONE; nanos TIMESTAMP WITH TIME ZONE; raw BLOB"`,
		"SELECT z, price, big, huge, code, ok, \"any\", doc FROM t WHERE z IS NOT NULL": `-9223372036854775808,2.00,-9223372036854775809.00000000,1e300,00501,true,1,"{""a"":[1.10]}"` +
			"\n9007199254740993,-1.10,0.00000015,1,,false,x,[]",
		`SELECT day, epoch_us("at"), hex(raw) FROM t WHERE z IS NULL`:                            fmt.Sprintf("1969-12-30,%d,00FF", day.UnixMicro()),
		"SELECT stats_min_value FROM parquet_metadata('*.parquet') WHERE path_in_schema = 'big'": "-9223372036854775809.00000000",
	} {
		if got := p.query(sql, "o.parquet"); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", sql, got, want)
		}
	}
}

func TestParquetTypesDoNotNarrowFromRunToRun(t *testing.T) {
	p := localPlace(t)
	r := newWriterRig(t, file.Writer{Path: p.path("o.parquet")}, documentItems(`{"a":1.5,"b":true}`))
	r.stream = true
	r.finish()
	r.items = append(r.items, documentItems(`{"a":2,"b":null}`)...)
	r.finish()
	if got := p.query("SELECT a, typeof(b) FROM t", p.names()[1]); got != "2.0,BOOLEAN" {
		t.Errorf("got %s", got)
	}
}

func TestLargeOutputGoesThroughScratchFiles(t *testing.T) {
	items := countedItems(1, 50_000)
	for _, name := range []string{"${item.group}/o.parquet", "o.json.zst"} {
		p := bucketPlace(t)
		r := newWriterRig(t, file.Writer{Path: p.path(name)}, items)
		r.options.Size = 5000
		r.finish()
		p.wantOnce(len(items))
	}
}

func TestItemCannotChooseAnotherFolder(t *testing.T) {
	p := localPlace(t)
	r := newWriterRig(t, file.Writer{Path: p.path("out/${item.g}/o.jsonl")}, documentItems(
		`{"g":"a"}`, `{"g":".batchd"}`, `{"g":"`+strings.Repeat("long", 70)+`"}`, `{"g":".."}`, `{"g":"a"}`))
	r.options.Skip.Limit = 3
	r.finish()
	if p.wantText("out/a/o.jsonl", "{\"g\":\"a\"}\n{\"g\":\"a\"}\n"); len(p.names()) != 1 {
		t.Errorf("got %v", p.names())
	}
}

func TestLostOutputIsRefused(t *testing.T) {
	started := func(t *testing.T, stream bool) (outputPlace, *writerRig) {
		p := localPlace(t)
		r := newWriterRig(t, file.Writer{Path: p.path("out/o.jsonl")}, countedItems(1, 50))
		r.stream = stream
		r.stopAfterChunks(2)
		return p, r
	}
	t.Run("half of an export", func(t *testing.T) {
		p, r := started(t, false)
		p.check(os.Remove(p.local("out/o.jsonl")))
		r.wantRefusal("missing or empty", "abandon")
		p.check(os.RemoveAll(p.local("out")))
		r.wantRefusal("no manifest", "abandon")
		r.runs++
		r.finish()
		p.wantOnce(50)
	})
	t.Run("a replacement gone while the step runs", func(t *testing.T) {
		p := localPlace(t)
		items := append(documentItems(`{"group":"early"}`), countedItems(1, 30)...)
		r := newWriterRig(t, file.Writer{Path: p.path("${item.group}.jsonl"), IfExists: file.Replace}, items)
		r.hook = func(e step.Event) {
			if e.Kind != step.SinkCommitted {
				return
			}
			for _, name := range p.named("staged-") {
				if strings.Contains(p.text(name), "early") {
					p.check(os.Remove(p.local(name)))
				}
			}
		}
		r.wantRefusal("held items of this run")
	})
	t.Run("a shortened file", func(t *testing.T) {
		p, r := started(t, true)
		p.check(os.Truncate(p.local("out/o.jsonl"), 100))
		r.wantRefusal("now has only 100", "batchd seek job", "21 is next")
	})
	t.Run("a file gone after a crash, until a seek", func(t *testing.T) {
		p, r := started(t, true)
		p.dropJournalLines(1)
		p.check(os.Remove(p.local("out/o.jsonl")))
		r.wantRefusal("missing or empty")
		cp, _ := r.Load(t.Context())
		p.check(r.Save(t.Context(), cp.MovedTo([]byte("0"))))
		r.finish()
		p.wantOnce(50)
	})
	t.Run("the whole folder gone after a crash, until a seek", func(t *testing.T) {
		p, r := started(t, true)
		r.breakAt(step.ChunkAcked, 1)
		p.check(os.RemoveAll(p.local("out")))
		r.wantRefusal("was cut off", "no manifest", "batchd seek job", "31 is next")
		cp, _ := r.Load(t.Context())
		p.check(r.Save(t.Context(), cp.MovedTo([]byte("0"))))
		r.finish()
		p.wantOnce(50)
	})
	t.Run("files of another host, until they are brought", func(t *testing.T) {
		p, r := started(t, true)
		cp, _ := r.Load(t.Context())
		cp.Sink = json.RawMessage(`{"host":"elsewhere"}`)
		p.check(r.Save(t.Context(), cp))
		here := localPlace(t)
		r.writer.Path = here.path("out/o.jsonl")
		r.wantRefusal("on host elsewhere")
		p.check(os.RemoveAll(here.local("out")))
		p.check(os.Rename(p.local("out"), here.local("out")))
		r.finish()
		here.wantOnce(50)
	})
	t.Run("a manifest that is damaged or too new", func(t *testing.T) {
		p, r := started(t, true)
		name := p.named("/manifest")[0]
		good := p.raw(name)
		p.check(os.WriteFile(p.local(name), bytes.Replace(good, []byte(`"settled"`), []byte(`settled`), 1), 0o666))
		r.wantRefusal("cannot be read")
		p.check(os.WriteFile(p.local(name), bytes.Replace(good, []byte(`"version":1`), []byte(`"version":2`), 1), 0o666))
		r.wantRefusal("upgrade batchd")
	})
}

func TestStreamOutputMayBeTakenAway(t *testing.T) {
	for _, taken := range []string{"out/o.csv", "out"} {
		for when, pause := range map[string]func(r *writerRig, take func()){
			"after a stop": func(r *writerRig, take func()) { r.stopAfterChunks(2); take() },
			"after an end": func(r *writerRig, take func()) {
				r.items = r.items[:20]
				r.finish()
				r.items = r.items[:50]
				take()
			},
			"while it runs": func(r *writerRig, take func()) {
				commits := 0
				r.hook = func(e step.Event) {
					if e.Kind == step.SinkCommitted {
						if commits++; commits == 2 {
							take()
						}
					}
				}
			},
		} {
			t.Run(taken+" "+when, func(t *testing.T) {
				p := localPlace(t)
				r := newWriterRig(t, file.Writer{Path: p.path("out/o.csv")}, countedItems(1, 50))
				r.stream = true
				pause(r, func() { p.check(os.Rename(p.local(taken), p.local("earlier.csv"))) })
				r.finish()
				p.wantOnce(50)
			})
		}
	}
}

func TestStreamStepCanReturnToAnEarlierFolder(t *testing.T) {
	p := localPlace(t)
	r := newWriterRig(t, file.Writer{}, nil)
	r.stream = true
	for i, folder := range []string{"a", "b", "a"} {
		r.writer.Path, r.items = p.path(folder+"/o.jsonl"), countedItems(1, 15*(i+1))
		r.finish()
	}
	p.wantOnce(45)
}

func TestStepsShareFilesWhileTheyRun(t *testing.T) {
	p := localPlace(t)
	var steps sync.WaitGroup
	for i := range 4 {
		r := newWriterRig(t, file.Writer{Path: p.path("${item.group}/o.csv.gz"), IfExists: file.Append}, countedItems(100*i+1, 100*i+100))
		r.key = fmt.Sprint("partition", i)
		steps.Go(func() {
			if _, err := r.attempt(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	steps.Wait()
	p.wantOnce(400)
}

func TestCompletedStepLeavesNoManifest(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, p outputPlace) {
		r := newWriterRig(t, file.Writer{Path: p.path("o.jsonl"), IfExists: file.Replace}, countedItems(1, 10))
		r.breakAt(step.SinkCommitted, 1)
		if len(p.named("/manifest")) != 1 {
			t.Fatalf("before the state store knows of the end: %v", p.allNames())
		}
		for range 2 {
			r.finish()
			p.wantOnce(10)
			if left := slices.Concat(p.named("/manifest"), p.named("/lock")); len(left) > 0 {
				t.Errorf("left %v", left)
			}
		}
	})
}

func TestFollowerIsRefusedSettingsThatNeedAnEnd(t *testing.T) {
	for name, mode := range map[string]file.IfExists{"o.jsonl": file.Replace, "${item.id}.jsonl": file.Fail, "o.parquet": file.Fail} {
		r := newWriterRig(t, file.Writer{Path: localPlace(t).path(name), IfExists: mode}, nil)
		r.stream, r.follow = true, true
		r.wantRefusal(string(mode)+" needs a step that ends", "use append")
	}
}

func TestManifestAndResultStaySmall(t *testing.T) {
	p := localPlace(t)
	r := newWriterRig(t, file.Writer{Path: p.path("o.jsonl")}, countedItems(1, 700))
	r.options.Size, r.stream = 1, true
	r.finish()
	if size := len(p.raw(p.named("/manifest")[0])); size > 260<<10 {
		t.Errorf("the manifest has %d bytes", size)
	}
	p.wantOnce(700)

	p = localPlace(t)
	r = newWriterRig(t, file.Writer{Path: p.path("ids/${item.id}.jsonl")}, countedItems(1, 1000))
	r.options.Size = 500
	result := r.finish().Result
	if more, _ := file.MoreFiles.Get(step.NewContext(result)); !more || len(result["files"]) > 33<<10 {
		t.Errorf("files has %d bytes, and more_files is %v", len(result["files"]), more)
	}
	p.wantOnce(1000)
}

func TestWriterSettingsAreChecked(t *testing.T) {
	for reason, w := range map[string]file.Writer{
		"path is required":    {},
		"is a folder":         {Path: "out/"},
		"set format":          {Path: "out.dat"},
		"one character":       {Path: "o.csv", Separator: "::"},
		"columns is for":      {Path: "o.jsonl", Columns: []string{"a"}},
		"twice":               {Path: "o.csv", Columns: []string{"a", "a"}},
		"compressed inside":   {Path: "o.parquet.gz"},
		"not one of append":   {Path: "o.csv", IfExists: "overwrite"},
		"roll cannot be nega": {Path: "o.csv", Roll: file.Roll{Bytes: -1}},
	} {
		if err := w.Validate(); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%+v: got %v, want %q", w, err, reason)
		}
	}
}

func TestS3WriterSaysWhatIsWrong(t *testing.T) {
	p := bucketPlace(t)
	newWriterRig(t, file.Writer{Path: "s3://no-such-bucket/o.jsonl"}, countedItems(1, 1)).wantRefusal("the bucket does not exist")
	newWriterRig(t, file.Writer{Path: "s3://${item.group}/o.jsonl"}, nil).wantRefusal("s3://BUCKET/KEY")
	r := newWriterRig(t, file.Writer{Path: p.path("o.jsonl")}, nil)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
	r.wantRefusal("check AWS_ACCESS_KEY_ID")
	t.Setenv("AWS_ENDPOINT_URL", fmt.Sprintf("http://127.0.0.1:%d", testenv.FreePort(t)))
	r.wantRefusal("check that the storage is up")
}

func TestEarthquakesAreArchivedByDay(t *testing.T) {
	data, err := os.ReadFile(testenv.Shared(t, "earthquakes.ndjson"))
	if err != nil {
		t.Fatal(err)
	}
	items := documentItems(strings.Split(strings.TrimSpace(string(data)), "\n")...)
	inBothPlaces(t, func(t *testing.T, p outputPlace) {
		path := p.path(`day=${fromUnixMilli(item.properties.time).Format("2006-01-02")}/quakes.jsonl.gz`)
		r := newWriterRig(t, file.Writer{Path: path, Roll: file.Roll{Bytes: 300_000}}, items)
		r.stream, r.options.Size = true, 100
		r.breakAt(step.SinkCommitted, 2)
		r.finish()
		var days []string
		var counts []int
		for _, name := range p.names() {
			if day, _, _ := strings.Cut(name, "/"); !slices.Contains(days, day) {
				days, counts = append(days, day), append(counts, 0)
			}
			counts[len(counts)-1] += strings.Count(p.text(name), "\n")
		}
		if want := []int{198, 231, 242, 259, 301, 249, 213, 14}; !slices.Equal(counts, want) {
			t.Errorf("days %v have %v items, want %v", days, counts, want)
		}
	})
}
