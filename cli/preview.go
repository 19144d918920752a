package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/cli/internal/display"
	"github.com/batchd/batchd/job"
)

func (a *app) previewCommand() *cobra.Command {
	limit := count(5)
	cmd := &cobra.Command{
		Use:   "preview FILE [key=value...]",
		Short: "Show the next items before and after processing",
		Long: `Show the next items of each chunk step before and after its processors, and name the fields
that were used but never seen. Nothing is written or acked.`,
		Example:           a.examples("preview orders.yaml", "preview report.yaml day=2026-03-31 --limit 20"),
		Args:              takes(1, -1),
		ValidArgsFunction: a.completeJobFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			params, err := parseParams(args[1:])
			if err != nil {
				return err
			}
			return a.preview(cmd.Context(), args[0], params, int(limit))
		},
	}
	cmd.Flags().Var(&limit, "limit", "the most items to show of each step")
	return cmd
}

// preview does without the state if another process has it. A stream step then begins at its consumer.
func (a *app) preview(ctx context.Context, ref string, params map[string]string, limit int) error {
	var err error
	if a.settings.server.URL == "" {
		_, err = a.findStreams(ctx)
	} else if !a.settings.shared() && a.folder.Exists() {
		_, err = a.holdUntil(ctx, anyHolder)
	}
	if _, silent := errors.AsType[silentHolderError](err); err != nil && !silent {
		return err
	}
	jobs, err := a.load(ref)
	if err != nil {
		return err
	}
	runner, err := a.openRunner(ctx, jobs...)
	if err != nil {
		return err
	}
	previews, err := runner.Preview(ctx, jobs[0].Name, params, limit)
	if err != nil {
		return err
	}
	return a.showPreviews(previews, "no step of the job reads items")
}

// showPreviews fails only if no step could be read, since one step may make the input of the next.
func (a *app) showPreviews(previews []job.Preview, none string) (err error) {
	if len(previews) == 0 {
		a.screen.Note("%s", none)
	} else if !slices.ContainsFunc(previews, func(p job.Preview) bool { return p.Error == "" }) {
		err = errors.New("no step could be read")
	}
	if a.settings.json {
		return errors.Join(a.screen.JSON(append([]job.Preview{}, previews...)), err)
	}
	for _, p := range previews {
		a.screen.Print("[%s]", display.Line(p.Step))
		for _, sample := range p.Samples {
			a.screen.Print("  %s\n    in   %s", display.Line(sample.Where), display.Line(string(sample.Before)))
			switch {
			case sample.Error != "":
				a.screen.Print("    bad  %s", display.Line(sample.Error))
			case sample.Filtered:
				a.screen.Print("    filtered")
			default:
				a.screen.Print("    out  %s", display.Line(string(sample.After)))
			}
		}
		for _, note := range p.Notes {
			a.screen.Print("  note: %s", note)
		}
		if p.Error != "" {
			a.screen.Print("  cannot be read: %s", p.Error)
		} else if len(p.Samples) == 0 {
			a.screen.Print("  no items")
		}
	}
	return err
}
