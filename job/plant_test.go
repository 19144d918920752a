package job_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// A fate is what is to become of an item.
type fate string

const (
	good           fate = "good"
	filtered       fate = "filtered"
	unreadable     fate = "unreadable"
	rejected       fate = "rejected by the processor"
	unencodable    fate = "unencodable"
	refusedBlindly fate = "refused by the target"
	refusedByIndex fate = "refused by the target, which names it"
)

var badFates = []fate{unreadable, rejected, unencodable, refusedBlindly, refusedByIndex}

// Each stage counts its items in another context.
const tally step.Key[int64] = "tally"

// A plant is a source, a processor and a sink of the numbers from 1, with all their faults drawn ahead.
type plant struct {
	t       tester
	fates   []fate
	options step.Options
	writer  string
	streams bool
	// supply is how many items the source has ready, read by read, which moves the edges of chunks.
	supply []int

	mu sync.Mutex
	// outages holds the numbers of the calls, of any kind, that fail.
	outages      []int
	calls, reads int
	target       struct {
		items       []int
		checkpoints map[string]step.Checkpoint
		requests    map[string]bool
	}
}

func drawPlant(t *rapid.T) *plant {
	fates := slices.Concat(slices.Repeat([]fate{good}, rapid.IntRange(1, 20).Draw(t, "weight of good")), []fate{filtered, filtered}, badFates)
	count := rapid.IntRange(0, 60).Draw(t, "items")
	p := &plant{
		t:     t,
		fates: rapid.SliceOfN(rapid.SampledFrom(fates), count, count).Draw(t, "fates"),
		options: step.Options{
			Size: rapid.IntRange(1, 20).Draw(t, "size"), CountWritten: rapid.Bool().Draw(t, "count written"),
			Workers: rapid.IntRange(1, 4).Draw(t, "workers"), Retry: quickly(0),
		},
		writer:  rapid.SampledFrom([]string{"keeper", "holder", "resender"}).Draw(t, "writer"),
		streams: rapid.Bool().Draw(t, "streams"),
		supply:  rapid.SliceOfN(rapid.IntRange(1, 30), 1, 5).Draw(t, "supply"),
		outages: rapid.SliceOfN(rapid.IntRange(1, 300), 0, 20).Draw(t, "outages"),
	}
	p.target.checkpoints, p.target.requests = map[string]step.Checkpoint{}, map[string]bool{}
	return p
}

func (p *plant) job(skipLimit int) job.Job {
	options := p.options
	options.Skip.Limit = skipLimit
	j := jobOf(step.Chunk("move", plantSource{plant: p}, p.process, plantSink{plant: p}, options))
	j.Params = []job.Param{{Name: "day"}}
	return j
}

// having returns the items up to last that have one of the fates.
func (p *plant) having(last int, fates ...fate) []int {
	return slices.DeleteFunc(upTo(last), func(n int) bool { return !slices.Contains(fates, p.fates[n-1]) })
}

// call does one act of a connector, unless an outage comes before it.
func (p *plant) call(act func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.calls++; slices.Contains(p.outages, p.calls) {
		return step.Outage(errors.New("it is down"))
	}
	return act()
}

func nothing() error { return nil }

func addTo(c *step.Context, more int) error {
	sum, _ := tally.Get(c)
	return tally.Set(c, sum+int64(more))
}

func (p *plant) checkContexts(when string, counts step.Counts, own, shared, result step.Values) {
	got := make([]int64, 3)
	for i, values := range []step.Values{own, shared, result} {
		got[i], _ = tally.Get(step.NewContext(values))
	}
	equal(p.t, "tallies "+when, got, []int64{counts.Read, counts.Read - counts.ReadSkipped, counts.Written})
}

func (p *plant) process(ctx context.Context, n int) (int, error) {
	return n, p.call(func() error {
		outcomes := map[fate]error{filtered: step.ErrFilter, rejected: step.Bad(errors.New("rejected"))}
		return errors.Join(addTo(step.From(ctx).JobContext, 1), outcomes[p.fates[n-1]])
	})
}

type plantSource struct {
	*plant
	unseekable
	x    *step.Execution
	read int
}

func (s plantSource) Cursor(*step.Execution) (cursor step.Cursor) {
	if s.streams {
		cursor.Name = "cursor"
	}
	return cursor
}

type unseekable struct{}

func (unseekable) Prepare(context.Context, *step.Execution) error { return nil }
func (unseekable) Seek(context.Context, *step.Execution, string) (step.Position, error) {
	return nil, errors.ErrUnsupported
}

func (s plantSource) Open(_ context.Context, x *step.Execution, from step.Checkpoint) (step.Reader[int], error) {
	s.checkContexts("restored", from.Counts, x.Context.Values(), x.JobContext.Values(), x.Result.Values())
	s.x = x
	s.read, _ = strconv.Atoi(string(from.Position))
	return &s, s.call(nothing)
}

func (s *plantSource) Read(_ context.Context, limit step.Limit) (b step.Batch[int], _ error) {
	err := s.call(func() error {
		s.reads++
		for ready := s.supply[s.reads%len(s.supply)]; ready > 0 && s.read < len(s.fates) && len(b.Items) < limit.Items; ready-- {
			if s.read++; s.fates[s.read-1] == unreadable {
				b.Bad = append(b.Bad, step.Skipped{Origin: step.Origin{Data: []byte(strconv.Itoa(s.read))}, Err: errors.New("unreadable")})
			} else {
				b.Items = append(b.Items, s.read)
			}
		}
		return addTo(s.x.Context, len(b.Items)+len(b.Bad))
	})
	end := s.read
	b.End, b.Last = step.Position(strconv.Itoa(end)), end == len(s.fates)
	b.Ack = func(context.Context) error {
		return s.call(func() error {
			if len(s.target.items) < len(s.having(end, good)) {
				s.t.Errorf("item %d is acked while the output is %v", end, s.target.items)
			}
			return nil
		})
	}
	return b, err
}

func (*plantSource) Close() error { return nil }

// A plantSink keeps its checkpoint with the items, unless it resends: its target then takes each request
// at once, and knows a repeated one only by its first and last item.
type plantSink struct {
	*plant
	x      *step.Execution
	from   step.Checkpoint
	staged []int
}

type (
	holdingWriter   struct{ *plantSink }
	resendingWriter struct{ *plantSink }
)

func (w holdingWriter) Due() time.Time {
	if len(w.staged) < 7 {
		return time.Now().Add(time.Hour)
	}
	return time.Time{}
}

func (resendingWriter) Resends() {}

func (s plantSink) Open(_ context.Context, x *step.Execution, saved step.Checkpoint) (step.Writer[int], step.Checkpoint, error) {
	err := s.call(func() error {
		if kept, ok := s.target.checkpoints[saved.Key]; ok {
			saved = saved.Reconcile(kept)
		}
		return nil
	})
	if s.x, s.from = x, saved; s.writer == "resender" {
		return resendingWriter{&s}, saved, err
	}
	if saved.Target = "plant"; s.writer == "holder" {
		return holdingWriter{&s}, saved, err
	}
	return &s, saved, err
}

func (s *plantSink) Encode(items []int, sequences []uint64) (step.Write, error) {
	first := func(f fate, from, to int) int {
		return slices.IndexFunc(items[from:to], func(n int) bool { return s.fates[n-1] == f })
	}
	if at := first(unencodable, 0, len(items)); at >= 0 {
		return nil, step.BadAt(at, errors.New("unencodable"))
	}
	return func(_ context.Context, from, to int) error {
		return s.call(func() error {
			if at := first(refusedByIndex, from, to); at >= 0 {
				return step.BadAt(from+at, errors.New("refused"))
			}
			if first(refusedBlindly, from, to) >= 0 {
				return step.Bad(errors.New("refused"))
			}
			request := fmt.Sprint(s.from.Key, s.from.Generation, sequences[from], sequences[to-1])
			if s.writer != "resender" {
				s.staged = append(s.staged, items[from:to]...)
			} else if !s.target.requests[request] {
				s.target.items, s.target.requests[request] = append(s.target.items, items[from:to]...), true
			}
			return addTo(s.x.Result, to-from)
		})
	}, nil
}

func (s *plantSink) Commit(_ context.Context, cp *step.Checkpoint) error {
	if !s.x.Replaying {
		s.checkContexts("committed", cp.Counts, cp.Context, cp.JobContext, cp.Result)
	}
	err := s.call(func() error {
		if s.writer != "resender" {
			s.target.items, s.target.checkpoints[cp.Key], s.staged = append(s.target.items, s.staged...), *cp, nil
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.call(nothing) // The answer may be lost.
}

func (*plantSink) Close() error { return nil }
