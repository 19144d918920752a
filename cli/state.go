package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/kv/shared"
	"github.com/batchd/batchd/step"
)

// patience is how long a command in the foreground tries for a server that it has never reached.
const patience = 10 * time.Second

// openState returns the store that the flags name. Of a data folder that this process does not hold, it
// returns an empty one. It waits out an outage of the shared store for so long, or for ever if wait < 0.
func (a *app) openState(ctx context.Context, wait time.Duration) (kv.Store, error) {
	switch {
	case a.settings.shared():
		return a.openShared(ctx, wait, refuseHalfMigrated)
	case a.unlock == nil:
		return kv.Memory(), nil
	}
	if err := a.refuseMigrated(); err != nil {
		return nil, err
	}
	return a.openLocal()
}

// holdState is openState for a command that runs jobs, and so needs its data folder to itself.
func (a *app) holdState(ctx context.Context, command string, wait time.Duration) (kv.Store, error) {
	if !a.settings.shared() {
		if err := a.hold(ctx, command); err != nil {
			return nil, err
		}
	} else if a.folder.HasState() && a.refuseMigrated() == nil {
		a.log.Warn().Msgf("the runs and checkpoints in %s are not used with --state nats: batchd migrate moves them", a.folder)
	}
	return a.openState(ctx, wait)
}

func (a *app) openLocal() (kv.Store, error) {
	store, err := kv.Open(a.folder.State())
	if err == nil {
		a.atExit(store.Close)
	}
	return store, err
}

// openShared also waits out an outage during its checks of the store.
func (a *app) openShared(ctx context.Context, wait time.Duration, checks ...func(context.Context, kv.Store) error) (store kv.Store, _ error) {
	for began, told := time.Now(), (time.Time{}); ; {
		js, err := a.nats.JetStream(ctx)
		if store == nil && err == nil {
			if store, err = shared.Open(ctx, js, a.settings.bucket()); err == nil {
				a.atExit(store.Close)
			}
		}
		for _, check := range checks {
			if err == nil {
				err = check(ctx, store)
			}
		}
		switch {
		case err == nil:
			return store, nil
		case step.ClassOf(err) != step.ClassOutage, wait >= 0 && time.Since(began) >= wait:
			return nil, err
		case time.Since(told) > time.Minute:
			told = time.Now()
			a.log.Warn().Err(err).Msg("waiting for the shared state")
		}
		if err := pause(ctx, 250*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (a *app) runnerOptions() job.Options {
	return job.Options{
		Namespace: a.settings.namespace, Log: &a.log, Hook: a.opts.Hook, Shared: a.settings.shared(),
		Grace: a.settings.grace.value, MaxPartitions: int(a.settings.maxPartitions),
	}
}

// newRunner returns a runner for the length of the command, with the program's own jobs and more.
func (a *app) newRunner(ctx context.Context, store kv.Store, opts job.Options, more ...job.Job) (*job.Runner, error) {
	opts.Patience = patience
	runner, err := job.NewRunner(ctx, store, opts)
	if err != nil {
		return nil, fmt.Errorf("open the state: %w", err)
	}
	a.atExit(func() error { runner.Close(); return nil })
	return runner, errors.Join(runner.Add(a.goJobs...), runner.Add(more...))
}

// openRunner is newRunner on the state that the flags name, for a command that runs no job.
func (a *app) openRunner(ctx context.Context, more ...job.Job) (*job.Runner, error) {
	store, err := a.openState(ctx, 0)
	if err != nil {
		return nil, err
	}
	return a.newRunner(ctx, store, a.runnerOptions(), more...)
}
