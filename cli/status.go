package cli

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/cli/internal/display"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
)

func (a *app) statusCommand() *cobra.Command {
	return a.onOneRun(control.Service.Status, a.showRun, &cobra.Command{
		Use:     "status JOB",
		Short:   "Show a run and its steps",
		Long:    "Show a run and its steps. With --json, the whole record has the contexts too.",
		Example: a.examples("status orders", "status report --run hk3v0q8w2mabcd --json"),
	})
}

func (a *app) showRun(run job.Run) error {
	if a.settings.json {
		return a.screen.JSON(run)
	}
	for _, field := range [][2]string{
		{"Job", run.Job}, {"Run", run.ID}, {"Kind", string(run.Kind)}, {"Params", valuesText(run.Params)},
		{"Status", statusText(run)}, {"Attempts", strconv.Itoa(run.Attempts)}, {"Started by", run.By},
		{"Started", display.Time(run.Started)}, {"Ended", display.Time(run.Ended)}, {"Error", run.Error},
	} {
		if field[1] != "" {
			a.screen.Print("%-11s %s", field[0], display.Line(field[1]))
		}
	}
	var rows [][]string
	for _, s := range run.Steps {
		for _, s := range slices.Concat([]job.StepRun{s}, s.Partitions) {
			rows = append(rows, []string{
				s.Name, withOutcome(s.Status, s.Outcome), number(s.Read), number(s.Filtered), number(s.Written), number(s.Skipped),
				number(s.Commits), took(s.Status, s.Started, s.Ended), display.Shorten(stepDetail(s), widestCell),
			})
		}
	}
	if len(rows) > 0 {
		a.screen.Print("")
		a.screen.Table("STEP STATUS READ FILTERED WRITTEN SKIPPED COMMITS TOOK DETAIL", rows)
	}
	return nil
}

// stepDetail is the one thing most worth knowing about a step beyond its counts.
func stepDetail(s job.StepRun) string {
	switch {
	case s.Retrying != "" && s.Lag > 0:
		return "lag " + number(s.Lag) + "  retrying: " + s.Retrying
	case s.Retrying != "":
		return "retrying: " + s.Retrying
	case s.Lag > 0:
		return "lag " + number(s.Lag) + "  " + s.At
	}
	return cmp.Or(s.Error, s.At, valuesText(s.Result))
}
