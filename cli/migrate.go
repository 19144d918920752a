package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/batchd/batchd/cli/internal/folder"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/kv"
)

// A migration is the note that closes a data folder whose state has moved, or is moving, to a bucket.
type migration struct {
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	Copied    bool   `json:"copied"`
}

// pendingKey holds a migration's ID in the bucket until the copy is whole, and closes the bucket until then.
const pendingKey = "migration.pending"

func (a *app) migrateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "migrate",
		Short: "Move the data folder's state into NATS",
		Long: `Move runs, checkpoints and skipped items from the data folder into the bucket of --state nats,
so that several instances can share them. Streams of the embedded server move too, with their
consumers, which needs nats-server 2.15. Stop the service first.

The bucket must have no runs. A migration that was cut off is finished by running it again.
Afterwards the folder refuses to be used.`,
		Example:           a.examples("migrate --data /var/lib/batchd --nats nats://nats:4222"),
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case a.settings.server.URL == "":
				return wrongCall("migrate needs the server to move the state to: give its URL with --nats")
			case !a.folder.HasState():
				return wrongCall("%s holds no state to migrate: check --data", a.folder)
			}
			keys, err := a.migrate(cmd.Context())
			if err != nil {
				return err
			}
			if a.settings.json {
				return a.screen.JSON(struct {
					Bucket string `json:"bucket"`
					Keys   int    `json:"keys"`
				}{a.settings.bucket(), keys})
			}
			a.screen.Print("copied %s: the state is in bucket %s, for use with --state nats", plural(keys, "key"), a.settings.bucket())
			return nil
		},
	}
}

// migrate closes the folder, then the bucket, copies, and opens the bucket. At no point can both be used.
func (a *app) migrate(ctx context.Context) (keys int, _ error) {
	if err := a.hold(ctx, "migrate"); err != nil {
		return 0, err
	}
	m, err := folder.Read[migration](a.folder, folder.Migrated)
	switch {
	case err != nil:
		return 0, err
	case m == nil:
		m = &migration{ID: rand.Text(), Namespace: a.settings.namespace}
	case m.Namespace != a.settings.namespace:
		return 0, a.refuseMigrated()
	}
	bucket, err := a.openShared(ctx, patience)
	if err != nil {
		return 0, err
	}
	pending, err := bucket.Get(ctx, pendingKey)
	if err != nil && !errors.Is(err, kv.ErrNotFound) {
		return 0, err
	}
	switch resumed := string(pending.Value) == m.ID; {
	case err == nil && !resumed:
		return 0, fmt.Errorf("another folder is being migrated into bucket %s: finish that, or choose another --namespace", a.settings.bucket())
	case m.Copied && !resumed:
		if _, err := bucket.Get(ctx, doneKey(m)); errors.Is(err, kv.ErrNotFound) {
			return 0, fmt.Errorf("%s was migrated to another server: check --nats", a.folder)
		} else if err != nil {
			return 0, err
		}
		return 0, nil
	case !resumed:
		if err := a.beginMigration(ctx, bucket, m); err != nil {
			return 0, err
		}
	}
	if err = a.moveStreams(ctx); err == nil {
		keys, err = a.copyState(ctx, bucket)
	}
	if err != nil {
		return 0, fmt.Errorf("%w (run batchd migrate again to finish)", err)
	}
	if _, err := bucket.Put(ctx, doneKey(m), []byte(a.folder), kv.Any); err != nil {
		return 0, err
	}
	m.Copied = true
	if err := folder.Write(a.folder, folder.Migrated, m); err != nil {
		return 0, err
	}
	return keys, bucket.Delete(ctx, pendingKey, kv.Any)
}

// doneKey shows a repeated migration that this is the bucket that it filled.
func doneKey(m *migration) string { return kv.Key("migration", m.ID) }

func (a *app) beginMigration(ctx context.Context, bucket kv.Store, m *migration) error {
	for _, err := range bucket.List(ctx, kv.Range{Prefix: "run"}) {
		if err == nil {
			err = fmt.Errorf("bucket %s has runs already, and two histories cannot be merged: "+
				"remove the bucket if they are not needed, or migrate to another server or account", a.settings.bucket())
		}
		return err
	}
	conn, err := a.nats.Conn(ctx)
	if err != nil {
		return err
	}
	if _, err := control.NewClient(conn, a.settings.namespace).Jobs(ctx); err == nil {
		return fmt.Errorf("a service is running in namespace %s: stop it first", a.settings.namespace)
	} else if !errors.Is(err, control.ErrNoService) {
		return err
	}
	if err := a.checkStreamsCanMove(ctx); err != nil {
		return err
	}
	if err := folder.Write(a.folder, folder.Migrated, m); err != nil {
		return err
	}
	_, err = bucket.Put(ctx, pendingKey, []byte(m.ID), kv.Absent)
	return err
}

func (a *app) copyState(ctx context.Context, bucket kv.Store) (keys int, _ error) {
	local, err := a.openLocal()
	if err != nil {
		return 0, err
	}
	puts, putting := errgroup.WithContext(ctx)
	puts.SetLimit(32)
	for entry, err := range local.List(ctx, kv.Range{}) {
		if err != nil || putting.Err() != nil {
			return 0, errors.Join(err, puts.Wait(), ctx.Err())
		}
		keys++
		puts.Go(func() error {
			_, err := bucket.Put(putting, entry.Key, entry.Value, kv.Any)
			return err
		})
	}
	return keys, puts.Wait()
}

func (a *app) refuseMigrated() error {
	m, err := folder.Read[migration](a.folder, folder.Migrated)
	switch {
	case m == nil:
		return err
	case !m.Copied:
		return fmt.Errorf("the migration of %s was cut off: finish it with batchd migrate --nats URL --namespace %s", a.folder, m.Namespace)
	}
	return fmt.Errorf("the state in %s was migrated to NATS: use --state nats --nats URL --namespace %s", a.folder, m.Namespace)
}

func refuseHalfMigrated(ctx context.Context, bucket kv.Store) error {
	switch _, err := bucket.Get(ctx, pendingKey); {
	case err == nil:
		return errors.New("the shared state is incomplete: finish its migration by running batchd migrate again")
	case !errors.Is(err, kv.ErrNotFound):
		return err
	}
	return nil
}
