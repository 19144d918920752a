package config

import (
	"errors"
	"slices"

	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

type routeSpec struct {
	To      string `yaml:"to" short:"true" required:"true" doc:"A step of the same list, end, fail or stop. A restart after fail runs this step again, and after stop the following one."`
	Outcome string `yaml:"outcome" doc:"With end, the outcome of the run, as plain text."`
	Resume  string `yaml:"resume" doc:"With stop, the step that a restart goes on with."`
}

func (r routeSpec) Validate() error {
	if r.Outcome != "" && r.To != step.End || r.Resume != "" && r.To != step.Stop {
		return errors.New("outcome goes with the target end, and resume with stop")
	}
	return nil
}

// routes are the value of next.
type routes []route

type route struct {
	routeSpec
	pattern      string
	at, targetAt position
}

func (rs *routes) decode(d decoder, n *node, f field) {
	entries := n.entries
	if n.form != mappingForm && d.isScalar(n, f) {
		entries = []entry{{&node{position: n.position, text: "*"}, n}}
	}
	for _, e := range entries {
		spec := later[routeSpec]{e.value, field{key: "next", at: e.key.position}}.get(d)
		*rs = append(*rs, route{spec, e.key.text, e.key.position, e.value.position})
	}
}

func (b *builder) next(s outlined, ownOutcomes bool, targets []string) map[string]step.Route {
	if len(s.Next) == 0 {
		return nil
	}
	next := map[string]step.Route{}
	for _, r := range s.Next {
		for _, target := range []string{r.To, r.Resume} {
			if target != "" && !slices.Contains(targets, target) && !b.failed() {
				b.failf(r.targetAt, "next: %s is not end, fail, stop or a step of the same list%s", quoted(target), suggest.Hint(target, targets))
			}
		}
		near, ok := suggest.Nearest(r.pattern, []string{string(job.Completed), string(job.Failed)})
		if ok && near != r.pattern && !ownOutcomes && len(s.branches) == 0 && word.FindString(r.pattern) == r.pattern {
			b.failf(r.at, "next: this step never has the outcome %s (did you mean %q?)", quoted(r.pattern), near)
		}
		next[r.pattern] = step.Route{To: r.To, Outcome: r.Outcome, Resume: r.Resume}
	}
	return next
}
