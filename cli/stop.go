package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
)

func (a *app) stopCommand() *cobra.Command {
	return a.onOneRun(control.Service.Stop, a.showBriefly, &cobra.Command{
		Use:     "stop JOB",
		Short:   "Stop a run after its chunk in hand",
		Long:    "Stop a run after its chunk in hand. It then waits for start, whatever its triggers.",
		Example: a.examples("stop orders", "stop report --run hk3v0q8w2mabcd"),
	})
}

// A runAct is a method of [control.Service] that takes one run.
type runAct func(control.Service, context.Context, string, control.RunRequest) (job.Run, error)

// onOneRun completes a command that acts on one run of a job and shows it.
func (a *app) onOneRun(act runAct, show func(job.Run) error, cmd *cobra.Command) *cobra.Command {
	var req control.RunRequest
	cmd.Flags().StringVar(&req.Run, "run", "", "the run's `ID` (default the current one)")
	cmd.Args, cmd.ValidArgsFunction = takes(1, 1), a.completeJob
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.operateOn(cmd.Context(), args[0], func(service control.Service, name string) error {
			run, err := act(service, cmd.Context(), name, req)
			if err != nil {
				return err
			}
			return show(run)
		})
	}
	return cmd
}
