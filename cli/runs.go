package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/cli/internal/display"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

func (a *app) runsCommand() *cobra.Command {
	limit := count(50)
	cmd := &cobra.Command{
		Use:               "runs [JOB]",
		Short:             "List the history of one job or of all, newest first",
		Example:           a.examples("runs", "runs orders --limit 500 --json"),
		Args:              takes(0, 1),
		ValidArgsFunction: a.completeJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			ref := strings.Join(args, "")
			return a.operateOn(cmd.Context(), ref, func(service control.Service, name string) error {
				runs, more, err := newestRuns(cmd.Context(), service, name, int(limit))
				if err != nil {
					return err
				}
				if more {
					defer a.screen.Note("there are older runs: raise --limit to see them")
				}
				return showList(a, runs, a.none("runs", service), "RUN JOB STATUS STARTED TOOK ATTEMPTS READ WRITTEN SKIPPED PARAMS", runRow)
			})
		},
	}
	cmd.Flags().Var(&limit, "limit", "the most runs to list")
	return cmd
}

// newestRuns returns the newest runs of one job, or with no name of all, and whether there are more.
func newestRuns(ctx context.Context, service control.Service, name string, limit int) (runs []job.Run, more bool, err error) {
	jobs := []control.JobInfo{{Name: name}}
	if name == "" {
		if jobs, err = service.Jobs(ctx); err != nil {
			return nil, false, err
		}
		jobs = slices.DeleteFunc(jobs, func(j control.JobInfo) bool { return j.Run == "" })
	}
	for _, j := range jobs {
		own, older, err := collect(limit, func(page job.Page) ([]job.Run, string, error) {
			reply, err := service.Runs(ctx, j.Name, page)
			return reply.Runs, reply.Next, err
		})
		if err != nil {
			return nil, false, err
		}
		runs, more = append(runs, own...), more || older
	}
	slices.SortFunc(runs, func(a, b job.Run) int { return strings.Compare(b.ID, a.ID) }) // IDs rise with time.
	return runs[:min(len(runs), limit)], more || len(runs) > limit, nil
}

func totalOf(run job.Run) (total step.Counts) {
	for _, s := range run.Steps {
		total = total.Plus(s.Counts)
	}
	return total
}

func runRow(run job.Run) []string {
	name, total := run.Job, totalOf(run)
	if run.Kind != "" {
		name += " (" + string(run.Kind) + ")"
	}
	return []string{
		run.ID, name, statusText(run), display.Time(run.Started), took(run.Status, run.Started, run.Ended), strconv.Itoa(run.Attempts),
		number(total.Read), number(total.Written), number(total.Skipped), display.Shorten(valuesText(run.Params), widestCell),
	}
}
