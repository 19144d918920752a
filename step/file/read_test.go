package file_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/s3test"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/file"
)

// A readSite is a job's folder, and a step in it that keeps its place from one open to the next.
type readSite struct {
	testing.TB
	x  *step.Execution
	at step.Checkpoint
}

func newReadSite(t testing.TB, files map[string]string) *readSite {
	s := &readSite{TB: t, x: &step.Execution{
		Dir: filepath.Join(t.TempDir(), "jobs [2026]"), Context: step.NewContext(nil), Result: step.NewContext(nil),
	}}
	for name, content := range files {
		s.put(name, content)
	}
	return s
}

func (s *readSite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *readSite) refused(err error, want string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		s.Errorf("got %v, want an error with %q", err, want)
	}
}

func (s *readSite) put(name, content string) {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.x.Path(name)), 0o777))
	s.must(os.WriteFile(s.x.Path(name), []byte(content), 0o666))
}

func (s *readSite) age(name string, by time.Duration) {
	s.Helper()
	s.must(os.Chtimes(s.x.Path(name), time.Time{}, time.Now().Add(-by)))
}

// holds checks the names and contents of all regular files in the folder, given as name=content.
func (s *readSite) holds(want ...string) {
	s.Helper()
	var got []string
	s.must(filepath.WalkDir(s.x.Dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		got = append(got, filepath.ToSlash(path[len(s.x.Dir)+1:])+"="+string(content))
		return err
	}))
	if slices.Sort(got); !slices.Equal(got, want) {
		s.Errorf("the folder holds %q, want %q", got, want)
	}
}

// batch opens the reader where it last stopped, and reads one batch.
func (s *readSite) batch(r file.Reader, items int) (step.Batch[item.Item], error) {
	reader, err := r.Open(s.Context(), s.x, s.at)
	if err != nil {
		return step.Batch[item.Item]{}, err
	}
	defer reader.Close()
	batch, err := reader.Read(s.Context(), step.Limit{Items: items, Bytes: 1 << 30})
	if err == nil {
		s.at.Position = batch.End
	}
	return batch, err
}

// reads checks the next items, given as the text of each one's field n, or of the item if it has none.
func (s *readSite) reads(r file.Reader, items int, want string) step.Batch[item.Item] {
	s.Helper()
	batch, err := s.batch(r, items)
	s.must(err)
	var got []string
	for _, it := range batch.Items {
		value, ok := it.Value().Field("n")
		if !ok {
			value = it.Value()
		}
		got = append(got, value.String())
	}
	if strings.Join(got, " ") != want {
		s.Errorf("read %.200q, want %.200q", strings.Join(got, " "), want)
	}
	return batch
}

func TestReadGoesThroughAGlobInOrderAndResumes(t *testing.T) {
	s := newReadSite(t, map[string]string{
		"in/a.csv": "n\n1\n2\n3\n", "in/b.csv": "", "in/c.jsonl": `{"n":4}`, "in/d/e.json": `[{"n":5},{"n":6}]`,
		"in/.hidden.csv": "n\n0\n", "in/.batchd/manifest.json": "{}",
	})
	r := file.Reader{Path: "in/**"}
	first := s.reads(r, 2, "1 2")
	if p := first.Progress; first.Last || p.At != "in/a.csv line 3" || p.Fraction != 6.0/32 {
		t.Errorf("progress %+v, last %v", p, first.Last)
	}
	s.reads(r, 3, "3 4 5")
	if last := s.reads(r, 1, "6"); !last.Last || last.Progress.Fraction != 1 {
		t.Errorf("progress %+v, last %v", last.Progress, last.Last)
	}
	s.reads(r, 1, "")
}

func TestReadNeverMatchesFilesOfBatchd(t *testing.T) {
	s := newReadSite(t, map[string]string{".in/a.txt": "1", ".batchd/b.txt": "2", ".in/.batchd-move-0.txt": "3"})
	s.reads(file.Reader{Path: ".*/*"}, 9, "1")
}

func TestReadClosesABatchByBytes(t *testing.T) {
	s := newReadSite(t, map[string]string{"a.txt": strings.Repeat("123456789\n", 10)})
	reader, err := file.Reader{Path: "a.txt"}.Open(t.Context(), s.x, s.at)
	s.must(err)
	defer reader.Close()
	batch, err := reader.Read(t.Context(), step.Limit{Items: 100, Bytes: 25})
	if err != nil || len(batch.Items) != 3 || batch.Bytes != 30 {
		t.Errorf("got %d items of %d bytes, and %v", len(batch.Items), batch.Bytes, err)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if _, err := reader.Read(stopped, step.Limit{Items: 1}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestReadKeepsToTheFilesThatMatchedFirst(t *testing.T) {
	s := newReadSite(t, map[string]string{"b.txt": "1", "d.txt": "2\n3", "f.txt": "bad \xff"})
	r := file.Reader{Path: "*.txt"}
	reader, err := r.Open(t.Context(), s.x, s.at)
	s.must(errors.Join(err, reader.Close()))
	s.put("a.txt", "before the first commit")
	s.reads(r, 2, "1 2")
	for _, name := range []string{"c.txt", "e.txt", "g.txt"} {
		s.put(name, "late")
		s.age(name, time.Hour)
	}
	s.must(os.Remove(s.x.Path("b.txt")))
	s.put("f.txt", "repaired")
	s.reads(r, 9, "3 repaired")
}

func TestReadFixesAGlobOfThousandsInASmallCheckpoint(t *testing.T) {
	const files = 9000 // More than the filter has full room for.
	s := newReadSite(t, map[string]string{"seed": "x"})
	s.age("seed", time.Hour)
	for i := range files {
		s.must(os.Link(s.x.Path("seed"), s.x.Path(fmt.Sprintf("orders-of-a-long-and-busy-day-%05d.txt", 2*i))))
	}
	r := file.Reader{Path: "*.txt"}
	s.reads(r, 2, "x x")
	if saved, _ := json.Marshal(s.x.Context.Values()); len(saved)+len(s.at.Position) > step.MaxContextBytes/4 {
		t.Errorf("the checkpoint takes %d and %d bytes", len(saved), len(s.at.Position))
	}
	for i := range 100 {
		s.put(fmt.Sprintf("orders-of-a-long-and-busy-day-%05d.txt", 20*i+1), "late")
	}
	s.reads(r, files, strings.Repeat("x ", files-3)+"x")
}

func TestReadRefusesToResumeInChangedFiles(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*readSite, *file.Reader)
		want   string
	}{
		"edited":           {func(s *readSite, _ *file.Reader) { s.put("b.txt", "7\n8") }, "b.txt has changed"},
		"edited once read": {func(s *readSite, _ *file.Reader) { s.put("a.txt", "1\n9") }, "a.txt has changed"},
		"gone":             {func(s *readSite, _ *file.Reader) { s.must(os.Remove(s.x.Path("b.txt"))) }, "b.txt is gone"},
		"gone unread":      {func(s *readSite, _ *file.Reader) { s.must(os.Remove(s.x.Path("c.txt"))) }, "1 of the files"},
		"another path":     {func(_ *readSite, r *file.Reader) { r.Path = "c.txt" }, "began with *.txt"},
		"a later release":  {func(s *readSite, _ *file.Reader) { s.at.Position = []byte(`{"format":2}`) }, "upgrade batchd"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newReadSite(t, map[string]string{"a.txt": "1", "b.txt": "2\n3", "c.txt": "4"})
			s.age("a.txt", time.Hour)
			s.age("b.txt", time.Hour)
			r := file.Reader{Path: "*.txt"}
			s.reads(r, 2, "1 2")
			c.change(s, &r)
			_, err := s.batch(r, 9)
			s.refused(err, c.want)
		})
	}
}

func TestReadGoesOnInACopyThatWasPutBack(t *testing.T) {
	content := "1\n2\n3\n4\n" + strings.Repeat("x", 1<<20)
	s, r := newReadSite(t, map[string]string{"a.txt": content}), file.Reader{Path: "a.txt"}
	s.reads(r, 1, "1")
	for i, next := range []string{"2", "3"} {
		s.put("a.txt", "0"+content[1:])
		s.age("a.txt", time.Minute)
		_, err := s.batch(r, 1)
		s.refused(err, "has changed")
		s.put("a.txt", content)
		s.age("a.txt", time.Duration(i+1)*time.Hour)
		s.reads(r, 1, next)
	}
}

func TestReadRefusesAFileThatGrowsMeanwhile(t *testing.T) {
	s := newReadSite(t, map[string]string{"a.txt": "1\n2\n3"})
	reader, err := file.Reader{Path: "a.txt"}.Open(t.Context(), s.x, s.at)
	s.must(err)
	defer reader.Close()
	_, err = reader.Read(t.Context(), step.Limit{Items: 1, Bytes: 99})
	s.must(err)
	s.put("a.txt", "1\n2\n345\n")
	_, err = reader.Read(t.Context(), step.Limit{Items: 9, Bytes: 99})
	s.refused(err, "a.txt has changed")
}

func TestReadSaysWhatItCannotRead(t *testing.T) {
	for want, r := range map[string]file.Reader{
		"path is empty":                         {},
		"no file matches":                       {Path: "*.tsv"},
		"b.csv (to wait for one":                {Path: "b.csv"},
		"is a folder":                           {Path: "in"},
		"set format":                            {Path: "a.dat"},
		"writes Parquet but does not read it":   {Path: "a.parquet"},
		"b.parquet: batchd writes Parquet":      {Path: "in/*"},
		`format "xml"`:                          {Path: "a.dat", Format: "xml"},
		`a.dat line 1: types: there is no colu`: {Path: "a.dat", Format: "csv", Types: map[string]string{"m": "int"}},
	} {
		s := newReadSite(t, map[string]string{"a.dat": "n\n1", "in/a.csv": "n\n1", "in/b.parquet": ""})
		_, err := s.batch(r, 1)
		s.refused(err, want)
	}
}

func TestReadOriginsDecodeWithTheSettingsOfToday(t *testing.T) {
	s := newReadSite(t, map[string]string{"a.csv": "Orders\r\n\r\nN;Day\r\n\"1\";2026-03-25\r\n2;03/04/2026\r\ncaf\xe9;\r\nTotal;\r\n"})
	r := file.Reader{Path: "a.csv", Types: map[string]string{"day": "date"}}
	batch := s.reads(r, 9, "1")
	origins := []step.Origin{batch.Origin(0)}
	for _, bad := range batch.Bad {
		origins = append(origins, bad.Origin)
		if _, err := r.Decode(bad.Origin); step.ClassOf(err) != step.ClassBad || err.Error() != bad.Err.Error() {
			t.Errorf("%s: got %v, want %v", bad.Origin.Where, err, bad.Err)
		}
	}
	r.DateOrder, r.Encoding, r.Totals = "dmy", "windows-1252", "keep"
	var got []string
	for _, origin := range origins {
		it, err := r.Decode(origin)
		s.must(err)
		got = append(got, fmt.Sprintf("%s: %s is %s at %s:%d", origin.Where, origin.Data, it.AppendJSON(nil), it.Meta().File, it.Meta().Line))
	}
	want := []string{
		`a.csv line 4: "1";2026-03-25 is {"N":"1","Day":"2026-03-25"} at a.csv:4`,
		`a.csv line 5: 2;03/04/2026 is {"N":"2","Day":"2026-04-03"} at a.csv:5`,
		"a.csv line 6: caf\xe9; is " + `{"N":"café","Day":null} at a.csv:6`,
		`a.csv line 7: Total; is {"N":"Total","Day":null} at a.csv:7`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestReadOriginOfAFileWithAByteOrderMarkStaysUTF8(t *testing.T) {
	s, r := newReadSite(t, map[string]string{"a.txt": "\ufeffcafé\n"}), file.Reader{Path: "a.txt", Encoding: "windows-1252"}
	if it, err := r.Decode(s.reads(r, 9, "café").Origin(0)); err != nil || it.Value().String() != "café" {
		t.Errorf("got %v and %v", it.Value(), err)
	}
}

func TestReadKeepsCodesAsTextInRowsOfOneShape(t *testing.T) {
	s := newReadSite(t, map[string]string{"a.csv": "n\n00501\n0E0\n0E8\n"})
	batch := s.reads(file.Reader{Path: "a.csv"}, 9, "00501 0E0 0E8")
	first, _, _ := batch.Items[0].Row()
	for _, it := range batch.Items {
		if shape, values, _ := it.Row(); shape != first || !shape.Untyped || values[0].Kind() != item.KindText {
			t.Errorf("%s has the shape %+v", it.AppendJSON(nil), shape)
		}
	}
}

func TestReadFromS3ResumesAndRefusesAChangedObject(t *testing.T) {
	bucket, s := s3test.NewBucket(t), newReadSite(t, nil)
	for key, content := range map[string]string{"in/a.csv": "n\n1\n", "in/b.csv": "n\n2\n3\n", "in/c.csv": "n\n4\n5\n"} {
		bucket.Put(key, []byte(content))
	}
	r := file.Reader{Path: bucket.URL("in/*.csv")}
	s.reads(r, 2, "1 2")
	bucket.Put("in/bb.csv", []byte("n\nlate\n"))
	s.reads(r, 1, "3")
	s.reads(r, 1, "4")
	bucket.Put("in/c.csv", []byte("n\n4\n6\n"))
	_, err := s.batch(r, 1)
	s.refused(err, "c.csv has changed")
}

func BenchmarkRead(b *testing.B) {
	const header, row = "id,customer,status,qty,price,at\n", "1234567,customer-1234,shipped,3,19.99,2026-03-25T14:30:00Z\n"
	files := map[string]string{"large/a.csv": header + strings.Repeat(row, 1_000_000)}
	for i := range 2000 {
		files[fmt.Sprintf("small/%d.csv", i)] = header + strings.Repeat(row, 10)
	}
	s := newReadSite(b, files)
	for _, folder := range []string{"large", "small"} {
		b.Run(folder, func(b *testing.B) {
			b.ReportAllocs()
			items := 0
			for b.Loop() {
				s.x.Context = step.NewContext(nil)
				reader, err := file.Reader{Path: folder + "/*"}.Open(b.Context(), s.x, s.at)
				for batch := (step.Batch[item.Item]{}); err == nil && !batch.Last; items += len(batch.Items) {
					batch, err = reader.Read(b.Context(), step.Limit{Items: 5000, Bytes: 8 << 20})
				}
				if err != nil {
					b.Fatal(err)
				}
				reader.Close()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(items), "ns/item")
		})
	}
}
