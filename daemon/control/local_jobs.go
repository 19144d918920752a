package control

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

const (
	// backlogWait bounds what a server in trouble can add to a reply.
	backlogWait = 2 * time.Second
	jobsAtOnce  = 16
)

// Jobs lists the jobs by name.
func (l Local) Jobs(ctx context.Context) ([]JobInfo, error) {
	names, err := l.Runner.Names(ctx)
	if err != nil {
		return nil, err
	}
	var notes map[string]Note
	if l.Notes != nil {
		notes = l.Notes()
	}
	names = slices.AppendSeq(names, maps.Keys(notes))
	slices.Sort(names)
	names = slices.Compact(names)
	infos, deadline := make([]JobInfo, len(names)), time.Now().Add(backlogWait)
	var looking errgroup.Group
	looking.SetLimit(jobsAtOnce)
	for i, name := range names {
		infos[i] = JobInfo{Name: name, Next: notes[name].Next, Problem: notes[name].Problem}
		looking.Go(func() error { return step.Guard(func() error { return l.fill(ctx, &infos[i], deadline) }) })
	}
	return infos, looking.Wait()
}

func (l Local) fill(ctx context.Context, info *JobInfo, deadline time.Time) error {
	run, err := l.Runner.Status(ctx, info.Name, "")
	if err != nil && !errors.Is(err, job.ErrNotFound) {
		return err
	}
	if info.Run = run.ID; run.Kind != job.SeekKind { // A job that has only been moved has not completed.
		info.Status, info.Started, info.Ended, info.Error = run.Status, run.Started, run.Ended, run.Error
	}
	if j, err := l.Runner.Job(info.Name); err == nil {
		info.describe(j)
		info.Backlogs = l.backlogs(ctx, info.Name, deadline)
	} else if run.Status == job.Queued && l.Notes != nil {
		info.Problem = cmp.Or(info.Problem, "the job is not defined, so its runs wait: put its file back, or abandon them")
	}
	for _, backlog := range info.Backlogs {
		info.Lag += backlog.Items
	}
	for _, s := range run.Steps {
		if _, counted := info.Backlogs[s.Name]; !counted {
			info.Lag += s.Lag
		}
		info.Retrying = cmp.Or(info.Retrying, s.Retrying)
	}
	return nil
}

// backlogs returns those that can be learnt in time. The rest of a reply is worth having without them.
func (l Local) backlogs(ctx context.Context, name string, deadline time.Time) map[string]step.Backlog {
	if l.Connected == nil || !l.Connected() {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	backlogs, _ := l.Runner.Backlogs(ctx, name)
	return backlogs
}

func (info *JobInfo) describe(j job.Job) {
	info.Defined, info.Description = true, j.Conceal(j.Description)
	for _, p := range j.Params {
		described := ParamInfo{Name: p.Name, Type: cmp.Or(p.Type, step.StringParam), Required: p.Default == nil, Identifying: !p.NonIdentifying}
		if p.Default != nil {
			described.Default = j.Conceal(*p.Default)
		}
		info.Params = append(info.Params, described)
	}
	info.Steps = append(describeSteps(j.Steps, false), describeSteps(j.OnFailure, true)...)
	for _, t := range j.Triggers {
		info.Triggers = append(info.Triggers, j.Conceal(t.String()))
	}
}

func describeSteps(steps []step.Step, onFailure bool) (infos []StepInfo) {
	for _, s := range steps {
		info := StepInfo{Name: s.Name, Next: map[string]string{}, Conditional: s.If != nil, Partitioned: s.Partition != nil, OnFailure: onFailure}
		for outcome, route := range s.Next {
			info.Next[outcome] = route.To
		}
		for _, branch := range s.Parallel {
			info.Parallel = append(info.Parallel, describeSteps(branch, onFailure))
		}
		infos = append(infos, info)
	}
	return infos
}
