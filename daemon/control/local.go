package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/batchd/batchd/job"
)

const (
	defaultPage = 50
	maxPage     = 1000
)

// Local is the Service of a runner in this process. Only Runner is required.
type Local struct {
	Runner *job.Runner
	// Notes returns what only a daemon knows of its jobs, by name.
	Notes func() map[string]Note
	// Connected reports whether the sources of stream steps can be asked for their backlogs.
	Connected func() bool
	BackupTo  func(ctx context.Context, dir string) error
}

// A Note has fields of a [JobInfo].
type Note struct {
	Next    time.Time
	Problem string
}

// Start starts or resumes a run.
func (l Local) Start(ctx context.Context, name string, req StartRequest) (job.Run, error) {
	run, err := l.Runner.Start(ctx, name, job.Request{Params: texts(req.Params), Run: req.Run, Again: req.Again, Skip: req.Skip, By: req.By})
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
	if err == nil && req.Wait {
		return l.Runner.Wait(ctx, name, run.ID)
	}
	// A step knows its lag as of its last commit, which in an outage may be long ago.
	if run.Kind == "" && slices.ContainsFunc(run.Steps, func(s job.StepRun) bool { return s.Retrying != "" }) {
		backlogs := l.backlogs(ctx, name, time.Now().Add(backlogWait))
		for i, s := range run.Steps {
			if backlog, known := backlogs[s.Name]; known && s.Retrying != "" {
				run.Steps[i].Lag, run.Steps[i].Oldest = backlog.Items, backlog.Oldest
			}
		}
	}
	return run, err
}

// Runs returns a page of history.
func (l Local) Runs(ctx context.Context, name string, page job.Page) (RunsPage, error) {
	runs, next, err := paged(ctx, l, name, page, func(run job.Run) string { return run.ID },
		func(page job.Page) ([]job.Run, error) { return l.Runner.Runs(ctx, name, page) })
	return RunsPage{Runs: runs, Next: next}, err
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
