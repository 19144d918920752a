package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/batchd/batchd/step"
)

// walk follows the flow through a list of steps, and returns the outcome of the last. following ends when
// a sibling has failed, and with it the steps that would never end.
//
// Every attempt walks from the top, and steps that are settled steer it by their stored outcomes. Taking a
// loop makes the steps on it stale, so the walk always arrives where the last attempt was.
func (a *attempt) walk(ctx, following context.Context, steps []step.Step) (outcome string, _ error) {
	var trail []step.Step
	for i := 0; i < len(steps); {
		s := steps[i]
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		if loop := indexOf(trail, s.Name); loop >= 0 {
			a.markStale(trail[loop:])
			trail = trail[:loop]
		}
		trail = append(trail, s)

		rec, err := a.visit(ctx, following, s)
		switch {
		case rec == nil || statusOf(err) == Stopped:
			return "", err
		case rec.PassedOver:
			i++
			continue
		}
		route, routed := routeFor(s.Next, rec.Outcome)
		if !routed && err != nil {
			return "", err
		}
		if outcome = rec.Outcome; !routed {
			i++
			continue
		}
		target, err := a.take(route, rec, err)
		if err != nil || target == step.End {
			return cmp.Or(route.Outcome, string(Completed)), err
		}
		if i++; target != "" {
			i = indexOf(steps, target)
		}
	}
	if outcome == string(Failed) {
		outcome = "" // The failure was dealt with.
	}
	return outcome, nil
}

// take follows a route from a step that ended with failure, or with nil. An empty target is the next step.
func (a *attempt) take(route step.Route, rec *stepRecord, failure error) (target string, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case route.To == step.End:
		return step.End, nil
	case route.To == step.Fail && failure != nil:
		return "", failure
	case route.To == step.Fail:
		rec.Stale = true
		return "", fmt.Errorf("step %s: its outcome %s leads to fail", rec.Name, rec.Outcome)
	}
	if failure != nil {
		rec.Status, rec.Stale = Abandoned, false
	}
	switch {
	case route.To != step.Stop:
		return route.To, nil
	case rec.Halted:
		return route.Resume, nil
	}
	rec.Halted = true
	return "", errStopped
}

func routeFor(next map[string]step.Route, outcome string) (step.Route, bool) {
	if route, ok := next[outcome]; ok || outcome == string(Failed) {
		return route, ok
	}
	for _, glob := range slices.SortedFunc(maps.Keys(next), byPrecedence) {
		if matches, _ := path.Match(withoutSlashes(glob), withoutSlashes(outcome)); matches {
			return next[glob], true
		}
	}
	return step.Route{}, false
}

// withoutSlashes lets the wildcards of path.Match match a slash, which is nothing special in an outcome.
func withoutSlashes(text string) string { return strings.ReplaceAll(text, "/", "\x00") }

// byPrecedence puts the longer glob first, and orders those of one length as Spring Batch does.
func byPrecedence(a, b string) int {
	starsA, starsB := strings.Count(a, "*"), strings.Count(b, "*")
	return cmp.Or(len(b)-len(a), min(starsA, 1)-min(starsB, 1), starsB-starsA, strings.Count(a, "?")-strings.Count(b, "?"), cmp.Compare(a, b))
}

func (a *attempt) markStale(steps []step.Step) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for s := range within(steps) {
		if rec := a.record.step(s.Name); rec != nil {
			rec.Stale = true
		}
	}
}

// branch walks the branches of a step side by side, and waits for all. A failure outweighs a stop.
func (a *attempt) branch(ctx, following context.Context, branches [][]step.Step) error {
	following, siblingFailed := context.WithCancel(following)
	defer siblingFailed()
	errs := make([]error, len(branches))
	var group sync.WaitGroup
	for i, branch := range branches {
		group.Go(func() {
			if _, errs[i] = a.walk(ctx, following, branch); errs[i] != nil {
				siblingFailed()
			}
		})
	}
	group.Wait()
	return worst(ctx, errs)
}

func worst(ctx context.Context, errs []error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return statusOf(err) == Failed }); i >= 0 {
		return errs[i]
	}
	if err := cmp.Or(errs...); err != nil {
		return causeOr(ctx, err)
	}
	return nil
}

// whileFollowing returns a context that also ends, as a stop, when following does.
func whileFollowing(ctx, following context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	release := context.AfterFunc(following, func() { cancel(errStopped) })
	return ctx, func() { release(); cancel(nil) }
}

// inStep names the step in its error, unless a step inside it is named already.
func inStep(name string, err error) error {
	if _, named := errors.AsType[*StepError](err); named || statusOf(err) != Failed {
		return err
	}
	return &StepError{Step: name, Err: err}
}
