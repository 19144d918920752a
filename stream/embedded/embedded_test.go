package embedded

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func start(t *testing.T, o Options) *Server {
	t.Helper()
	s, err := Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func connect(t *testing.T, s *Server) jetstream.JetStream {
	t.Helper()
	conn, err := s.Connect()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	return js
}

func TestFolderIsPrivateLockedAndKept(t *testing.T) {
	o := Options{Dir: filepath.Join(t.TempDir(), "data", "nats")}
	first := start(t, o)
	if _, err := connect(t, first).CreateStream(t.Context(), jetstream.StreamConfig{Name: "KEPT"}); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(o.Dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Fatalf("folder: %v, %v", info, err)
	}
	if _, err := Start(o); !errors.Is(err, ErrLocked) {
		t.Fatalf("a second server: %v", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := connect(t, start(t, o)).Stream(t.Context(), "KEPT"); err != nil {
		t.Fatal(err)
	}
}

func TestDefaultsAreNoListenerAndSyncedWrites(t *testing.T) {
	s := start(t, Options{Dir: t.TempDir()})
	if s.URL() != "" || !s.nats.JetStreamConfig().SyncAlways {
		t.Fatalf("URL %q, %+v", s.URL(), s.nats.JetStreamConfig())
	}
	s = start(t, Options{Dir: t.TempDir(), Listen: ":0", Sync: time.Second})
	if config := s.nats.JetStreamConfig(); !strings.HasPrefix(s.URL(), "nats://127.0.0.1:") || config.SyncAlways || config.SyncInterval != time.Second {
		t.Fatalf("URL %q, %+v", s.URL(), config)
	}
}

func TestUnsafeOptionsAreRefused(t *testing.T) {
	for _, c := range []struct {
		Options
		want string
	}{
		{Options{Listen: "0.0.0.0:4222"}, "set a token"},
		{Options{Listen: "[::]:4222"}, "set a token"},
		{Options{Listen: "batchd:4222"}, "set a token"},
		{Options{Listen: "4222"}, "write host:port"},
		{Options{User: "ann"}, "with a password"},
		{Options{Sync: -1}, "negative"},
	} {
		c.Dir = t.TempDir()
		if _, err := c.settings(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c.Options, err)
		}
	}
}

func TestCredentialsAreRequiredOfOutsideClients(t *testing.T) {
	for _, o := range []Options{{Token: "t0ken"}, {User: "ann", Password: "pw"}} {
		o.Dir, o.Listen = t.TempDir(), "127.0.0.1:0"
		s := start(t, o)
		connect(t, s)
		if _, err := nats.Connect(s.URL()); !errors.Is(err, nats.ErrAuthorization) {
			t.Fatalf("without credentials: %v", err)
		}
		conn, err := nats.Connect(s.URL(), nats.Token(o.Token), nats.UserInfo(o.User, o.Password))
		if err != nil {
			t.Fatal(err)
		}
		conn.Close()
	}
}

func TestPortInUseIsAnErrorThatLeavesTheFolderFree(t *testing.T) {
	taken := strings.TrimPrefix(start(t, Options{Dir: t.TempDir(), Listen: ":0"}).URL(), "nats://")
	dir := t.TempDir()
	if _, err := Start(Options{Dir: dir, Listen: taken}); err == nil || !strings.Contains(err.Error(), taken) {
		t.Fatalf("got %v", err)
	}
	start(t, Options{Dir: dir})
}

func TestHealthCoversJetStream(t *testing.T) {
	s := start(t, Options{Dir: t.TempDir()})
	if err := s.Health(); err != nil {
		t.Fatal(err)
	}
	if err := s.nats.DisableJetStream(); err != nil {
		t.Fatal(err)
	}
	if err := s.Health(); err == nil || !strings.Contains(err.Error(), "JetStream") {
		t.Fatalf("got %v", err)
	}
}
