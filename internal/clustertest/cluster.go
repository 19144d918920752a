// Package clustertest runs a NATS cluster of three servers for a test.
package clustertest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/testenv"
)

// A Cluster holds its servers by name.
type Cluster map[string]*natstest.Server

// Start returns a cluster that is ready for streams of three replicas.
func Start(t testing.TB) Cluster {
	t.Helper()
	ports := []int{testenv.FreePort(t), testenv.FreePort(t), testenv.FreePort(t)}
	routes := fmt.Sprintf("nats://127.0.0.1:%d,nats://127.0.0.1:%d,nats://127.0.0.1:%d", ports[0], ports[1], ports[2])
	c := Cluster{}
	for i, port := range ports {
		name := fmt.Sprint("n", i)
		c[name] = natstest.Start(t, func(o *server.Options) {
			o.ServerName, o.Routes = name, server.RoutesFromStr(routes)
			o.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port}
		})
	}
	js := c["n0"].JetStream()
	testenv.Eventually(t, "a cluster that places three replicas", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "READY", Replicas: 3, Storage: jetstream.MemoryStorage})
		return err == nil
	})
	return c
}

// URL returns the addresses of all servers.
func (c Cluster) URL() string {
	var urls []string
	for _, s := range c {
		urls = append(urls, s.URL())
	}
	return strings.Join(urls, ",")
}

// StopLeader stops the server that leads a stream.
func (c Cluster) StopLeader(t testing.TB, js jetstream.JetStream, stream string) {
	t.Helper()
	testenv.Eventually(t, "a leader of "+stream, func() bool {
		found, err := js.Stream(t.Context(), stream)
		if err != nil || found.CachedInfo().Cluster.Leader == "" {
			return false
		}
		c[found.CachedInfo().Cluster.Leader].Stop()
		return true
	})
}
