package job_test

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// A flowSubject plays a flow twice. With Spring's unspoken rules spelled out it must give Spring's values.
// With the rules as they are written it must give the same, or else show a listed difference.
type flowSubject struct {
	t *testing.T
	springCase
	*flowBuilder
	parted bool
}

func newFlowSubject(t *testing.T, c springCase) *flowSubject {
	builder := &flowBuilder{restarts: len(c.Runs) > 1, invocations: map[*springNode]int{}, results: map[string]string{}}
	return &flowSubject{t: t, springCase: c, flowBuilder: builder}
}

func (s *flowSubject) prepare(r *rig, index int) (job.Job, int) {
	status, _ := peek[job.Status](s.t, s.Runs[index].Expect, "status")
	s.fails, s.children = status == job.Failed, nil
	s.flowLaunch = flowLaunch{shown: map[string]string{}, stepContexts: map[string]step.Values{}}
	built := s.job("test", s.Job)
	r.children = s.children
	r.opts.Hook = func(e step.Event) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if node, ok := s.shown[e.Step]; ok && e.Kind == step.StepStarted && e.Job == "test" {
			s.ran = append(s.ran, node)
		}
	}
	return built, 0
}

func (s *flowSubject) check(w *springWorld, _ int, e springExpect) {
	expect(s.t, e, "steps_run", s.ran)
	if code, _ := peek[string](s.t, e, "exit_code"); code == "NOOP" && len(s.ran) == 0 {
		differs(s.t, noNoop)
		e["exit_code"] = json.RawMessage(`"COMPLETED"`)
	}
	if want, ok := take[[]string](s.t, e, "steps_run_unordered"); ok {
		equal(s.t, "steps_run_unordered", sorted(s.ran), sorted(want))
	}
	contexts, _ := take[map[string]step.Values](s.t, e, "step_context_at_start")
	for node, want := range contexts {
		s.sameValues("context of "+node, s.stepContexts[node], want)
	}
	if want, ok := take[step.Values](s.t, e, "job_context_at_start"); ok {
		s.sameValues("job context at the start", s.jobContext, want)
	}
	s.checkLiteral(w)
}

// checkRecord compares what the run's record shows, after any action.
func (s *flowSubject) checkRecord(w *springWorld, e springExpect) {
	for _, key := range []string{"step_status", "step_exit_code"} {
		wanted, _ := take[map[string]string](s.t, e, key)
		for node, want := range wanted {
			switch got := w.latest.Step(s.Job.stepName(node)); {
			case w.latest.Interrupted && got.Outcome == "":
				w.checkCrashed(key, got.Status, want)
			case key == "step_status":
				equal(s.t, "status of "+node, got.Status, want)
			default:
				equal(s.t, "exit code of "+node, got.Outcome, want)
			}
		}
	}
	for key, held := range map[string]bool{"job_context_has": true, "job_context_lacks": false} {
		var names []string
		var values step.Values
		if raw, ok := take[json.RawMessage](s.t, e, key); ok && json.Unmarshal(raw, &values) != nil {
			w.must(json.Unmarshal(raw, &names))
		}
		for _, name := range slices.AppendSeq(names, maps.Keys(values)) {
			equal(s.t, "the job context holds "+name, w.latest.Context[name] != nil, held)
			if held && values != nil {
				s.sameValues(key, step.Values{name: w.latest.Context[name]}, step.Values{name: values[name]})
			}
		}
	}
}

func (s *flowSubject) sameValues(what string, got, want step.Values) {
	var decoded [2]any
	for i, values := range []step.Values{got, want} {
		data, _ := json.Marshal(values)
		_ = json.Unmarshal(data, &decoded[i])
	}
	if !reflect.DeepEqual(decoded[0], decoded[1]) {
		s.t.Errorf("%s: got %v, want %v", what, decoded[0], decoded[1])
	}
}

// checkLiteral plays the launches so far on the rules as they are written, until that makes a difference.
func (s *flowSubject) checkLiteral(w *springWorld) {
	if s.parted {
		return
	}
	other := newSpringWorld(s.t, w.c)
	literal := other.subject.(*flowSubject)
	literal.literal = true
	for _, index := range w.played {
		w.must(other.act(index))
	}
	run := other.latest
	if run.Status == w.latest.Status && run.Outcome == w.latest.Outcome && slices.Equal(sorted(literal.ran), sorted(s.ran)) {
		return
	}
	s.parted = true
	switch longer, outweighs := literal.longerGlob(run); {
	case outweighs:
		differs(s.t, longerGlobWins)
		if ends, ok := map[string]job.Status{"end": job.Completed, "fail": job.Failed, "stop": job.Stopped, "stop_and_restart": job.Stopped}[longer.Action]; ok {
			equal(s.t, "status by the longer glob", run.Status, ends)
		} else {
			equal(s.t, "the longer glob's target ran", run.Step(s.Job.stepName(longer.Target)).Name != "", true)
		}
	case literal.tookDefault && w.latest.Status == job.Failed:
		differs(s.t, defaultRoute)
		equal(s.t, "status by the default route", run.Status, job.Completed)
		equal(s.t, "steps run by the default route", sorted(literal.ran), sorted(s.ran))
	case literal.failedUnderGlob(run):
		differs(s.t, onlyFailed)
		equal(s.t, "status after an unmatched failure", run.Status, job.Failed)
	case literal.reranAfterFail(other.runs[run.ID]):
		differs(s.t, failReruns)
	default:
		s.t.Errorf("the rules as written give %s after %v, and spelled out %s after %v", run.Status, literal.ran, w.latest.Status, s.ran)
	}
}

// longerGlob returns a rule that fits the outcome of a step, and is longer than the glob that Spring picks.
func (s *flowSubject) longerGlob(run job.Run) (springRule, bool) {
	for name, node := range s.Job.Nodes {
		ended := run.Step(s.Job.stepName(name))
		if picked, ok := node.ruleFor(ended.Outcome); ok && ended.Status == job.Completed && picked.Pattern != ended.Outcome {
			longest := slices.MaxFunc(node.rulesMatching(ended.Outcome), func(a, b springRule) int { return len(a.glob()) - len(b.glob()) })
			if len(longest.glob()) > len(picked.glob()) {
				return longest, true
			}
		}
	}
	return springRule{}, false
}

func (s *flowSubject) failedUnderGlob(run job.Run) bool {
	for name, node := range s.Job.Nodes {
		if rule, ok := node.ruleFor("FAILED"); ok && rule.Pattern != "FAILED" && run.Step(s.Job.stepName(name)).Status == job.Failed {
			return true
		}
	}
	return false
}

func (s *flowSubject) reranAfterFail(before job.Run) bool {
	return before.Status == job.Failed && slices.ContainsFunc(s.ran, func(name string) bool {
		was := before.Step(s.Job.stepName(name))
		rule, ok := s.Job.Nodes[name].ruleFor(was.Outcome)
		return was.Status == job.Completed && ok && rule.Action == "fail"
	})
}

func sorted[T int | string](values []T) []T { return slices.Sorted(slices.Values(values)) }
