package job_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

type springChunks struct {
	Items          []string
	Chunk          int
	SkipLimit      *int `json:"skip_limit"`
	MaxAttempts    int  `json:"max_attempts"`
	CacheProcessed bool `json:"cache_processed"`
	Faults         []springFault
}

type springFault struct {
	Phase   step.Phase
	Item    string
	Kind    string `json:"error"`
	Times   *int
	OnlyRun *int `json:"only_run"`
	tries   int
}

func (f *springFault) Error() string {
	return fmt.Sprintf("%s %s fault on <%s>", f.Kind, f.Phase, f.Item)
}
func (f *springFault) skippable() bool { return strings.HasSuffix(f.Kind, "skippable") }
func (f *springFault) retryable() bool { return strings.HasPrefix(f.Kind, "retryable") }

func (f *springFault) err() error {
	switch {
	case f.Kind == "filter":
		return step.ErrFilter
	case f.skippable() && (!f.retryable() || f.Phase == step.ReadPhase): // A failed read has used its item up.
		return step.Bad(f)
	case f.retryable():
		return step.Outage(f)
	}
	return f
}

// A chunkSubject is a one-step job whose items are indexes into those of the case. It reads no chunk before
// the last is acked, so that the faults meet their tries in Spring's order.
type chunkSubject struct {
	t *testing.T
	springCase
	sink *batchtest.Sink[int]
	// noPolicy leaves retryable_skippable faults to the plain skip limit.
	noPolicy bool
	action   int
	chunkLaunch
	// owed is what Spring committed of the chunk that the last launch failed in, and redone is that chunk.
	owed   []string
	redone []int
}

// A chunkLaunch is what was seen during one launch.
type chunkLaunch struct {
	outputAt int
	// open is the chunk that was read and is not acked, and dropped has its unreadable, filtered and bad items.
	open    []int
	dropped map[int]*springFault
	// began and passed are the positions at the start and after the last ack.
	began, passed int
	firstWrite    bool
	sessions      int
	processedIn   map[int]int
	processCalls  int
	// readOutage is the fault that a read has met, when the launch had written beforeOutage items.
	readOutage    *springFault
	beforeOutage  int
	policySkipped bool
}

func newChunkSubject(t *testing.T, c springCase) *chunkSubject {
	c.Faults = slices.Clone(c.Faults)
	s := &chunkSubject{t: t, springCase: c}
	s.sink = &batchtest.Sink[int]{Check: s.write}
	return s
}

func (s *chunkSubject) limit() int {
	if s.SkipLimit == nil {
		return math.MaxInt32
	}
	return *s.SkipLimit
}

// faultOn returns the fault that the item has in this launch, if it has tries left.
func (s *chunkSubject) faultOn(phase step.Phase, item int) *springFault {
	for i := range s.Faults {
		f := &s.Faults[i]
		if f.Phase == phase && f.Item == s.Items[item] && (f.OnlyRun == nil || *f.OnlyRun == s.action) && (f.Times == nil || f.tries < *f.Times) {
			return f
		}
	}
	return nil
}

func (s *chunkSubject) strike(phase step.Phase, item int) error {
	f := s.faultOn(phase, item)
	if f == nil {
		delete(s.dropped, item)
		return nil
	}
	f.tries, s.dropped[item] = f.tries+1, f
	return f.err()
}

func (s *chunkSubject) prepare(r *rig, index int) (job.Job, int) {
	s.action, s.chunkLaunch = index, chunkLaunch{dropped: map[int]*springFault{}, processedIn: map[int]int{}}
	s.outputAt = len(s.sink.Items())
	var earlier int64
	if runs, _ := r.open().Runs(r.ctx, "test", job.Page{Limit: 1}); len(runs) > 0 && runs[0].Status == job.Failed {
		earlier = runs[0].Step("chunks").Skipped
	}
	options := step.Options{Size: s.Chunk, Retry: quickly(max(s.MaxAttempts, 1)), Skip: step.Skip{Limit: s.limit()}}
	if !s.noPolicy && slices.ContainsFunc(s.Faults, func(f springFault) bool { return f.retryable() && f.skippable() }) {
		options.Skip.Policy = func(err error, skipped int64) bool {
			f, _ := errors.AsType[*springFault](err)
			allowed := f.skippable() && skipped-earlier < int64(s.limit())
			s.policySkipped = s.policySkipped || allowed && step.ClassOf(err) == step.ClassOutage
			return allowed
		}
		return jobOf(step.Chunk("chunks", s, s.process, s.sink, options)), 0
	}
	return jobOf(step.Chunk("chunks", s, s.process, s.sink, options)), min(int(earlier), s.limit())
}

func (s *chunkSubject) Open(_ context.Context, _ *step.Execution, from step.Checkpoint) (step.Reader[int], error) {
	if s.passed, _ = strconv.Atoi(string(from.Position)); s.sessions == 0 {
		s.began = s.passed
	}
	s.sessions++
	r := lockstepReader{s, make(chan struct{}, 1)}
	r.acked <- struct{}{}
	return r, nil
}

type lockstepReader struct {
	*chunkSubject
	acked chan struct{}
}

func (r lockstepReader) Read(ctx context.Context, limit step.Limit) (b step.Batch[int], _ error) {
	select {
	case <-r.acked:
	case <-ctx.Done():
		return b, ctx.Err()
	}
	r.open, r.firstWrite = nil, true
	next := r.passed
	for ; next < len(r.Items) && len(b.Items) < limit.Items; next++ {
		r.open = append(r.open, next)
		switch err := r.strike(step.ReadPhase, next); {
		case err == nil:
			b.Items = append(b.Items, next)
		case step.ClassOf(err) == step.ClassBad:
			b.Bad = append(b.Bad, step.Skipped{Origin: step.Origin{Data: []byte(strconv.Itoa(next))}, Err: err})
		default:
			if step.ClassOf(err) == step.ClassOutage {
				if r.readOutage == nil {
					r.beforeOutage = len(r.sink.Items()) - r.outputAt
				}
				r.readOutage = r.dropped[next]
			}
			return b, err
		}
	}
	b.End, b.Last = step.Position(strconv.Itoa(next)), next == len(r.Items)
	b.Ack = func(context.Context) error {
		r.open, r.passed = nil, next
		r.acked <- struct{}{}
		return nil
	}
	return b, nil
}

func (lockstepReader) Close() error { return nil }

// process stands for Spring's cache by not counting an item again after the step has reopened.
func (s *chunkSubject) process(_ context.Context, item int) (int, error) {
	cached := s.CacheProcessed || slices.Contains(s.HoldsIn, "6")
	if session := s.processedIn[item]; session == 0 || session == s.sessions || !cached {
		s.processCalls++
	}
	s.processedIn[item] = s.sessions
	return item, s.strike(step.ProcessPhase, item)
}

// write counts a try for the whole chunk and for an item alone, which are the writes that Spring makes.
func (s *chunkSubject) write(items []int) (first error) {
	counts := s.firstWrite || len(items) == 1
	s.firstWrite = false
	for _, item := range slices.Backward(items) {
		if f := s.faultOn(step.WritePhase, item); f != nil && !counts {
			first = f.err()
		} else if err := s.strike(step.WritePhase, item); err != nil {
			first = err
		}
	}
	return first
}
