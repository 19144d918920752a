// Package daemon is the service: it keeps the jobs of a folder loaded, fires their triggers, and answers
// on the control subjects and over HTTP.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

// Options configure the service. NATS and a store are required, and stay the caller's to close.
type Options struct {
	Store  kv.Store
	NATS   *stream.Client
	Runner job.Options
	// OpenStore, if set, gives the Store. The health checks answer while it waits for a server.
	OpenStore func(context.Context) (kv.Store, error)

	// Dir, if set, is the folder of job files, and Load reads one.
	Dir  string
	Load func(path string) (job.Job, error)
	// Jobs are served beside those of Dir.
	Jobs []job.Job
	// Reload makes the service read Dir again at once. It also notices changes by itself.
	Reload <-chan struct{}

	Retention job.Retention

	// HTTP is the address of the page, the metrics and the health checks, or empty for none. Token is
	// asked of the page and its API, and is required on any address but loopback.
	HTTP  string
	Token string

	Version string
	// Health, if set, reports a fault that only a restart of the process would cure.
	Health func() error
	Backup func(ctx context.Context, dir string) error
	// Ready, if set, is called once the service answers requests.
	Ready func()
}

const pruneEvery = 10 * time.Minute

type daemon struct {
	Options
	log     *zerolog.Logger
	runner  *job.Runner
	seat    *seat
	service control.Local
	notes   notes
	conn    atomic.Pointer[nats.Conn]
	ready   atomic.Bool
	// observe is told of every event, for the metrics.
	observe func(step.Event)

	listeners listeners
}

// Serve runs the service until ctx ends. It then lets each step finish its chunk in hand, and returns.
func Serve(ctx context.Context, opts Options) error {
	opts.Runner.Namespace = cmp.Or(opts.Runner.Namespace, "batchd")
	d := &daemon{Options: opts, log: cmp.Or(opts.Runner.Log, new(zerolog.Nop())), observe: func(step.Event) {}}
	d.listeners.daemon = d

	offer, stopHTTP, err := d.listenHTTP()
	if err != nil {
		return err
	}
	defer stopHTTP()

	if opts.OpenStore != nil {
		if d.Store, err = opts.OpenStore(ctx); err != nil {
			return unlessEnded(ctx, err)
		}
	}
	runnerOptions := opts.Runner
	runnerOptions.Hook = d.onEvent
	err = d.retry(ctx, "the state", func(ctx context.Context) (err error) {
		d.runner, err = job.NewRunner(ctx, d.Store, runnerOptions)
		return err
	})
	if err != nil {
		return unlessEnded(ctx, err)
	}
	defer d.runner.Close()
	d.service = control.Local{Runner: d.runner, Notes: d.notes.all, Connected: func() bool { return d.readiness() == nil }, BackupTo: opts.Backup}
	offer(d.service)

	jobs := newCatalog(d)
	if err := jobs.load(); err != nil {
		return err
	}
	return unlessEnded(ctx, d.serve(ctx, jobs))
}

// unlessEnded drops the error of a service that was told to end.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

func (d *daemon) serve(ctx context.Context, jobs *catalog) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if err := d.takeSeat(ctx, fail); err != nil {
		return err
	}
	defer d.seat.leave()

	var background sync.WaitGroup
	answering := &answerer{daemon: d}
	defer func() {
		d.ready.Store(false)
		fail(nil)
		background.Wait()
		answering.leave()
		jobs.disarm()
		// Side by side, because each may take the grace time.
		background.Go(d.listeners.close)
		d.runner.Close()
		background.Wait()
		answering.close()
	}()

	if err := d.retry(ctx, "the state", d.runner.Serve); err != nil {
		return err
	}
	jobs.arm(ctx)
	if err := d.retry(ctx, "NATS", answering.open); err != nil {
		return err
	}
	background.Go(func() { answering.keepOpen(ctx, fail) })
	background.Go(func() { jobs.watch(ctx) })
	background.Go(func() { d.prune(ctx) })

	d.ready.Store(true)
	d.log.Info().Int("jobs", len(d.runner.Jobs())).Str("namespace", d.Runner.Namespace).Msg("ready")
	if d.Ready != nil {
		d.Ready()
	}
	<-ctx.Done()
	d.log.Info().Msg("shutting down")
	return context.Cause(ctx)
}

// readiness says why the service cannot take requests now.
func (d *daemon) readiness() error {
	switch conn := d.conn.Load(); {
	case !d.ready.Load():
		return errors.New("starting, standing by or shutting down")
	case !conn.IsConnected():
		return errors.New("not connected to NATS")
	}
	return nil
}

// retry repeats an act through outages, and says what it is waiting for.
func (d *daemon) retry(ctx context.Context, what string, act func(context.Context) error) error {
	pauses := backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, MaxInterval: 2 * time.Second, Multiplier: 2}
	var said time.Time
	for {
		err := act(ctx)
		if step.ClassOf(err) != step.ClassOutage || ctx.Err() != nil {
			return err
		}
		if time.Since(said) > time.Minute {
			said = time.Now()
			d.log.Warn().Err(err).Msg("waiting for " + what)
		}
		if !pause(ctx, pauses.NextBackOff()) {
			return context.Cause(ctx)
		}
	}
}

// pause reports whether ctx outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (d *daemon) prune(ctx context.Context) {
	// The first pass waits, so that it does not compete with the runs that resume.
	for wait := 2 * time.Second; pause(ctx, wait); wait = pruneEvery {
		pruned, err := d.runner.Prune(ctx, d.Retention)
		if err != nil && ctx.Err() == nil {
			d.log.Warn().Err(err).Msg("cannot prune the history")
		} else if pruned > 0 {
			d.log.Info().Int("runs", pruned).Msg("history pruned")
		}
	}
}
