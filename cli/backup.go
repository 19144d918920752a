package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/batchd/batchd/cli/internal/folder"
	"github.com/batchd/batchd/cli/internal/snapshot"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/stream/embedded"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup DIR",
		Short: "Copy the data folder, also while it is served",
		Long: `Copy the state, and the embedded server's streams and consumers, to a folder that does not exist yet.
The copy opens as a data folder. A running service makes it on its own machine. Its jobs wait
while it is copied, so that they can resume from it exactly once; publishers go on.`,
		Example:           a.examples("backup /backups/2026-03-31", "serve jobs/ --data /backups/2026-03-31"),
		Args:              takes(1, 1),
		ValidArgsFunction: completeFolder,
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := filepath.Abs(args[0])
			if err == nil {
				err = a.backup(cmd.Context(), dir)
			}
			switch {
			case err != nil:
				return err
			case a.settings.json:
				return a.screen.JSON(map[string]string{"dir": dir})
			}
			a.screen.Print("backed up to %s", dir)
			return nil
		},
	}
}

var errSharedBackup = errors.New("with --state nats the state is in NATS: back it up there, with `nats account backup`")

func (a *app) backup(ctx context.Context, dir string) error {
	if a.settings.shared() {
		return errSharedBackup
	}
	err := a.ask(ctx, func(service control.Service) error { return service.Backup(ctx, dir) }, nats.NoReconnect())
	if !a.mayActAlone(err) {
		return err
	}
	if a.stateless() {
		return wrongCall("there is nothing to back up: %s", a.nowhere())
	}
	store, err := a.openState(ctx, 0)
	if err != nil {
		return err
	}
	return a.backupOf(ctx, store)(ctx, dir)
}

// backupOf returns the function that copies the data folder that this process holds. The end of life cuts a
// copy short, so that its lull does not hold up a shutdown.
func (a *app) backupOf(life context.Context, store kv.Store) func(context.Context, string) error {
	return func(ctx context.Context, dir string) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		switch {
		case a.settings.shared():
			return errSharedBackup
		case !filepath.IsAbs(dir):
			return fmt.Errorf("cannot back up to %q: give an absolute path", dir)
		case a.folder.Contains(filepath.Clean(dir)):
			return fmt.Errorf("cannot back up to %s, which is in the data folder: name a new folder outside it", dir)
		}
		err := folder.Build(folder.Folder(dir), func(to folder.Folder) error {
			return a.lull.during(func() error {
				if err := kv.Backup(store, to.State()); err != nil || !a.folder.HasStreams() {
					return err
				}
				return a.copyStreams(ctx, to)
			})
		})
		if err != nil {
			return fmt.Errorf("cannot back up: %w", err)
		}
		return nil
	}
}

func (a *app) copyStreams(ctx context.Context, to folder.Folder) (err error) {
	from, err := a.dialEmbedded(ctx)
	if err != nil {
		return err
	}
	defer from.Close()
	js, err := jetstream.New(from)
	if err != nil {
		return err
	}
	target, err := embedded.Start(embedded.Options{Dir: to.Streams(), Sync: time.Hour}) // Build syncs it all at the end.
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	conn, err := target.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	return snapshot.Copy(ctx, js, conn)
}
