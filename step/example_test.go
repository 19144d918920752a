package step_test

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

func discard[T any](context.Context, []T) error { return nil }

func squareMultiplesOf3(_ context.Context, n int) (int, error) {
	if n%3 != 0 {
		return 0, step.ErrFilter
	}
	return n * n, nil
}

func ExampleChunk() {
	for _, options := range []step.Options{{Size: 50}, {Size: 50, CountWritten: true}} {
		squares := job.Job{Name: "squares", Steps: []step.Step{
			step.Chunk("square", step.Range(1, 1000), squareMultiplesOf3, step.WriteFunc(discard[int]), options),
		}}
		run, err := squares.Run(context.Background(), nil)
		fmt.Println(run.Step("square"), err)
	}
	// Output:
	// [square] COMPLETED read=1000 filtered=667 written=333 commits=20 skipped=0 <nil>
	// [square] COMPLETED read=1000 filtered=667 written=333 commits=7 skipped=0 <nil>
}

// oneToThree is a reader of one item a call.
type oneToThree struct{ calls int }

func (r *oneToThree) Read(context.Context) (int, error) {
	if r.calls++; r.calls > 3 {
		fmt.Println("call", r.calls, "is the end")
		return 0, io.EOF
	}
	return r.calls, nil
}

func (r *oneToThree) Close() error {
	fmt.Println("close")
	return nil
}

func ExampleOneByOne() {
	source := step.OneByOne(func(context.Context, *step.Execution) (step.ItemReader[int], error) {
		fmt.Println("open")
		return &oneToThree{}, nil
	})
	for _, failure := range []error{nil, errors.New("no such table")} {
		sink := step.WriteFunc(func(_ context.Context, items []int) error {
			fmt.Println("write", items)
			return failure
		})
		count := job.Job{Name: "count", Steps: []step.Step{step.Copy("copy", source, sink, step.Options{})}}
		run, _ := count.Run(context.Background(), nil)
		fmt.Printf("%s %q\n", run.Status, run.Error)
	}
	// Output:
	// open
	// call 4 is the end
	// write [1 2 3]
	// close
	// COMPLETED ""
	// open
	// call 4 is the end
	// write [1 2 3]
	// close
	// FAILED "step copy: no such table"
}

func ExampleLate() {
	const names step.Key[[]string] = "names"
	prepare := step.Tasklet("prepare", func(_ context.Context, x *step.Execution) (step.Repeat, error) {
		var made []string
		for i := range 100 {
			made = append(made, fmt.Sprint("item ", i+1))
		}
		return step.Finished, names.Set(x.JobContext, made)
	})
	var written []string
	finish := step.Late("finish", func(x *step.Execution) (step.Step, error) {
		made, _ := names.Get(x.JobContext)
		return step.Chunk("", step.List(made...),
			func(_ context.Context, name string) (string, error) { return name + " is done", nil },
			step.WriteFunc(func(_ context.Context, items []string) error { written = append(written, items...); return nil }),
			step.Options{Size: 10}), nil
	})
	run, _ := job.Job{Name: "items", Steps: []step.Step{prepare, finish}}.Run(context.Background(), nil)
	fmt.Println(run.Step("finish"))
	fmt.Println(written[0], "…", written[99])
	// Output:
	// [finish] COMPLETED read=100 filtered=0 written=100 commits=10 skipped=0
	// item 1 is done … item 100 is done
}

// twentyItems reads 1 to 20, of which the third is unreadable.
type twentyItems struct{ read int }

func (r *twentyItems) Read(context.Context) (int, error) {
	switch r.read++; {
	case r.read == 3:
		return 0, step.Bad(errors.New("not a number"))
	case r.read > 20:
		return 0, io.EOF
	}
	return r.read, nil
}

func (r *twentyItems) Close() error { return nil }

func ExampleSkip() {
	source := step.OneByOne(func(context.Context, *step.Execution) (step.ItemReader[int], error) { return &twentyItems{}, nil })
	for _, bad := range []struct{ process, write int }{{}, {process: 8}, {write: 14}, {process: 8, write: 14}} {
		check := func(_ context.Context, n int) (int, error) {
			if n == bad.process {
				return 0, step.Bad(errors.New("out of range"))
			}
			return n, nil
		}
		sink := step.WriteFunc(func(_ context.Context, items []int) error {
			for i, n := range items {
				if n == bad.write {
					return step.BadAt(i, errors.New("duplicate key"))
				}
			}
			return nil
		})
		load := step.Chunk("load", source, check, sink, step.Options{Size: 5, Skip: step.Skip{Limit: 2}})
		run, err := job.Job{Name: "orders", Steps: []step.Step{load}}.Run(context.Background(), nil)
		if fmt.Println(run.Step("load")); err != nil {
			fmt.Println(run.Error)
		}
	}
	// Output:
	// [load] COMPLETED read=20 filtered=0 written=19 commits=4 skipped=1
	// [load] COMPLETED read=20 filtered=0 written=18 commits=4 skipped=2
	// [load] COMPLETED read=20 filtered=0 written=18 commits=4 skipped=2
	// [load] FAILED read=11 filtered=0 written=9 commits=2 skipped=2
	// step load: item 14: duplicate key (over the skip limit of 2: raise skip.limit, or start again with --skip)
}

func ExampleKey() {
	const shared, private step.Key[int] = "shared", "private"
	first := step.Tasklet("first", func(_ context.Context, x *step.Execution) (step.Repeat, error) {
		return step.Finished, errors.Join(shared.Set(x.JobContext, 10), private.Set(x.Context, 1))
	})
	second := step.Tasklet("second", func(_ context.Context, x *step.Execution) (step.Repeat, error) {
		fmt.Println(shared.Get(x.JobContext))
		fmt.Println(private.Get(x.Context))
		return step.Finished, nil
	})
	run, _ := job.Job{Name: "share", Steps: []step.Step{first, second}}.Run(context.Background(), nil)
	fmt.Println(run.Status)
	// Output:
	// 10 true
	// 0 false
	// COMPLETED
}
