package cli

import (
	"github.com/spf13/cobra"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
)

func (a *app) seekCommand() *cobra.Command {
	seek := job.Seek{By: "batchd seek"}
	cmd := &cobra.Command{
		Use:   "seek JOB --to first|last|SEQUENCE|TIME [key=value...]",
		Short: "Move a stream step that is not running",
		Long: `Move a stream step that is not running. The move is recorded in the history, and earlier output stays.

Parameters are needed only if the step's subject or consumer depends on them.`,
		Example:           a.examples("seek orders --to 4012", "seek orders --step load --to 2026-03-31T09:00:00Z"),
		Args:              takes(1, -1),
		ValidArgsFunction: a.completeJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			if seek.To == "" {
				return wrongCall("say where to with --to first, last, a sequence or a time")
			}
			name, err := nameOf(args[0])
			if err == nil {
				seek.Params, err = parseParams(args[1:])
			}
			if err != nil {
				return err
			}
			define := func() ([]job.Job, error) {
				jobs, err := a.loadAlone(args[0])
				if err == nil && a.stateless() { // A seek may come before the first run, and must be kept.
					err = a.hold(cmd.Context(), "seek")
				}
				return jobs, err
			}
			return a.operate(cmd.Context(), define, func(service control.Service) error {
				run, err := service.Seek(cmd.Context(), name, seek)
				switch {
				case err != nil:
					return err
				case a.settings.json:
					return a.screen.JSON(run)
				}
				a.screen.Print("moved %s to %s", name, seek.To)
				return nil
			})
		},
	}
	cmd.Flags().StringVar(&seek.To, "to", "", "the next `message` to read: first, last (for only new ones), a sequence or a time")
	cmd.Flags().StringVar(&seek.Step, "step", "", "the step's `name`, if the job has several that read streams; name[value] for one partition")
	_ = cmd.RegisterFlagCompletionFunc("to", oneOf("first", "last")) // The flag exists.
	return cmd
}
