package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of job files",
		Long: `Print the JSON Schema of job files, for an editor's completion and checks.
A job file names it on its first line:

  # yaml-language-server: $schema=batchd.schema.json`,
		Example:           a.examples("schema > batchd.schema.json"),
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			schema, err := a.loader.Schema()
			if err == nil {
				a.screen.Print("%s", strings.TrimSpace(string(schema)))
			}
			return err
		},
	}
}
