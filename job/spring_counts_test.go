package job_test

import (
	"slices"
	"strings"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

func (s *chunkSubject) names(items []int) (names []string) {
	for _, item := range items {
		names = append(names, s.Items[item])
	}
	return names
}

// checkOutput asserts what holds whatever Spring does: the launch wrote the good items of its acked chunks,
// once each and in order, and nothing of the chunk that failed.
func (s *chunkSubject) checkOutput(w *springWorld) (written []string) {
	var good []int
	for item := s.began; item < s.passed; item++ {
		if s.dropped[item] == nil {
			good = append(good, item)
		}
	}
	equal(s.t, "output", s.sink.Items()[s.outputAt:], good)
	if w.latest.Status == job.Completed {
		equal(s.t, "items passed", s.passed, len(s.Items))
	}
	return s.names(good)
}

func (s *chunkSubject) check(w *springWorld, index int, e springExpect) {
	written := s.checkOutput(w)
	now, before := w.latest.Step("chunks").Counts, w.runs[w.latest.ID].Step("chunks").Counts
	equal(s.t, "read", now.Read-before.Read, s.passed-s.began)
	equal(s.t, "written", now.Written-before.Written, len(written))
	equal(s.t, "sum of counts", now.Written+now.Filtered+now.Skipped, now.Read)
	if before.Skipped > 0 {
		differs(s.t, countsAddUp)
	}
	if s.policySkipped {
		s.checkWithoutPolicy(w, index)
	}
	if s.checkReadOutage(w, e, written) {
		return
	}
	if !slices.Contains(s.HoldsIn, "5") && s.count(indexes(len(s.Items)), step.ReadPhase, true) > 0 {
		s.allowOtherChunkEdges(w, e, written)
	}

	owed, redone := s.owed, s.redone
	s.owed, s.redone = s.scanned(e, len(written)-len(owed), int(now.Skipped-before.Skipped)), s.open
	if len(owed)+len(s.owed) > 0 {
		differs(s.t, atomicChunk)
	}
	inSpring := slices.Concat(written, s.owed)
	equal(s.t, "items that Spring wrote a launch earlier", inSpring[:min(len(owed), len(inSpring))], owed)
	inSpring = inSpring[min(len(owed), len(inSpring)):]
	expect(s.t, e, "written_items", inSpring)
	expect(s.t, e, "written", len(inSpring))
	if len(owed) == 0 {
		redone = nil
	}
	s.checkCounts(w, e, now, before, len(owed), redone)
}

// checkCounts lets Spring's counts also cover the chunk that failed, and batchd's the chunk that it redid.
func (s *chunkSubject) checkCounts(w *springWorld, e springExpect, now, before step.Counts, owed int, redone []int) {
	within := func(key string, got int64, less, more int, why difference) {
		want, ok := take[int64](s.t, e, key)
		if ok && (want < got-int64(less) || want > got+int64(more)) {
			s.t.Errorf("%s: got %d, want %d", key, got, want)
		} else if ok && want != got {
			differs(s.t, why)
		}
	}
	dropped := func(key string, got int64, phase step.Phase, skips bool) {
		within(key, got, s.count(redone, phase, skips), s.count(s.open, phase, skips), committedOnly)
	}
	dropped("filtered", now.Filtered-before.Filtered, step.ProcessPhase, false)
	dropped("read_skips", now.ReadSkipped-before.ReadSkipped, step.ReadPhase, true)
	dropped("process_skips", now.ProcessSkipped-before.ProcessSkipped, step.ProcessPhase, true)
	dropped("write_skips", now.WriteSkipped-before.WriteSkipped, step.WritePhase, true)
	dropped("skips", now.Skipped-before.Skipped, "", true)

	readable := now.Read - now.ReadSkipped - before.Read + before.ReadSkipped
	if w.latest.Status == job.Failed {
		within("read", readable, len(redone), len(s.open), committedOnly)
	} else {
		within("read", readable-int64(owed), len(redone)-owed, 0, atomicChunk)
	}

	all, onlyIn5 := indexes(len(s.Items)), !slices.Contains(s.HoldsIn, "6")
	commits := now.Commits - before.Commits
	switch scans := s.count(all, step.WritePhase, true); {
	case scans > 0:
		within("commits", commits, min(owed, 1), scans*s.Chunk+1, atomicChunk)
	case onlyIn5 && w.latest.Status == job.Completed && readable%int64(s.Chunk) == 0:
		within("commits", commits, 0, 1, likeSpring6)
	default:
		expect(s.t, e, "commits", commits)
	}

	rollbacks := slices.ContainsFunc(s.Faults, func(f springFault) bool { return f.Phase != step.ReadPhase && (f.skippable() || f.retryable()) })
	if onlyIn5 && !s.CacheProcessed && rollbacks {
		within("process_calls", int64(s.processCalls), len(s.open)+len(redone), len(s.Faults)*(s.MaxAttempts+1)*s.Chunk, likeSpring6)
	}
	if !strings.Contains(w.latest.Error, "skip") {
		within("process_calls", int64(s.processCalls), len(redone), 0, atomicChunk)
	}
	// The skip limit is applied to a chunk as a whole, once all of it is processed.
	within("process_calls", int64(s.processCalls), len(s.open)+len(redone), 0, atomicChunk)
}

func indexes(count int) []int { return append([]int{0}, upTo(count)...)[:count] }

// count returns how many of the items have a fault that skips them, or else filters them, in a phase or in any.
func (s *chunkSubject) count(items []int, phase step.Phase, skips bool) (count int) {
	for _, name := range s.names(items) {
		if slices.ContainsFunc(s.Faults, func(f springFault) bool {
			return f.Item == name && (phase == "" || f.Phase == phase) && (skips && f.skippable() || !skips && f.Kind == "filter")
		}) {
			count++
		}
	}
	return count
}

// scanned returns the items of the failed chunk that Spring commits one by one before it fails too.
func (s *chunkSubject) scanned(e springExpect, written, skipped int) (committed []string) {
	items, hasItems := peek[[]string](s.t, e, "written_items")
	count, hasCount := peek[int](s.t, e, "written")
	if hasItems && len(items) == written || hasCount && count == written || s.firstWrite {
		return nil
	}
	for _, item := range s.open {
		if f := s.dropped[item]; f != nil && f.Phase != step.WritePhase && f.skippable() {
			skipped++
		}
	}
	scanning := false
	for _, item := range s.open {
		switch f := s.dropped[item]; {
		case f == nil:
			committed = append(committed, s.Items[item])
		case f.Phase != step.WritePhase:
		case !f.skippable() && !scanning:
			return nil
		case !f.skippable() || skipped >= s.limit():
			return committed
		default:
			scanning, skipped = true, skipped+1
		}
	}
	return nil
}

// checkReadOutage reports whether the launch has retried a read where Spring 5 fails and Spring 6 moves on
// to the next item. Their counts then say nothing of batchd's.
func (s *chunkSubject) checkReadOutage(w *springWorld, e springExpect, written []string) bool {
	f := s.readOutage
	if f == nil || s.MaxAttempts <= 1 {
		return false
	}
	differs(s.t, readRetried)
	lasts := f.Times == nil || *f.Times >= s.MaxAttempts
	equal(s.t, "the outage failed the step", strings.Contains(w.latest.Error, f.Error()), lasts)
	if lasts {
		equal(s.t, "tries", f.tries, s.MaxAttempts)
	}
	in5 := slices.Contains(s.HoldsIn, "5")
	if lasts && in5 {
		return false
	}
	if in5 {
		expect(s.t, e, "status", job.Failed)
		expect(s.t, e, "written_items", written[:s.beforeOutage])
		expect(s.t, e, "written", s.beforeOutage)
	}
	s.forgetCounts(e, "status", "exit_code", "written_items")
	return true
}

// allowOtherChunkEdges leaves out what depends on where chunks end, once the items up to there agree.
func (s *chunkSubject) allowOtherChunkEdges(w *springWorld, e springExpect, written []string) {
	differs(s.t, likeSpring5)
	if delete(e, "commits"); w.latest.Status == job.Completed {
		return
	}
	if want, ok := take[[]string](s.t, e, "written_items"); ok {
		both := min(len(want), len(written))
		equal(s.t, "written_items", written[:both], want[:both])
	}
	s.forgetCounts(e)
}

func (*chunkSubject) forgetCounts(e springExpect, more ...string) {
	for _, key := range append(more, "read", "written", "filtered", "read_skips", "process_skips", "write_skips", "skips", "commits", "process_calls") {
		delete(e, key)
	}
}

func (s *chunkSubject) checkWithoutPolicy(w *springWorld, index int) {
	differs(s.t, outageNotBad)
	other := newSpringWorld(s.t, w.c)
	for _, earlier := range w.played {
		other.subject.(*chunkSubject).noPolicy = earlier == index
		w.must(other.act(earlier))
	}
	equal(s.t, "status without a policy", other.latest.Status, job.Failed)
	mentions(s.t, other.latest.Error, "retryable_skippable")
}

// checkRepair asserts that, with the faults gone, a restart leaves every good item written once.
func (s *chunkSubject) checkRepair(w *springWorld) {
	s.Faults = slices.DeleteFunc(s.Faults, func(f springFault) bool { return f.Kind != "filter" })
	failedAt, last := s.passed, 0
	for _, index := range w.played {
		if s.Runs[index].Action == "start" {
			last = index
		}
	}
	w.must(w.act(last))
	equal(s.t, "status after a repair", w.latest.Status, job.Completed)
	equal(s.t, "position of the restart", s.began, failedAt)
	s.checkOutput(w)
}
