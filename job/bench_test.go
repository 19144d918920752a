package job_test

import (
	"context"
	"errors"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/batchd/batchd/step"
)

const benchItems = 2_000_000

type countingReader struct{ n int }

func (r *countingReader) Read(context.Context) (int, error) {
	if r.n++; r.n > benchItems {
		return 0, io.EOF
	}
	return r.n, nil
}

func (*countingReader) Close() error { return nil }

// BenchmarkEngine runs a job on the in-memory store and a plain loop in turn, and reports their ratio.
func BenchmarkEngine(b *testing.B) {
	square := func(_ context.Context, n int) (int, error) { return n * n, nil }
	format := func(_ context.Context, n int) (string, error) { return "order " + strconv.Itoa(n), nil }
	b.Run("square", func(b *testing.B) { compareOnBatches(b, square) })
	b.Run("filter", func(b *testing.B) { compareOnBatches(b, squareMultiplesOf3) })
	b.Run("format", func(b *testing.B) { compareOnBatches(b, format) })
	b.Run("one_by_one", func(b *testing.B) {
		open := func(context.Context, *step.Execution) (step.ItemReader[int], error) { return &countingReader{}, nil }
		compare(b, step.OneByOne(open), square, func(ctx context.Context) error { return loopOverItems(ctx, open, square, discard) })
	})
}

func compareOnBatches[O any](b *testing.B, process func(context.Context, int) (O, error)) {
	source := step.Range(1, benchItems)
	compare(b, source, process, func(ctx context.Context) error { return loopOverBatches(ctx, source, process, discard) })
}

func compare[O any](b *testing.B, source step.Source[int], process func(context.Context, int) (O, error), plain func(context.Context) error) {
	j := jobOf(step.Chunk("move", source, process, step.WriteFunc(discard[O]), step.Options{}))
	var inEngine, inLoop time.Duration
	for b.Loop() {
		began := time.Now()
		run, err := j.Run(b.Context(), nil)
		between := time.Now()
		if err = errors.Join(err, plain(b.Context())); err != nil || run.Steps[0].Read != benchItems {
			b.Fatal(run, err)
		}
		inEngine, inLoop = inEngine+between.Sub(began), inLoop+time.Since(between)
	}
	b.ReportMetric(float64(inEngine)/float64(b.N*benchItems), "engine-ns/item")
	b.ReportMetric(float64(inLoop)/float64(b.N*benchItems), "loop-ns/item")
	b.ReportMetric(float64(inEngine)/float64(inLoop), "ratio")
}

const plainChunk = 5000

//go:noinline
func loopOverBatches[O any](ctx context.Context, source step.Source[int], process func(context.Context, int) (O, error), write func(context.Context, []O) error) error {
	reader, err := source.Open(ctx, nil, step.Checkpoint{})
	var results []O
	for batch := (step.Batch[int]{}); err == nil && !batch.Last; {
		if batch, err = reader.Read(ctx, step.Limit{Items: plainChunk}); err != nil {
			break
		}
		results = results[:0]
		for _, n := range batch.Items {
			if result, err := process(ctx, n); err == nil {
				results = append(results, result)
			}
		}
		err = write(ctx, results)
	}
	return err
}

//go:noinline
func loopOverItems(ctx context.Context, open func(context.Context, *step.Execution) (step.ItemReader[int], error),
	process func(context.Context, int) (int, error), write func(context.Context, []int) error,
) error {
	reader, err := open(ctx, nil)
	var results []int
	for err == nil {
		n, end := reader.Read(ctx)
		if end != nil {
			return write(ctx, results)
		}
		if result, err := process(ctx, n); err == nil {
			results = append(results, result)
		}
		if len(results) == plainChunk {
			results, err = results[:0], write(ctx, results)
		}
	}
	return err
}

func squareMultiplesOf3(_ context.Context, n int) (int, error) {
	if n%3 != 0 {
		return 0, step.ErrFilter
	}
	return n * n, nil
}
