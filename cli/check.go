package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/config"
)

// A checked is what check found in one job file, or in one of the program's own jobs.
type checked struct {
	Path     string   `json:"path"`
	Valid    bool     `json:"valid"`
	Errors   []string `json:"errors,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check PATH...",
		Short: "Validate job files, with no server",
		Long: `Validate job files, with no server. A folder stands for the .yaml and .yml files directly in it.

Each error has its file, line and column. An unset variable is only a warning here.`,
		Example:           a.examples("check orders.yaml", "check jobs/"),
		Args:              takes(1, -1),
		ValidArgsFunction: completeYAML,
		RunE: func(_ *cobra.Command, args []string) error {
			var results []checked
			for _, path := range args {
				results = append(results, a.check(path)...)
			}
			return a.reportChecks(results)
		},
	}
}

func (a *app) check(path string) (results []checked) {
	files := []string{path}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		if files, err = config.Files(path); err == nil && len(files) == 0 {
			err = fmt.Errorf("%s: there is no .yaml or .yml file directly in this folder", path)
		}
		if err != nil {
			return []checked{outcomeOf(path, nil, err)}
		}
	} else if j, err := a.goJob(path); err == nil {
		return []checked{outcomeOf(path, nil, j.Validate())}
	}
	definedBy := map[string]string{}
	for _, name := range a.goJobNames() {
		definedBy[name] = "this program"
	}
	for _, file := range files {
		warnings, err := a.loader.Check(file)
		if err == nil {
			name, _ := nameOf(file) // Check has read it.
			if other, twice := definedBy[name]; twice {
				err = fmt.Errorf("%s: %s defines a job named %s already: choose another name", file, other, name)
			}
			definedBy[name] = file
			if _, missing := a.childFiles(file); missing != nil {
				warnings = append(warnings, missing.Error())
			}
		}
		results = append(results, outcomeOf(file, warnings, err))
	}
	return results
}

func outcomeOf(path string, warnings []string, err error) checked {
	result := checked{Path: path, Valid: err == nil, Warnings: warnings}
	if err != nil {
		result.Errors = strings.Split(err.Error(), "\n")
	}
	return result
}

func (a *app) reportChecks(results []checked) error {
	var errs []error
	for _, result := range results {
		for _, warning := range result.Warnings {
			a.screen.Note("warning: %s", warning)
		}
		if !result.Valid {
			errs = append(errs, errors.New(strings.Join(result.Errors, "\n")))
		} else if !a.settings.json {
			a.screen.Print("%s: ok", result.Path)
		}
	}
	if a.settings.json {
		if err := a.screen.JSON(results); err != nil {
			return err
		}
	}
	return wrongJobFile(errors.Join(errs...))
}
