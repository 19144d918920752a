package cli

import (
	"github.com/spf13/cobra"

	"github.com/batchd/batchd/daemon/control"
)

func (a *app) abandonCommand() *cobra.Command {
	return a.onOneRun(control.Service.Abandon, a.showBriefly, &cobra.Command{
		Use:     "abandon JOB",
		Short:   "Give up a failed or stopped run",
		Long:    "Give up a failed or stopped run, so that it is never resumed. What it wrote stays.",
		Example: a.examples("abandon orders", "abandon report --run hk3v0q8w2mabcd"),
	})
}
