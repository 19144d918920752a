// Package snapshot copies JetStream streams, with their consumers, from a running server to another.
package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// patience bounds the wait for one piece of a copy.
const patience = time.Minute

// Copy restores a snapshot of each stream that from keeps on disk into to, which must have none of them.
func Copy(ctx context.Context, from jetstream.JetStream, to *nats.Conn) error {
	streams := from.ListStreams(ctx)
	var names []string
	for info := range streams.Info() {
		if info.Config.Storage == jetstream.FileStorage {
			names = append(names, info.Config.Name)
		}
	}
	if err := streams.Err(); err != nil {
		return fmt.Errorf("list the streams: %w", err)
	}
	for _, name := range names {
		if err := copyStream(ctx, from.Conn(), to, name); err != nil {
			return fmt.Errorf("copy stream %s: %w", name, err)
		}
	}
	return nil
}

// A message is any request or reply of the snapshot and restore APIs.
type message struct {
	Config  json.RawMessage     `json:"config,omitempty"`
	State   json.RawMessage     `json:"state,omitempty"`
	Deliver string              `json:"deliver_subject,omitempty"`
	Error   *jetstream.APIError `json:"error,omitempty"`
}

// copyStream passes the snapshot on piece by piece. It acks a piece once the target has it, which bounds
// what is in memory.
func copyStream(ctx context.Context, from, to *nats.Conn, name string) error {
	pieces, err := from.SubscribeSync(from.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = pieces.Unsubscribe() }() // It fails only once the connection has closed.
	snapshot, err := call(ctx, from, "STREAM.SNAPSHOT."+name, message{Deliver: pieces.Subject})
	if err != nil {
		return err
	}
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
		if _, err := request(ctx, to, restore.Deliver, piece.Data); err != nil || len(piece.Data) == 0 {
			return err
		}
		if piece.Reply != "" {
			if err := piece.Respond(nil); err != nil {
				return err
			}
		}
	}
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

func call(ctx context.Context, conn *nats.Conn, api string, m message) (message, error) {
	data, err := json.Marshal(m)
	if err != nil {
		return m, err
	}
	return request(ctx, conn, jetstream.DefaultAPIPrefix+api, data)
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
