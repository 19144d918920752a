package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/cli/internal/snapshot"
	"github.com/batchd/batchd/daemon"
)

// snapshotAPILevel is that of nats-server 2.15. Earlier servers cannot read the embedded server's snapshots.
const snapshotAPILevel = 5

// checkStreamsCanMove refuses a migration while the folder can still be used.
func (a *app) checkStreamsCanMove(ctx context.Context) error {
	return a.eachEmbeddedStream(ctx, func(_, to jetstream.JetStream, info *jetstream.StreamInfo) error {
		name, orLeave := info.Config.Name, fmt.Sprintf("or, to leave the embedded server's streams behind, move %s away", a.folder.Streams())
		if _, err := to.Stream(ctx, name); err == nil {
			return fmt.Errorf("both NATS and the embedded server have a stream %s: remove the one in NATS, %s", name, orLeave)
		} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		account, err := to.AccountInfo(ctx)
		if err == nil && account.API.Level < snapshotAPILevel {
			err = fmt.Errorf("moving stream %s from the embedded server needs nats-server 2.15 or later, and this is %s: upgrade it, %s",
				name, to.Conn().ConnectedServerVersion(), orLeave)
		}
		return err
	})
}

// moveStreams gives each stream as many replicas as the state has.
func (a *app) moveStreams(ctx context.Context) error {
	return a.eachEmbeddedStream(ctx, func(from, to jetstream.JetStream, info *jetstream.StreamInfo) error {
		state, err := to.Stream(ctx, "KV_"+a.settings.bucket())
		if err != nil {
			return err
		}
		if err = snapshot.CopyStream(ctx, from, to, info, state.CachedInfo().Config.Replicas); err == nil {
			a.screen.Note("copied stream %s from the embedded server: its publishers must now connect to NATS", info.Config.Name)
		}
		return err
	})
}

func (a *app) eachEmbeddedStream(ctx context.Context, act func(from, to jetstream.JetStream, info *jetstream.StreamInfo) error) error {
	if !a.folder.HasStreams() {
		return nil
	}
	conn, err := a.dialEmbedded(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	from, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	streams, err := snapshot.Streams(ctx, from)
	if err != nil {
		return err
	}
	to, err := a.nats.JetStream(ctx)
	if err != nil {
		return err
	}
	for _, info := range streams {
		if info.Config.Name == "KV_"+daemon.SeatBucket(a.settings.namespace) {
			continue
		}
		if err := act(from, to, info); err != nil {
			return err
		}
	}
	return nil
}
