package cluster_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
)

// servers are the processes of a NATS cluster, or of a lone server. Each keeps its port and folder.
type servers struct {
	t         *testing.T
	binary    proctest.Binary
	urls      []string
	args      [][]string
	processes []*proctest.Process
	js        jetstream.JetStream
}

// currentServer is the server of go.mod, unless BATCHD_NATS_SERVER names another.
func currentServer(t *testing.T) proctest.Binary {
	if path := os.Getenv("BATCHD_NATS_SERVER"); path != "" {
		return proctest.Binary(path)
	}
	return proctest.Build(t, "github.com/nats-io/nats-server/v2")
}

// planServers chooses addresses and folders, and starts nothing.
func planServers(t *testing.T, binary proctest.Binary, count int) *servers {
	s := &servers{t: t, binary: binary, processes: make([]*proctest.Process, count)}
	var routes []string
	for range count {
		routes = append(routes, fmt.Sprintf("nats://127.0.0.1:%d", testenv.FreePort(t)))
	}
	for i := range count {
		port := strconv.Itoa(testenv.FreePort(t))
		args := []string{"-js", "-a", "127.0.0.1", "-p", port, "-sd", t.TempDir(), "-n", strconv.Itoa(i)}
		if count > 1 {
			args = append(args, "--cluster_name", "test", "--cluster", routes[i], "--routes", strings.Join(routes, ","))
		}
		s.urls, s.args = append(s.urls, "nats://127.0.0.1:"+port), append(s.args, args)
	}
	return s
}

func startServers(t *testing.T, count int) *servers {
	return planServers(t, currentServer(t), count).startAll()
}

func (s *servers) url() string { return strings.Join(s.urls, ",") }

func (s *servers) startAll() *servers {
	for i := range s.args {
		s.start(i)
	}
	conn, err := nats.Connect(s.url(), nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond), nats.PingInterval(time.Second))
	must(s.t, err)
	s.t.Cleanup(conn.Close)
	s.js, err = jetstream.New(conn, jetstream.WithPublishAsyncTimeout(2*time.Second))
	must(s.t, err)
	s.retry("a stream on every server", func(ctx context.Context) error {
		_, err := s.js.CreateStream(ctx, jetstream.StreamConfig{Name: "READY", Replicas: len(s.args), Storage: jetstream.MemoryStorage})
		return err
	})
	return s
}

func (s *servers) start(i int) {
	s.processes[i] = proctest.Command{Binary: s.binary}.Start(s.t, s.args[i]...)
	s.processes[i].Await("Server is ready")
}

// retry repeats a request through elections.
func (s *servers) retry(what string, request func(context.Context) error) {
	s.t.Helper()
	testenv.Eventually(s.t, what, func() bool {
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
		defer cancel()
		return request(ctx) == nil
	})
}

// leader returns the server that leads a stream, once all three have caught up and so one can be spared.
func (s *servers) leader(stream string) (leader int) {
	s.t.Helper()
	s.retry("three current replicas of "+stream, func(ctx context.Context) error {
		found, err := s.js.Stream(ctx, stream)
		if err != nil {
			return err
		}
		group := found.CachedInfo().Cluster
		if len(group.Replicas) != 2 || slices.ContainsFunc(group.Replicas, func(p *jetstream.PeerInfo) bool { return p.Offline || !p.Current }) {
			return fmt.Errorf("stream %s is short of a replica", stream)
		}
		leader, err = strconv.Atoi(group.Leader)
		return err
	})
	return leader
}
