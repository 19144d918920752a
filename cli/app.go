package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/batchd/batchd/cli/internal/display"
	"github.com/batchd/batchd/cli/internal/folder"
	"github.com/batchd/batchd/config"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
	"github.com/batchd/batchd/stream/embedded"
)

// An app is one call of [Main]: its settings, and what it has opened so far.
type app struct {
	opts     Options
	settings settings
	screen   *display.Screen
	// began says that the command line was right, and its command has been called.
	began bool

	log    zerolog.Logger
	folder folder.Folder
	// nats reaches --nats, or else the embedded server, which it starts on first use.
	nats   *stream.Client
	loader config.Loader
	goJobs []job.Job
	lull   lull

	// unlock is set while this process holds the data folder.
	unlock func() error
	// closers are called in reverse, before the connection and the embedded server close.
	closers []func() error

	mu     sync.Mutex
	server *embedded.Server
	// listener is how outside clients reach the embedded server, and serverStarted is called once they can.
	listener      embedded.Options
	serverStarted func(*embedded.Server) error
}

// configure reads the settings, and opens nothing.
func (a *app) configure(cmd *cobra.Command) error {
	if err := a.settings.read(cmd.Flags(), a.opts.Getenv); err != nil {
		return err
	}
	a.folder = folder.Folder(a.settings.data)
	a.setLogLevel("warn")
	a.useServer(a.settings.server)
	return nil
}

func (a *app) setLogLevel(unlessGiven string) {
	level, _ := zerolog.ParseLevel(cmp.Or(a.settings.logLevel.value, unlessGiven)) // The flag has checked it.
	a.log = a.screen.Logger(level, a.opts.Getenv("NO_COLOR") == "")
}

// useServer makes the client, and all that is given it. An address with no URL means the embedded server.
func (a *app) useServer(server address) {
	if a.nats = server.client(); server.URL == "" {
		a.nats = stream.NewClient(a.dialEmbedded)
	}
	a.loader = builtIn(a.nats, a.screen.Out)
	if a.opts.Kinds != nil {
		a.loader.Kinds = slices.Concat(a.loader.Kinds, a.opts.Kinds(a.nats))
	}
	if a.opts.Jobs != nil {
		a.goJobs = a.opts.Jobs(a.nats)
	}
}

func (a *app) dialEmbedded(context.Context) (*nats.Conn, error) {
	server, err := a.embedded()
	if err != nil {
		return nil, step.Fatal(err)
	}
	return server.Connect(stream.ConnOptions()...)
}

// embedded returns the server of the data folder, which it starts at the first call.
func (a *app) embedded() (_ *embedded.Server, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.server != nil:
		return a.server, nil
	case a.unlock == nil && a.folder.Exists():
		return nil, fmt.Errorf("the streams in %s are in use by another batchd: try again when that has ended", a.folder)
	case a.unlock == nil:
		return nil, fmt.Errorf("there are no streams yet, as %s is no data folder: check --data and --nats", a.folder)
	}
	opts := a.listener
	opts.Dir, opts.Sync = a.folder.Streams(), a.settings.sync.value
	opts.Log = func(message string) { a.log.Warn().Str("from", "nats").Msg(message) }
	if a.server, err = embedded.Start(opts); err == nil && a.serverStarted != nil {
		err = a.serverStarted(a.server)
	}
	return a.server, err
}

func (a *app) atExit(closer func() error) { a.closers = append(a.closers, closer) }

func (a *app) close() error {
	var errs []error
	for _, closer := range slices.Backward(a.closers) {
		errs = append(errs, closer())
	}
	if a.nats != nil {
		errs = append(errs, a.nats.Close())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.server != nil {
		errs = append(errs, a.server.Close())
	}
	if a.unlock != nil {
		errs = append(errs, a.unlock())
		a.unlock = nil
	}
	return errors.Join(errs...)
}
