package stdout_test

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/format"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/stdout"
)

// printAll commits each document as a chunk, and returns the errors of those that are refused.
func printAll(t *testing.T, out io.Writer, as format.Format, documents ...string) (refused []error) {
	check := func(err error) {
		if err != nil {
			t.Error(err)
		}
	}
	writer, cp, err := stdout.Writer{Format: as, Out: out}.Open(t.Context(), &step.Execution{}, step.Checkpoint{})
	check(err)
	for _, document := range documents {
		it, err := item.FromJSON([]byte(document), nil)
		check(err)
		write, err := writer.Encode([]item.Item{it}, []uint64{1})
		check(err)
		if err := write(t.Context(), 0, 1); err != nil {
			refused = append(refused, err)
		}
		check(writer.Commit(t.Context(), &cp))
	}
	cp.Done = true
	check(writer.Commit(t.Context(), &cp))
	check(writer.Close())
	return refused
}

func TestWriterConforms(t *testing.T) {
	batchtest.TestSink(t, batchtest.SinkCase[item.Item]{
		AtLeastOnce: true,
		Item:        func(n int) item.Item { return item.New(item.Int(int64(n)), nil) },
		New: func(t *testing.T, _ *batchtest.Kit) (step.Sink[item.Item], func() []int) {
			var out bytes.Buffer
			return stdout.Writer{Out: &out}, func() (numbers []int) {
				for line := range strings.FieldsSeq(out.String()) {
					n, err := strconv.Atoi(line)
					if err != nil {
						t.Fatal(err)
					}
					numbers = append(numbers, n)
				}
				return numbers
			}
		},
	})
}

func TestFormats(t *testing.T) {
	for as, want := range map[format.Format]string{
		"":          "{\"a\": 1}\n{\"a\":\"=2\"}\n",
		format.CSV:  "a\n1\n'=2\n",
		format.JSON: "[\n{\"a\": 1}\n,\n{\"a\":\"=2\"}\n]\n",
	} {
		var out bytes.Buffer
		if refused := printAll(t, &out, as, `{"a": 1}`, `{"a":"=2"}`); refused != nil || out.String() != want {
			t.Errorf("%s: got %q, %v", as, &out, refused)
		}
	}
}

func TestNoItemsMakeAnEmptyArray(t *testing.T) {
	var out bytes.Buffer
	if printAll(t, &out, format.JSON); out.String() != "[\n]\n" {
		t.Errorf("got %q", &out)
	}
}

func TestFieldThatTheHeaderLacksMakesABadItem(t *testing.T) {
	var out bytes.Buffer
	refused := printAll(t, &out, format.CSV, `{"a":1}`, `{"a":2,"b":3}`, `{"a":4}`)
	if len(refused) != 1 || step.ClassOf(refused[0]) != step.ClassBad || out.String() != "a\n1\n4\n" {
		t.Errorf("got %q, %v", &out, refused)
	}
}

func TestParquetIsRefused(t *testing.T) {
	if err := (stdout.Writer{Format: format.Parquet}).Validate(); err == nil {
		t.Error("parquet was accepted")
	}
}

func TestParallelStepsKeepTheirLinesWhole(t *testing.T) {
	const line = `{"a":"some text"}`
	var out bytes.Buffer
	var steps sync.WaitGroup
	for range 8 {
		steps.Go(func() { printAll(t, &out, "", strings.Split(strings.Repeat(line+"\n", 499)+line, "\n")...) })
	}
	steps.Wait()
	if out.String() != strings.Repeat(line+"\n", 4000) {
		t.Error("lines were mixed or lost")
	}
}
