package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/job"
)

func (a *app) runCommand() *cobra.Command {
	var req job.Request
	cmd := &cobra.Command{
		Use:   "run FILE [key=value...]",
		Short: "Run one job in the foreground",
		Long: `Run one job in the foreground, with a line for each step on standard error.

An unfinished run with the same identifying parameters is resumed. A signal stops the run after
the chunk in hand. Child jobs are loaded from the file's folder.`,
		Example:           a.examples("run orders.yaml", "run report.yaml day=2026-03-31 --again", "run load.yaml --skip 10 --json"),
		Args:              takes(1, -1),
		ValidArgsFunction: a.completeJobFile,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if req.Params, err = parseParams(args[1:]); err != nil {
				return err
			}
			jobs, err := a.load(args[0])
			if err != nil {
				return err
			}
			return a.run(cmd.Context(), "run", args[0], jobs, req)
		},
	}
	a.addStartFlags(cmd, &req)
	return cmd
}

func (a *app) addStartFlags(cmd *cobra.Command, req *job.Request) {
	cmd.Flags().BoolVar(&req.Again, "again", false, "make a new run although one with the same parameters has finished")
	cmd.Flags().IntVar(&req.Skip, "skip", 0, "set `N` more bad items aside in this attempt")
	cmd.Flags().StringVar(&req.Run, "run", "", "resume the unfinished run with this `ID`")
	a.settings.addRunnerFlags(cmd)
}

func (a *app) run(ctx context.Context, command, ref string, jobs []job.Job, req job.Request) error {
	req.By = "batchd " + command
	return a.foreground(ctx, command, ref, jobs, func(runner *job.Runner) (job.Run, error) {
		return runner.Start(ctx, jobs[0].Name, req)
	})
}
