package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/batchd/batchd/daemon"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/stream/embedded"
)

func (a *app) serveCommand() *cobra.Command {
	var opts daemon.Options
	keepRuns, keepFor := count(1000), period{30 * 24 * time.Hour, "30d"}
	needed := 1
	if a.opts.Jobs != nil {
		needed = 0 // The program's own jobs may be all that there is to serve.
	}
	cmd := &cobra.Command{
		Use:   "serve DIR",
		Short: "Run the service for a folder of job files",
		Long: `Run the service for the .yaml and .yml files directly in a folder: their triggers, the control
subjects, the web page and the metrics.

Job files are read again when they change, and on SIGHUP. SIGTERM lets each step finish its
chunk in hand, and the runs resume at the next start.

Without --nats, the embedded server listens at --listen, and asks clients for --token, or --user
and --password. On any address but loopback it needs those, as the page needs --http-token.`,
		Example:           a.examples("serve jobs/", "serve jobs/ --nats nats://nats:4222 --creds batchd.creds --state nats"),
		Args:              takes(needed, 1),
		ValidArgsFunction: completeFolder,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				opts.Dir = args[0]
				if info, err := os.Stat(opts.Dir); err != nil {
					return wrongCall("%w: name the folder of the job files", err)
				} else if !info.IsDir() {
					return wrongCall("%s is a file: serve its folder, or use batchd run", opts.Dir)
				}
			}
			if s := a.settings.server; s.URL == "" && s.Creds+s.NKey+s.TLSCert+s.TLSCA != "" {
				return wrongCall("the embedded server has no TLS, nkeys or credentials files: " +
					"leave those flags and variables out, or name a server that has them with --nats")
			}
			opts.Retention = job.Retention{Age: keepFor.value, Runs: int(keepRuns)}
			return a.serve(cmd.Context(), opts)
		},
	}
	cmd.Flags().Var(&keepRuns, "keep-runs", "how many finished runs of each job the history keeps")
	cmd.Flags().Var(&keepFor, "keep-for", "how long the history keeps a finished run")
	a.settings.addRunnerFlags(cmd)
	return cmd
}

func (a *app) serve(ctx context.Context, opts daemon.Options) (err error) {
	a.setLogLevel("info")
	reload, stop := hangups()
	defer stop()
	open := func(ctx context.Context) (kv.Store, error) { return a.holdState(ctx, "serve", -1) }
	if a.settings.shared() {
		opts.OpenStore = open
	} else if opts.Store, err = open(ctx); err != nil {
		if ctx.Err() != nil {
			err = nil // A service that is told to end before it has begun has not failed.
		}
		return err
	}
	if opts.Dir != "" {
		a.noteHome(opts.Dir)
	}
	reachable := a.settings.server
	if reachable.URL == "" {
		a.listener = embedded.Options{Listen: a.settings.listen, Token: reachable.Token, User: reachable.User, Password: reachable.Password}
		server, err := a.embedded()
		if err != nil {
			return fmt.Errorf("%w (see --listen, or use a server of your own with --nats)", err)
		}
		a.log.Info().Str("url", server.URL()).Msg("embedded NATS server started")
		opts.Health = server.Health
		a.settings.listen = server.URL() // It has the port, if any free one was asked for.
		reachable = a.settings.listener()
	}
	if a.settings.http != "off" {
		opts.HTTP, opts.Token = a.settings.http, a.settings.httpToken
	}
	opts.NATS, opts.Runner, opts.Load, opts.Jobs = a.nats, a.runnerOptions(), a.loader.Load, a.goJobs
	opts.Reload, opts.Version, opts.Backup = reload, a.build().Version, a.backupOf(ctx, opts.Store)
	if !a.settings.shared() {
		opts.Store, opts.Runner.Hook = a.lull.over(opts.Store), a.lull.before(opts.Runner.Hook)
	}
	opts.Ready = func() {
		if a.settings.shared() {
			return
		}
		if err := a.announce("serve", &reachable); err != nil {
			a.log.Warn().Err(err).Msg("other commands will need --nats or --listen to find this service")
		}
	}
	return daemon.Serve(ctx, opts)
}

// hangups turns SIGHUP into requests to reload. Other commands leave it to end the process.
func hangups() (_ <-chan struct{}, stop func()) {
	signals, reload := make(chan os.Signal, 1), make(chan struct{}, 1)
	signal.Notify(signals, syscall.SIGHUP)
	go func() {
		for range signals {
			select {
			case reload <- struct{}{}:
			default:
			}
		}
	}()
	return reload, func() {
		signal.Stop(signals)
		close(signals)
	}
}
