package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"os"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
	"github.com/batchd/batchd/stream/embedded"
)

// foreground runs the first of jobs, which ref names, in this process from start until its attempt ends, and
// reports it. The end of ctx interrupts the run as a shutdown does, so that it resumes at the next start.
func (a *app) foreground(ctx context.Context, command, ref string, jobs []job.Job, start func(*job.Runner) (job.Run, error)) error {
	store, err := a.holdState(ctx, command, patience)
	if err != nil {
		return err
	}
	if isFile(ref) {
		a.noteHome(ref)
	}
	progress := a.screen.Progress(jobs[0].Name)
	defer progress.Close()
	opts := a.runnerOptions()
	opts.Hook = a.lull.before(func(e step.Event) {
		progress.Observe(e)
		if panicked, ok := errors.AsType[*step.PanicError](e.Err); ok && e.Kind == step.StepEnded {
			a.screen.Note("%s", panicked.Stack)
		}
		if a.opts.Hook != nil {
			a.opts.Hook(e)
		}
	})
	opts.QuietEndings = a.settings.logLevel.value == ""
	service := &onlooker{busy: a.heldError(&holder{PID: os.Getpid(), Command: command})}
	a.answerOnceStarted(command, service)
	runner, err := a.newRunner(ctx, a.lull.over(store), opts, jobs...)
	if err != nil {
		return err
	}
	service.Local = control.Local{Runner: runner, BackupTo: a.backupOf(ctx, store)}
	if !a.settings.shared() {
		a.onKnock(func() {
			if _, err := a.embedded(); err != nil {
				a.log.Warn().Err(err).Msg("cannot answer another command")
			}
		})
	}

	run, err := start(runner)
	if err == nil {
		defer context.AfterFunc(ctx, func() {
			a.screen.Note("stopping after the chunk in hand; a second signal exits at once")
			runner.Close()
		})()
		run, err = runner.Wait(context.WithoutCancel(ctx), run.Job, run.ID)
	}
	return a.reportEnd(run, err, progress.Close())
}

// answerOnceStarted lets other commands publish, look and stop once the embedded server has started. The
// token is in the data folder, so only its user can.
func (a *app) answerOnceStarted(command string, service control.Service) {
	closeService := func() error { return nil }
	a.atExit(func() error {
		a.mu.Lock()
		closer := closeService
		a.mu.Unlock()
		return closer()
	})
	a.listener = embedded.Options{Listen: "127.0.0.1:0", Token: rand.Text()}
	a.serverStarted = func(server *embedded.Server) error {
		conn, err := server.Connect(stream.ConnOptions()...)
		if err != nil {
			return err
		}
		answering, err := control.Serve(conn, a.settings.namespace, a.build().Version, service)
		if err != nil {
			conn.Close()
			return err
		}
		closeService = func() error {
			defer conn.Close()
			return errors.Join(answering.Close(), conn.Flush()) // The answer to a stop is still on its way.
		}
		return a.announce(command, &address{URL: server.URL(), Token: a.listener.Token})
	}
}

// An onlooker is the service of a foreground run. It starts nothing, because the process ends with that run.
type onlooker struct {
	control.Local
	busy error
}

func (o *onlooker) Start(context.Context, string, control.StartRequest) (job.Run, error) {
	return job.Run{}, o.busy
}

func (o *onlooker) Replay(ctx context.Context, name string, req control.ReplayRequest) (control.ReplayReply, error) {
	if !req.DryRun && !req.Dismiss {
		return control.ReplayReply{}, o.busy
	}
	return o.Local.Replay(ctx, name, req)
}

// Stop answers although the process, whose run it has ended, is closing the service.
func (o *onlooker) Stop(ctx context.Context, name string, req control.RunRequest) (job.Run, error) {
	return o.Local.Stop(context.WithoutCancel(ctx), name, req)
}

// reportEnd prints a run that a command has waited for, and returns the error that the command ends with.
func (a *app) reportEnd(run job.Run, err error, stepsShown bool) error {
	finished := errors.Is(err, job.ErrFinished)
	if err != nil && !finished {
		return err
	}
	if !stepsShown && !finished {
		for _, s := range run.Steps {
			a.screen.Note("%s", s)
		}
	}
	if run.Kind == job.ReplayKind && run.Status == job.Completed {
		a.noteReplayed(run)
	}
	if a.settings.json {
		if err := a.screen.JSON(run); err != nil {
			return err
		}
	}
	switch {
	case !finished:
		return verdict(run)
	case run.Status != job.Completed:
		return err
	}
	a.screen.Note("%v", err)
	return nil
}
