// Package snapshot copies JetStream streams, with their consumers, from a running server to another.
package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/stream"
)

// patience bounds the wait for one piece of a copy.
const patience = time.Minute

// Copy restores a snapshot of each stream that from keeps on disk into to, which must have none of them.
func Copy(ctx context.Context, from jetstream.JetStream, to *nats.Conn) error {
	streams, err := Streams(ctx, from)
	if err != nil {
		return err
	}
	target, err := jetstream.New(to)
	if err != nil {
		return err
	}
	for _, info := range streams {
		if err := CopyStream(ctx, from, target, info, 1); err != nil {
			return err
		}
	}
	return nil
}

// Streams returns the streams that a server keeps on disk.
func Streams(ctx context.Context, from jetstream.JetStream) (found []*jetstream.StreamInfo, _ error) {
	streams := from.ListStreams(ctx)
	for info := range streams.Info() {
		if info.Config.Storage == jetstream.FileStorage {
			found = append(found, info)
		}
	}
	if err := streams.Err(); err != nil {
		return nil, fmt.Errorf("list the streams: %w", err)
	}
	return found, nil
}

// CopyStream restores a snapshot of one stream. A stream of that name in to counts as the work of an earlier
// call that was cut off.
func CopyStream(ctx context.Context, from, to jetstream.JetStream, original *jetstream.StreamInfo, replicas int) error {
	name := original.Config.Name
	_, err := to.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = relay(ctx, from, to, name, replicas)
	}
	if err != nil {
		return fmt.Errorf("copy stream %s: %w", name, err)
	}
	return stream.MarkAsCopy(ctx, to, original)
}

// A message is any request or reply of the snapshot and restore APIs.
type message struct {
	Config  map[string]json.RawMessage `json:"config,omitempty"`
	State   json.RawMessage            `json:"state,omitempty"`
	Deliver string                     `json:"deliver_subject,omitempty"`
	Error   *jetstream.APIError        `json:"error,omitempty"`
}

// relay passes the snapshot on piece by piece. It acks a piece once the target has it, which bounds
// what is in memory.
func relay(ctx context.Context, from, to jetstream.JetStream, name string, replicas int) error {
	pieces, err := from.Conn().SubscribeSync(from.Conn().NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = pieces.Unsubscribe() }() // It fails only once the connection has closed.
	snapshot, err := call(ctx, from, "STREAM.SNAPSHOT."+name, message{Deliver: pieces.Subject})
	if err != nil {
		return err
	}
	snapshot.Config["num_replicas"] = strconv.AppendInt(nil, int64(replicas), 10)
	restore, err := call(ctx, to, "STREAM.RESTORE."+name, snapshot)
	if err != nil {
		return err
	}
	for {
		piece, err := next(ctx, pieces)
		if err != nil {
			return err
		}
		// An empty piece ends both the snapshot and the restore.
		if err := deliver(ctx, to.Conn(), restore.Deliver, piece.Data); err != nil || len(piece.Data) == 0 {
			return err
		}
		if piece.Reply != "" {
			if err := piece.Respond(nil); err != nil {
				return err
			}
		}
	}
}

// deliver sends a piece again while nobody has received it: the servers of a cluster may learn of the
// restore's subject later than its client does.
func deliver(ctx context.Context, conn *nats.Conn, subject string, piece []byte) error {
	const tries, pause = 100, 50 * time.Millisecond
	_, err := backoff.Retry(ctx, func() (message, error) {
		reply, err := request(ctx, conn, subject, piece)
		if err != nil && !errors.Is(err, nats.ErrNoResponders) {
			err = backoff.Permanent(err)
		}
		return reply, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(pause)), backoff.WithMaxTries(tries))
	return backoff.LastError(err)
}

func next(ctx context.Context, pieces *nats.Subscription) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	piece, err := pieces.NextMsgWithContext(ctx)
	if err != nil {
		return nil, err
	}
	if status := piece.Header.Get("Status"); status != "" && status != "204" {
		return nil, fmt.Errorf("the snapshot broke off: %s %s", status, piece.Header.Get("Description"))
	}
	return piece, nil
}

func call(ctx context.Context, js jetstream.JetStream, api string, m message) (message, error) {
	data, err := json.Marshal(m)
	if err != nil {
		return m, err
	}
	return request(ctx, js.Conn(), cmp.Or(js.Options().APIPrefix, jetstream.DefaultAPIPrefix)+api, data)
}

func request(ctx context.Context, conn *nats.Conn, subject string, data []byte) (reply message, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	msg, err := conn.RequestWithContext(ctx, subject, data)
	if err == nil && len(msg.Data) > 0 {
		err = json.Unmarshal(msg.Data, &reply)
	}
	if reply.Error != nil {
		return reply, reply.Error
	}
	return reply, err
}
