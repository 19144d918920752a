package snapshot

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
)

func TestCopyWaitsUntilTheRestoreSubjectIsKnown(t *testing.T) {
	from, to := natstest.Start(t), natstest.Start(t)
	original := from.CreateStream(jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders"}})
	from.Publish("orders", "1", "2", "3")

	// Requests under "far." reach the server, but its restore subject does so late, as from another node.
	conn := to.Conn()
	var forward func(subject, target string)
	forward = func(subject, target string) {
		_, err := conn.Subscribe(subject, func(m *nats.Msg) {
			answer, err := conn.Request(target+strings.TrimPrefix(m.Subject, strings.TrimSuffix(subject, ">")), m.Data, patience)
			if err != nil {
				return // The copy then fails.
			}
			var reply message
			if json.Unmarshal(answer.Data, &reply) == nil && reply.Deliver != "" {
				answer.Data = bytes.Replace(answer.Data, []byte(reply.Deliver), []byte("late"), 1)
				time.AfterFunc(100*time.Millisecond, func() { forward("late", reply.Deliver) })
			}
			_ = m.Respond(answer.Data)
		})
		if err != nil {
			t.Error(err)
		}
	}
	forward("far.>", jetstream.DefaultAPIPrefix)
	far, err := jetstream.NewWithAPIPrefix(conn, "far.")
	if err == nil {
		err = CopyStream(t.Context(), from.JetStream(), far, original.CachedInfo(), 1)
	}
	if err != nil {
		t.Fatal(err)
	}
	if copied, err := far.Stream(t.Context(), "ORDERS"); err != nil || copied.CachedInfo().State.Msgs != 3 {
		t.Errorf("the copy is %+v, %v", copied, err)
	}
}
