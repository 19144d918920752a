package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/cli/internal/display"
	"github.com/batchd/batchd/daemon/control"
)

// completionTime is the longest that a shell waits for the names of jobs.
const completionTime = 2 * time.Second

func oneOf(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

func completeYAML(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
}

func completeFolder(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

// completeJobFile offers the program's own jobs or else job files, and after one its parameters.
func (a *app) completeJobFile(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(cmd, args, typed, false)
}

// completeJob also offers the jobs that the service or the history knows.
func (a *app) completeJob(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(cmd, args, typed, true)
}

func (a *app) complete(cmd *cobra.Command, args []string, typed string, ask bool) ([]cobra.Completion, cobra.ShellCompDirective) {
	a.screen = display.New(io.Discard, io.Discard)
	if a.configure(cmd) != nil || len(args) > 0 && !strings.Contains(cmd.Use, "key=value") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var known []control.JobInfo
	if ask {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
		defer cancel()
		_ = a.operate(ctx, nil, func(service control.Service) (err error) { // A shell has nowhere to show an error.
			known, err = service.Jobs(ctx)
			return err
		})
	}
	if len(args) > 0 {
		return beginningWith(typed, a.paramsOf(args[0], known)), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	names := a.goJobNames()
	for _, j := range known {
		names = append(names, j.Name)
	}
	if names = beginningWith(typed, names); len(names) == 0 {
		return completeYAML(cmd, args, typed)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// paramsOf returns "key=" for each parameter of a job.
func (a *app) paramsOf(ref string, known []control.JobInfo) (keys []string) {
	if jobs, err := a.load(ref); err == nil {
		for _, p := range jobs[0].Params {
			keys = append(keys, p.Name+"=")
		}
	} else if i := slices.IndexFunc(known, func(j control.JobInfo) bool { return j.Name == ref }); i >= 0 {
		for _, p := range known[i].Params {
			keys = append(keys, p.Name+"=")
		}
	}
	return keys
}

func beginningWith(typed string, words []string) []string {
	slices.Sort(words)
	return slices.DeleteFunc(slices.Compact(words), func(word string) bool { return !strings.HasPrefix(word, typed) })
}
