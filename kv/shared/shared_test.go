package shared

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/kvtest"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, js jetstream.JetStream, bucket string) *store {
	t.Helper()
	opened, err := Open(t.Context(), js, bucket)
	must(t, err)
	t.Cleanup(func() { _ = opened.Close() })
	return opened.(*store)
}

func put(t *testing.T, s kv.Store, key string, value []byte) kv.Revision {
	t.Helper()
	revision, err := s.Put(t.Context(), key, value, kv.Any)
	must(t, err)
	return revision
}

func listed(t *testing.T, s kv.Store, prefix string) string {
	t.Helper()
	var entries []string
	for entry, err := range s.List(t.Context(), kv.Range{Prefix: prefix}) {
		must(t, err)
		entries = append(entries, entry.Key+"="+string(entry.Value))
	}
	return strings.Join(entries, " ")
}

func parts(t *testing.T, s *store) int {
	t.Helper()
	keys, _, err := s.keys(t.Context(), partsPrefix+".>")
	must(t, err)
	return len(keys)
}

func TestKeepsTheContract(t *testing.T) {
	kvtest.Run(t, func(t *testing.T) kv.Store { return open(t, natstest.Start(t).JetStream(), "state") })
}

func TestWorksThroughADomain(t *testing.T) {
	srv := natstest.Start(t, func(o *server.Options) { o.JetStreamDomain = "hub" })
	js, err := jetstream.NewWithAPIPrefix(srv.Conn(), "$JS.hub.API.")
	must(t, err)
	s := open(t, js, "state")
	put(t, s, "a.k", []byte("v"))
	if got := listed(t, s, "a"); got != "a.k=v" {
		t.Errorf("listed %q", got)
	}
}

func TestListSeesOtherProcessesAtOnceAndCostsOneRequestWhenIdle(t *testing.T) {
	srv := natstest.Start(t)
	js := srv.JetStream()
	reader, writer := open(t, js, "state"), open(t, srv.JetStream(), "state")
	put(t, writer, "a.1", []byte("x"))
	put(t, writer, "a.2", []byte("y"))
	if got := listed(t, reader, "a"); got != "a.1=x a.2=y" {
		t.Fatalf("listed %q", got)
	}
	must(t, writer.Delete(t.Context(), "a.1", kv.Any))
	put(t, writer, "a.2", []byte("z"))
	put(t, writer, "a.3", nil)
	put(t, writer, "b.1", nil)
	if got := listed(t, reader, "a"); got != "a.2=z a.3=" {
		t.Fatalf("after changes, listed %q", got)
	}

	const lists, sweep = 50, 2
	before := js.Conn().Stats().OutMsgs
	for range lists {
		listed(t, reader, "a")
	}
	if requests := js.Conn().Stats().OutMsgs - before; requests > lists+sweep {
		t.Errorf("%d lists took %d requests", lists, requests)
	}

	for i := range maxChanges + 10 {
		put(t, writer, "a.n"+strconv.Itoa(i), nil)
	}
	must(t, writer.Delete(t.Context(), "a.2", kv.Any))
	if got := strings.Fields(listed(t, reader, "a")); len(got) != maxChanges+11 || got[0] != "a.3=" {
		t.Errorf("after many changes, listed %d entries from %s", len(got), got[0])
	}
}

func TestDeleteMarkersExpire(t *testing.T) {
	s := open(t, natstest.Start(t).JetStream(), "state")
	must(t, s.Delete(t.Context(), "a.k", put(t, s, "a.k", nil)))
	marker, err := s.last(t.Context(), "a.k")
	must(t, err)
	if ttl := marker.Header.Get(jetstream.MsgTTLHeader); ttl != markerLife.String() {
		t.Fatalf("the marker has TTL %q", ttl)
	}

	marker.Header.Set(jetstream.MsgTTLHeader, "1s")
	_, err = s.write(t.Context(), "a.k", marker.Header, nil, kv.Absent)
	must(t, err)
	testenv.Eventually(t, "an empty bucket", func() bool {
		_, info, err := s.keys(t.Context(), ">")
		return err == nil && info.State.Msgs == 0
	})
	_, err = s.Put(t.Context(), "a.k", nil, kv.Absent)
	must(t, err)
}

func TestReadersSeeLargeValuesWhole(t *testing.T) {
	srv := natstest.Start(t, func(o *server.Options) { o.MaxPayload = 8 << 10 })
	s := open(t, srv.JetStream(), "state")
	const size = 30 << 10
	put(t, s, "a.k", make([]byte, size))
	done := make(chan struct{})
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		defer close(done)
		for i := range 40 {
			if _, err := s.Put(t.Context(), "a.k", bytes.Repeat([]byte{byte(i)}, size), kv.Any); err != nil {
				t.Error(err)
			}
		}
	})
	for reading := true; reading; {
		select {
		case <-done:
			reading = false
		default:
		}
		entry, err := s.Get(t.Context(), "a.k")
		must(t, err)
		if bytes.Count(entry.Value, entry.Value[:1]) != size {
			t.Fatal("read a mix of two values")
		}
	}
	if got := parts(t, s); got != 8 {
		t.Errorf("%d parts are left, want the 8 of the last value", got)
	}
}

func TestPartsThatNoKeyNamesAreRemoved(t *testing.T) {
	s := open(t, natstest.Start(t).JetStream(), "state")
	large := make([]byte, 2*maxPartSize)
	for _, key := range []string{"a.kept", "a.deleted", "a.replaced"} {
		put(t, s, key, large)
	}
	if _, err := s.Put(t.Context(), "a.kept", large, kv.Absent); !errors.Is(err, kv.ErrConflict) {
		t.Fatalf("got %v, want a conflict", err)
	}
	must(t, s.Delete(t.Context(), "a.deleted", kv.Any))
	put(t, s, "a.replaced", nil)

	if got := strings.Count(listed(t, s, ""), "="); got != 2 {
		t.Errorf("listed %d keys in all, want 2 and no parts", got)
	}
	must(t, s.sweep(t.Context(), partsGrace))
	if got := parts(t, s); got != 6 {
		t.Errorf("%d parts within the grace, want 6", got)
	}
	must(t, s.sweep(t.Context(), 0))
	entry, err := s.Get(t.Context(), "a.kept")
	must(t, err)
	if got := parts(t, s); got != 2 || len(entry.Value) != len(large) {
		t.Errorf("%d parts and %d bytes after the grace, want the one whole value", got, len(entry.Value))
	}
}

func TestRefusesBucketsItCannotTrust(t *testing.T) {
	srv := natstest.Start(t)
	js := srv.JetStream()
	_, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "foreign"})
	must(t, err)
	config := open(t, js, "later").stream.CachedInfo().Config
	config.Metadata = map[string]string{formatName: "2"}
	_, err = js.UpdateStream(t.Context(), config)
	must(t, err)
	for bucket, want := range map[string]string{"foreign": "did not create", "later": "upgrade batchd", "a.>": "only letters"} {
		if _, err := Open(t.Context(), js, bucket); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", bucket, err, want)
		}
	}
	if _, err := open(t, js, "state").Get(t.Context(), "a.*"); err == nil || errors.Is(err, kv.ErrNotFound) {
		t.Errorf("a wildcard as a key gave %v", err)
	}
}

func TestRefusesAnOldServer(t *testing.T) {
	js := natstest.StartProgram(t, testenv.Program(t, "nats-server", "/usr/sbin")).JetStream()
	version := js.Conn().ConnectedServerVersion()
	if !strings.HasPrefix(version, "2.9.") && !strings.HasPrefix(version, "2.10.") {
		t.Skipf("the installed nats-server is %s, and this needs one before 2.11", version)
	}
	if _, err := Open(t.Context(), js, "state"); err == nil || !strings.Contains(err.Error(), "2.11 or later") {
		t.Errorf("got %v, want the version needed", err)
	}
}

func TestLostConnectionIsAnOutage(t *testing.T) {
	srv := natstest.Start(t)
	js := srv.JetStream()
	s := open(t, js, "state")
	js.Conn().Close()
	_, getErr := s.Get(t.Context(), "a.k")
	_, putErr := s.Put(t.Context(), "a.k", nil, kv.Absent)
	if step.ClassOf(getErr) != step.ClassOutage || step.ClassOf(putErr) != step.ClassOutage {
		t.Errorf("got %v and %v, want outages", getErr, putErr)
	}
}
