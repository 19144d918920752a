package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
)

func (a *app) replayCommand() *cobra.Command {
	req := control.ReplayRequest{By: "batchd replay"}
	cmd := &cobra.Command{
		Use:   "replay JOB",
		Short: "Send skipped items through their step again",
		Long: `Send skipped items through their step as it is defined today, and wait for that. Those that
pass are resolved, and the others keep their place with the new error.

With no service, the replay runs in the foreground.`,
		Example:           a.examples("replay orders --dry-run", `replay orders --match "not an integer"`, "replay orders --dismiss --id ID"),
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := nameOf(args[0])
			switch {
			case err != nil:
				return err
			case req.DryRun || req.Dismiss:
				return a.replayNothing(cmd.Context(), args[0], name, req)
			}
			return a.replay(cmd.Context(), args[0], name, req)
		},
	}
	addFilterFlags(cmd, &req.Filter)
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "show what would become of the first items, and write nothing")
	cmd.Flags().BoolVar(&req.Dismiss, "dismiss", false, "mark the items as resolved without sending them")
	a.settings.addRunnerFlags(cmd)
	return cmd
}

func (a *app) replay(ctx context.Context, ref, name string, req control.ReplayRequest) error {
	err := a.ask(ctx, func(service control.Service) error {
		reply, err := service.Replay(ctx, name, req)
		if err != nil {
			return err
		}
		return a.follow(ctx, service, *reply.Run, true)
	})
	if !errors.Is(err, control.ErrNoService) {
		return err
	}
	if a.stateless() {
		return wrongCall("there is nothing to replay: %s", a.nowhere())
	}
	jobs, err := a.loadForeground(ref)
	if err != nil {
		return err
	}
	return a.foreground(ctx, "replay", ref, jobs, func(runner *job.Runner) (job.Run, error) {
		reply, err := control.Local{Runner: runner}.Replay(ctx, name, req)
		if err != nil {
			return job.Run{}, err
		}
		return *reply.Run, nil
	})
}

// noteReplayed says what a completed replay's step lines do not.
func (a *app) noteReplayed(run job.Run) {
	if again := totalOf(run).Skipped; again > 0 {
		a.screen.Note("%s failed again: see %s skipped %s", plural(int(again), "item"), a.opts.Name, run.Job)
	} else if len(run.Steps) == 0 {
		a.screen.Note("there were no skipped items to replay")
	}
}

// replayNothing is a dry run or a dismissal, neither of which makes a run.
func (a *app) replayNothing(ctx context.Context, ref, name string, req control.ReplayRequest) error {
	define := func() ([]job.Job, error) { return a.loadAlone(ref) }
	if req.Dismiss {
		define = nil
	}
	return a.operate(ctx, define, func(service control.Service) error {
		reply, err := service.Replay(ctx, name, req)
		switch {
		case err != nil:
			return err
		case req.DryRun:
			return a.showPreviews(reply.Previews, "no skipped items")
		case a.settings.json:
			return a.screen.JSON(map[string]int{"dismissed": reply.Dismissed})
		}
		a.screen.Print("dismissed %s", plural(reply.Dismissed, "item"))
		return nil
	})
}
