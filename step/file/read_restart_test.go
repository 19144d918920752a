package file_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/internal/s3test"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/file"
)

// readRows returns a line for each number of a range.
func readRows(layout string, first, last int) string {
	var rows strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintf(&rows, layout, n)
	}
	return rows.String()
}

func readNumber(it item.Item) int {
	value, ok := it.Value().Field("n")
	if !ok {
		value = it.Value()
	}
	n, _ := strconv.Atoi(value.String())
	return n
}

func TestReadConforms(t *testing.T) {
	table := func(count int) string { return "\ufeffn;note\r\n" + readRows("%d;\"two\r\nlines\"\r\n", 1, count) }
	one := func(name string, content func(int) string) func(*testing.T, int) string {
		return func(t *testing.T, count int) string {
			return newReadSite(t, map[string]string{name: content(count)}).x.Path(name)
		}
	}
	for name, path := range map[string]func(t *testing.T, count int) string{
		"csv":   one("a.csv", table),
		"jsonl": one("a.jsonl", func(count int) string { return readRows("{\"n\":%d}\n", 1, count) }),
		"json":  one("a.json", func(count int) string { return "[" + readRows(`{"n":%d},`, 1, count) + "]" }),
		"text.gz": one("a.txt.gz", func(count int) string {
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			fmt.Fprint(w, readRows("%d\n", 1, count))
			w.Close()
			return packed.String()
		}),
		"glob": func(t *testing.T, count int) string {
			s := newReadSite(t, nil)
			s.x.Dir = t.TempDir()
			s.put("a.csv", "n\n"+readRows("%d\n", 1, min(count, 10)))
			s.put("b.csv", "")
			s.put("c.csv", "N\n"+readRows("%d\n", 11, count))
			return s.x.Path("*.csv")
		},
		"s3": func(t *testing.T, count int) string {
			bucket := s3test.NewBucket(t)
			bucket.Put("a.csv", []byte(table(count)))
			return bucket.URL("a.csv")
		},
	} {
		t.Run(name, func(t *testing.T) {
			batchtest.TestSource(t, batchtest.SourceCase[item.Item]{
				New: func(t *testing.T, _ *batchtest.Kit, count int) step.Source[item.Item] {
					return file.Reader{Path: path(t, count)}
				},
				Number: readNumber,
			})
		})
	}
}

func readNumbers(sink *batchtest.Sink[item.Item]) (numbers string) {
	for _, it := range sink.Items() {
		numbers += fmt.Sprintln(readNumber(it))
	}
	return numbers
}

func TestReadRestartsPastSkippedRowsWithoutDoublingThem(t *testing.T) {
	rows := strings.NewReplacer("\n3\n", "\nx\n", "\n14\n15\n", "\ny\nz\n")
	s := newReadSite(t, map[string]string{"a.csv": "n\n" + rows.Replace(readRows("%d\n", 1, 30))})
	kit, sink := batchtest.New(t), &batchtest.Sink[item.Item]{}
	load := func(limit int) step.Step {
		source := file.Reader{Path: s.x.Path("a.csv"), Types: map[string]string{"n": "int"}}
		return step.Copy[item.Item]("load", source, sink, step.Options{Size: 10, Skip: step.Skip{Limit: limit}})
	}
	if run := kit.RunStep(load(2)); !strings.Contains(run.Error, `a.csv line 16: column n: "z" is not a number`) {
		t.Fatalf("got %+v", run)
	}
	if run := kit.RunStep(load(3)); run.Error != "" || run.Read != 30 || run.Written != 27 || run.Skipped != 3 {
		t.Errorf("got %+v", run)
	}
	if got := readNumbers(sink); got != "1\n2\n"+readRows("%d\n", 4, 13)+readRows("%d\n", 16, 30) {
		t.Errorf("wrote %q", got)
	}
	skipped, err := kit.Runner(batchtest.Only(load(3))).Skipped(t.Context(), "test", job.Filter{}, job.Page{})
	var got []string
	for _, it := range skipped {
		got = append(got, string(it.Origin.Data))
	}
	if err != nil || !slices.Equal(got, []string{"x", "y", "z"}) {
		t.Errorf("set aside %q, and got %v", got, err)
	}
}

func TestReadResumesAfterAFailureInTheFirstChunkOfAFile(t *testing.T) {
	for _, failAt := range []int{1, 325} {
		s := newReadSite(t, nil)
		s.x.Dir = t.TempDir()
		for i := range 5 {
			s.put(fmt.Sprintf("%d.csv", i), "n\n"+readRows("%d\n", 100*i+1, 100*i+100))
		}
		kit, sink := batchtest.New(t), &batchtest.Sink[item.Item]{Check: func(items []item.Item) error {
			if slices.ContainsFunc(items, func(it item.Item) bool { return readNumber(it) == failAt }) {
				return fmt.Errorf("no room for %d", failAt)
			}
			return nil
		}}
		load := step.Copy[item.Item]("load", file.Reader{Path: s.x.Path("*.csv")}, sink, step.Options{Size: 50})
		if run := kit.RunStep(load); run.Error == "" || run.Written != int64(failAt/50*50) {
			t.Fatalf("got %+v", run)
		}
		sink.Check = nil
		s.put("9.csv", "n\n0\n")
		if run := kit.RunStep(load); run.Error != "" || readNumbers(sink) != readRows("%d\n", 1, 500) {
			t.Errorf("after a failure at %d: wrote %d items, and got %+v", failAt, len(sink.Items()), run)
		}
	}
}
