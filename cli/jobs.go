package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/cli/internal/display"
	"github.com/batchd/batchd/daemon/control"
)

func (a *app) jobsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "jobs",
		Short:             "List the jobs, each with its current run",
		Long:              "List the jobs, each with its current run. With no service, those are the jobs that have a history.",
		Example:           a.examples("jobs", "jobs --nats nats://nats:4222 --json"),
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.operate(cmd.Context(), nil, func(service control.Service) error {
				jobs, err := service.Jobs(cmd.Context())
				if err != nil {
					return err
				}
				return showList(a, jobs, a.none("jobs", service), "JOB STATUS STARTED LAG TRIGGERS NEXT PROBLEM DESCRIPTION", jobRow)
			})
		},
	}
}

func jobRow(j control.JobInfo) []string {
	return []string{
		j.Name, cmp.Or(string(j.Status), "-"), display.Time(j.Started), number(j.Lag), strings.Join(j.Triggers, ", "),
		display.Time(j.Next), display.Shorten(cmp.Or(j.Problem, j.Retrying, j.Error), widestCell), display.Shorten(j.Description, widestCell),
	}
}

// none says that a list is empty, and why if that is for want of anything to ask.
func (a *app) none(what string, service control.Service) string {
	if _, local := service.(control.Local); local && a.stateless() {
		return "no " + what + ": " + a.nowhere()
	}
	return "no " + what
}
