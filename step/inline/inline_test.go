package inline_test

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/inline"
)

type source = step.Source[item.Item]

func list(numbers ...int64) (l inline.List) {
	for _, n := range numbers {
		l.Items = append(l.Items, item.Int(n))
	}
	return l
}

func number(it item.Item) int {
	n, _ := strconv.Atoi(it.Value().String())
	return n
}

func TestRangeConforms(t *testing.T) {
	batchtest.TestSource(t, batchtest.SourceCase[item.Item]{Number: number, New: func(_ *testing.T, _ *batchtest.Kit, count int) source {
		return inline.Range{From: 1, To: int64(count)}
	}})
}

func TestListConforms(t *testing.T) {
	batchtest.TestSource(t, batchtest.SourceCase[item.Item]{Number: number, New: func(_ *testing.T, _ *batchtest.Kit, count int) source {
		var l inline.List
		for n := range count {
			l.Items = append(l.Items, item.Int(int64(n+1)))
		}
		return l
	}})
}

func copying(from source, to step.Sink[item.Item]) job.Job {
	return batchtest.Only(step.Copy("copy", from, to, step.Options{Size: 2}))
}

func TestRestartRefusesOnlyChangesToWhatWasRead(t *testing.T) {
	for name, c := range map[string]struct {
		before, after    source
		written, refusal string
	}{
		"range extended":  {inline.Range{From: 1, To: 4}, inline.Range{From: 1, To: 5}, "[1,2,3,4,5]", ""},
		"range shifted":   {inline.Range{From: 1, To: 4}, inline.Range{From: 2, To: 5}, "[1,2]", "range has changed"},
		"range cut":       {inline.Range{From: 1, To: 4}, inline.Range{From: 1, To: 1}, "[1,2]", "range has changed"},
		"list mended":     {list(1, 2, 3, 4), list(1, 2, 9), "[1,2,9]", ""},
		"list reordered":  {list(1, 2, 3, 4), list(3, 1, 2, 4), "[1,2]", "list has changed"},
		"list cut":        {list(1, 2, 3, 4), list(1), "[1,2]", "list has changed"},
		"list for range":  {inline.Range{From: 1, To: 4}, list(5, 6, 7), "[1,2]", "list has changed"},
		"list for a peer": {step.List(make([]item.Item, 4)...), list(5, 6, 7), "[null,null]", "another kind of reader"},
	} {
		t.Run(name, func(t *testing.T) {
			kit, sink := batchtest.New(t), &batchtest.Sink[item.Item]{}
			kit.Crash(copying(c.before, sink), step.SinkCommitted, 1)
			run := kit.Run(copying(c.after, sink))
			written, _ := json.Marshal(sink.Items())
			if string(written) != c.written || !strings.Contains(run.Error, c.refusal) || (run.Status == job.Completed) != (c.refusal == "") {
				t.Errorf("got %s and %q, want %s and %q", written, run.Error, c.written, c.refusal)
			}
		})
	}
}

func TestRangeReachesTheLargestNumber(t *testing.T) {
	sink := &batchtest.Sink[item.Item]{}
	batchtest.New(t).Run(copying(inline.Range{From: math.MaxInt64 - 1, To: math.MaxInt64}, sink))
	if written, _ := json.Marshal(sink.Items()); string(written) != "[9223372036854775806,9223372036854775807]" {
		t.Errorf("got %s", written)
	}
	if (inline.Range{From: math.MinInt64, To: math.MaxInt64}).Validate() == nil {
		t.Error("a range too long to count is valid")
	}
}
