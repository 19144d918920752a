package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
)

func (a *app) startCommand() *cobra.Command {
	var req job.Request
	var wait bool
	cmd := &cobra.Command{
		Use:   "start JOB [key=value...]",
		Short: "Start or resume a run in the service",
		Long: `Start a run in the service, or resume the unfinished one with the same identifying parameters.

With no service, the job runs in the foreground.`,
		Example:           a.examples("start orders", "start report day=2026-03-31 --wait", "start load --skip 10"),
		Args:              takes(1, -1),
		ValidArgsFunction: a.completeJob,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if req.Params, err = parseParams(args[1:]); err != nil {
				return err
			}
			return a.start(cmd.Context(), args[0], req, wait)
		},
	}
	a.addStartFlags(cmd, &req)
	cmd.Flags().BoolVar(&wait, "wait", false, "wait for the run to end, and exit with its status")
	return cmd
}

func (a *app) start(ctx context.Context, ref string, req job.Request, wait bool) error {
	name, err := nameOf(ref)
	if err != nil {
		return err
	}
	request := control.StartRequest{Params: map[string]control.Scalar{}, Run: req.Run, Again: req.Again, Skip: req.Skip, By: "batchd start"}
	for key, value := range req.Params {
		request.Params[key] = control.Scalar(value)
	}
	err = a.ask(ctx, func(service control.Service) error {
		run, err := service.Start(ctx, name, request)
		if err != nil {
			return a.reportEnd(run, err, true)
		}
		return a.follow(ctx, service, run, wait)
	})
	if !errors.Is(err, control.ErrNoService) {
		return err
	}
	jobs, err := a.loadForeground(ref)
	if err != nil {
		return err
	}
	return a.run(ctx, "start", ref, jobs, req)
}

// loadForeground is loadAlone for a job that is now to run in this process, and says so.
func (a *app) loadForeground(ref string) ([]job.Job, error) {
	jobs, err := a.loadAlone(ref)
	if err == nil {
		a.screen.Note("no service was found, so %s runs in the foreground", jobs[0].Name)
	}
	return jobs, err
}

// follow reports a run that the service has taken on: at once, or with wait once it has ended.
func (a *app) follow(ctx context.Context, service control.Service, run job.Run, wait bool) error {
	if !wait {
		return a.showBriefly(run)
	}
	ended, err := service.Status(ctx, run.Job, control.RunRequest{Run: run.ID, Wait: true})
	if ctx.Err() != nil {
		run.Status = job.Running
		return verdict(run)
	} else if err != nil {
		// Not wrapped: a service that has gone away with the run is no reason to start it here.
		return fmt.Errorf("lost sight of run %s of %s, which goes on when the service is back: %s", run.ID, run.Job, err.Error())
	}
	return a.reportEnd(ended, nil, false)
}
