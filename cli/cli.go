// Package cli is the batchd command. A program that calls [Main] with kinds and jobs of its own gets all
// the commands for them.
package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/cli/internal/display"
	"github.com/batchd/batchd/config"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

// Options adapt the command to a program. The zero value is batchd itself.
type Options struct {
	// Kinds returns readers, writers and tasklets that job files may use beside the built-in ones.
	Kinds func(*stream.Client) []config.Kind
	// Jobs returns jobs written in Go, which commands take by name. The client connects on first use,
	// which should be left to the jobs' steps: not every command can reach a server.
	Jobs func(*stream.Client) []job.Job
	// Hook is told of every event of the runs in this process, from many goroutines.
	Hook func(step.Event)

	// Name is the program's name in help and completion. The default is "batchd".
	Name string
	// Version replaces the version that the Go toolchain recorded.
	Version string

	// The streams default to those of the process.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Getenv gives the variables that stand in for flags. The default is os.Getenv.
	Getenv func(string) string
}

// Main runs the command line args, which lack the program's name, and returns the exit status.
// Cancelling ctx interrupts the work after its chunk in hand.
func Main(ctx context.Context, args []string, opts Options) int {
	opts.Name = cmp.Or(opts.Name, "batchd")
	opts.Stdin = cmp.Or[io.Reader](opts.Stdin, os.Stdin)
	if opts.Getenv == nil {
		opts.Getenv = os.Getenv
	}
	a := &app{opts: opts, screen: display.New(cmp.Or[io.Writer](opts.Stdout, os.Stdout), cmp.Or[io.Writer](opts.Stderr, os.Stderr))}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.began {
		err = wrongCall("%w\nSee %s --help.", err, cmd.CommandPath())
	}
	if err == nil {
		err = a.screen.Failure()
	}
	return a.exit(ctx, errors.Join(err, a.close()))
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   a.opts.Name,
		Short: "Batch jobs over NATS that take effect exactly once",
		Long: `Batch jobs over NATS that take effect exactly once.

JOB is a job's name or its file. Commands that look or operate ask the running service,
and open the data folder themselves when there is none.

Every flag is also a variable: --keep-for is BATCHD_KEEP_FOR.
Exit status: 0 completed, 1 failed, 2 wrong call or job file, 3 stopped.`,
		Example: a.examples("run orders.yaml", "serve jobs/", "status orders"),
		Version: a.build().String(),
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Name() == cobra.ShellCompRequestCmd {
				return nil // It has not parsed the flags yet.
			}
			err := a.configure(cmd)
			a.began = err == nil
			return err
		},
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetIn(a.opts.Stdin)
	root.SetOut(a.screen.Out)
	root.SetErr(a.screen.Err)
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.SetFlagErrorFunc(withoutValues)
	a.settings.addFlags(root)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run jobs:", []*cobra.Command{a.runCommand(), a.serveCommand(), a.publishCommand()}},
		{"Write jobs:", []*cobra.Command{a.checkCommand(), a.previewCommand(), a.schemaCommand()}},
		{"Look:", []*cobra.Command{a.jobsCommand(), a.runsCommand(), a.statusCommand(), a.skippedCommand()}},
		{"Operate:", []*cobra.Command{
			a.startCommand(), a.stopCommand(), a.abandonCommand(), a.replayCommand(), a.seekCommand(),
			a.backupCommand(), a.migrateCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.versionCommand())
	return root
}

// examples indents command lines for a help text, and puts the program's name before each.
func (a *app) examples(lines ...string) (text string) {
	for i, line := range lines {
		if i > 0 {
			text += "\n"
		}
		text += "  " + a.opts.Name + " " + line
	}
	return text
}
