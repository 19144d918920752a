// Package cluster_test runs batchd replicas as real processes on a NATS cluster of three, and breaks them.
package cluster_test

import (
	"flag"
	"os"
	"testing"
)

var (
	long = flag.Bool("long", false, "load a million messages, and judge the times of takeovers")
	seed = flag.Uint64("seed", 1, "the seed of the faults")
)

func TestMain(m *testing.M) {
	// The tests mostly wait for leases and elections, so more of them fit than there are cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
