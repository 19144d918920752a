package batchtest_test

import (
	"context"
	"io"
	"testing"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/step"
)

func same(n int) int { return n }

func TestRangeConforms(t *testing.T) {
	batchtest.TestSource(t, batchtest.SourceCase[int]{
		New:    func(_ *testing.T, _ *batchtest.Kit, count int) step.Source[int] { return step.Range(1, count) },
		Number: same,
	})
}

type counter struct{ n, last int }

func (c *counter) Read(context.Context) (int, error) {
	if c.n++; c.n > c.last {
		return 0, io.EOF
	}
	return c.n, nil
}

func (c *counter) Close() error { return nil }

func TestOneByOneConforms(t *testing.T) {
	batchtest.TestSource(t, batchtest.SourceCase[int]{
		New: func(_ *testing.T, _ *batchtest.Kit, count int) step.Source[int] {
			return step.OneByOne(func(context.Context, *step.Execution) (step.ItemReader[int], error) {
				return &counter{last: count}, nil
			})
		},
		Number: same,
	})
}

func TestSinkConforms(t *testing.T) {
	batchtest.TestSink(t, batchtest.SinkCase[int]{
		New: func(*testing.T, *batchtest.Kit) (step.Sink[int], func() []int) {
			sink := &batchtest.Sink[int]{}
			return sink, sink.Items
		},
		Item: same,
	})
}

func TestWriteFuncConforms(t *testing.T) {
	batchtest.TestSink(t, batchtest.SinkCase[int]{
		New: func(*testing.T, *batchtest.Kit) (step.Sink[int], func() []int) {
			var written []int
			sink := step.WriteFunc(func(_ context.Context, items []int) error {
				written = append(written, items...)
				return nil
			})
			return sink, func() []int { return written }
		},
		Item:        same,
		AtLeastOnce: true,
	})
}
