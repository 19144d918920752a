package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/cli/internal/display"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
)

func (a *app) skippedCommand() *cobra.Command {
	var filter job.Filter
	limit := count(1000)
	cmd := &cobra.Command{
		Use:               "skipped JOB",
		Short:             "List the items that were set aside",
		Long:              "List the items that were set aside and are not resolved, oldest first. With --json, each has all its bytes.",
		Example:           a.examples("skipped orders", `skipped orders --step load --match "not an integer" --json`),
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.operateOn(cmd.Context(), args[0], func(service control.Service, name string) error {
				items, more, err := collect(int(limit), func(page job.Page) ([]control.SkippedItem, string, error) {
					reply, err := service.Skipped(cmd.Context(), name, control.SkippedRequest{Filter: filter, Page: page})
					return reply.Items, reply.Next, err
				})
				if err != nil {
					return err
				}
				if more {
					defer a.screen.Note("there are more items: raise --limit to see them")
				}
				return showList(a, items, a.none("skipped items", service), "ID STEP WHERE STATE ERROR DATA", skippedRow)
			})
		},
	}
	addFilterFlags(cmd, &filter)
	cmd.Flags().BoolVar(&filter.Resolved, "all", false, "also list the items that were replayed or dismissed")
	cmd.Flags().Var(&limit, "limit", "the most items to list")
	return cmd
}

func addFilterFlags(cmd *cobra.Command, filter *job.Filter) {
	cmd.Flags().StringVar(&filter.Step, "step", "", "only the items of the step with this `name`")
	cmd.Flags().StringVar(&filter.Run, "run", "", "only the items of the run with this `ID`")
	cmd.Flags().StringVar(&filter.Match, "match", "", "only the items with this `text` in their error, position or bytes")
	cmd.Flags().StringVar(&filter.Pattern, "pattern", "", "only the items whose error is this `text`, with … for each number and quoted value")
	cmd.Flags().StringVar(&filter.ID, "id", "", "only the item with this `ID`")
}

func skippedRow(item control.SkippedItem) []string {
	state := cmp.Or(item.ResolvedBy, "unresolved")
	if item.ResolvedBy != "" && state != "dismissed" {
		state = "replayed"
	}
	return []string{
		item.ID, item.Step, item.Origin.Where, state,
		display.Shorten(item.Error, widestCell), display.Shorten(string(item.Bytes()), widestCell),
	}
}
