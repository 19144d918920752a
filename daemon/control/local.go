package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

const (
	defaultPage = 50
	maxPage     = 1000
	dryRunItems = 100
)

// Local is the Service of a runner in this process. Only Runner is required.
type Local struct {
	Runner *job.Runner
	// Notes returns what only a daemon knows of its jobs, by name.
	Notes    func() map[string]Note
	BackupTo func(ctx context.Context, dir string) error
}

// A Note has fields of a [JobInfo].
type Note struct {
	Next    time.Time
	Problem string
}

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
	infos := []JobInfo{}
	for _, name := range slices.Compact(names) {
		info := JobInfo{Name: name, Next: notes[name].Next, Problem: notes[name].Problem}
		if j, err := l.Runner.Job(name); err == nil {
			info.describe(j)
		}
		run, err := l.Runner.Status(ctx, name, "")
		if err != nil && !errors.Is(err, job.ErrNotFound) {
			return nil, err
		}
		info.Run, info.Status, info.Started, info.Ended, info.Error = run.ID, run.Status, run.Started, run.Ended, run.Error
		for _, s := range run.Steps {
			info.Lag, info.Retrying = info.Lag+s.Lag, cmp.Or(info.Retrying, s.Retrying)
		}
		infos = append(infos, info)
	}
	return infos, nil
}

func (info *JobInfo) describe(j job.Job) {
	info.Defined = true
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

// Start starts or resumes a run.
func (l Local) Start(ctx context.Context, name string, req StartRequest) (job.Run, error) {
	params := map[string]string{}
	for key, value := range req.Params {
		params[key] = string(value)
	}
	run, err := l.Runner.Start(ctx, name, job.Request{Params: params, Run: req.Run, Again: req.Again, Skip: req.Skip, By: req.By})
	if err != nil || !req.Wait {
		return run, err
	}
	return l.Runner.Wait(ctx, name, run.ID)
}

// Stop stops a run.
func (l Local) Stop(ctx context.Context, name string, req RunRequest) (job.Run, error) {
	return l.Runner.Stop(ctx, name, req.Run)
}

// Abandon gives a run up.
func (l Local) Abandon(ctx context.Context, name string, req RunRequest) (job.Run, error) {
	return l.Runner.Abandon(ctx, name, req.Run)
}

// Status returns a run.
func (l Local) Status(ctx context.Context, name string, req RunRequest) (job.Run, error) {
	if req.Wait && req.Run != "" {
		return l.Runner.Wait(ctx, name, req.Run)
	}
	run, err := l.Runner.Status(ctx, name, req.Run)
	if err != nil || !req.Wait {
		return run, err
	}
	return l.Runner.Wait(ctx, name, run.ID)
}

// Runs returns a page of history.
func (l Local) Runs(ctx context.Context, name string, page job.Page) (RunsPage, error) {
	runs, next, err := paged(ctx, l, name, page, func(run job.Run) string { return run.ID },
		func(page job.Page) ([]job.Run, error) { return l.Runner.Runs(ctx, name, page) })
	return RunsPage{Runs: runs, Next: next}, err
}

// Skipped returns a page of skipped items.
func (l Local) Skipped(ctx context.Context, name string, req SkippedRequest) (SkippedPage, error) {
	items, next, err := paged(ctx, l, name, req.Page, func(item job.SkippedItem) string { return item.ID },
		func(page job.Page) ([]job.SkippedItem, error) { return l.Runner.Skipped(ctx, name, req.Filter, page) })
	page := SkippedPage{Items: []SkippedItem{}, Next: next}
	for _, item := range items {
		page.Items = append(page.Items, skippedItem(item))
	}
	return page, err
}

// paged asks for one entry more than the page holds, to learn whether another page follows. An empty list
// of a job that nobody has heard of is an error, so that a misspelt name does not look like good news.
func paged[T any](ctx context.Context, l Local, name string, page job.Page, id func(T) string, list func(job.Page) ([]T, error)) (_ []T, next string, _ error) {
	limit := min(cmp.Or(max(page.Limit, 0), defaultPage), maxPage)
	entries, err := list(job.Page{After: page.After, Limit: limit + 1})
	switch {
	case err != nil:
		return nil, "", err
	case len(entries) > limit:
		return entries[:limit], id(entries[limit-1]), nil
	case len(entries) == 0:
		err = l.mustKnow(ctx, name)
	}
	return entries, "", err
}

func (l Local) mustKnow(ctx context.Context, name string) error {
	_, unknown := l.Runner.Job(name)
	if unknown == nil {
		return nil
	}
	if names, err := l.Runner.Names(ctx); err != nil || slices.Contains(names, name) {
		return err
	}
	return unknown
}

// Replay replays, previews or dismisses skipped items.
func (l Local) Replay(ctx context.Context, name string, req ReplayRequest) (reply ReplayReply, err error) {
	switch {
	case req.DryRun && req.Dismiss:
		return reply, fmt.Errorf("%w: list what would be dismissed with skipped, and not with a dry run", job.ErrInvalid)
	case req.DryRun:
		reply.Previews, err = l.Runner.PreviewReplay(ctx, name, req.Filter, dryRunItems)
	case req.Dismiss:
		if err = l.mustKnow(ctx, name); err == nil {
			reply.Dismissed, err = l.Runner.Dismiss(ctx, name, req.Filter)
		}
	default:
		var run job.Run
		if run, err = l.Runner.Replay(ctx, name, req.Filter, req.By); err == nil && req.Wait {
			run, err = l.Runner.Wait(ctx, name, run.ID)
		}
		reply.Run = &run
	}
	return reply, err
}

// Seek moves a stream step.
func (l Local) Seek(ctx context.Context, name string, seek job.Seek) (job.Run, error) {
	if seek.To == "" {
		return job.Run{}, fmt.Errorf("%w: to must be first, last, a sequence or a time", job.ErrInvalid)
	}
	return l.Runner.Seek(ctx, name, seek)
}

// Backup calls BackupTo.
func (l Local) Backup(ctx context.Context, dir string) error {
	if l.BackupTo == nil {
		return fmt.Errorf("%w: this process makes no backups", job.ErrInvalid)
	}
	return l.BackupTo(ctx, dir)
}
