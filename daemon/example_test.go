package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batchd/batchd/daemon"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/file"
	"github.com/batchd/batchd/stream"
	"github.com/batchd/batchd/stream/embedded"
)

// A control message starts a job that deletes files older than 7 days.
func Example_cleanup() {
	const day = 24 * time.Hour
	dir := orPanic(os.MkdirTemp("", "cleanup"))
	defer os.RemoveAll(dir)
	logs := filepath.Join(dir, "logs")
	cleanup := job.Job{Name: "cleanup", Steps: []step.Step{
		step.Tasklet("tidy", file.Cleanup{Dir: logs, OlderThan: 7 * day}.Call),
	}}

	server := orPanic(embedded.Start(embedded.Options{Dir: filepath.Join(dir, "nats")}))
	defer server.Close()
	client := stream.NewClient(func(context.Context) (*nats.Conn, error) { return server.Connect() })
	defer client.Close()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	operate := func() {
		defer stop()
		service := control.NewClient(orPanic(client.Conn(ctx)), "batchd")
		clean := func() {
			// This is a request to batchd.start.cleanup, which any NATS client can send.
			run := orPanic(service.Start(ctx, "cleanup", control.StartRequest{Wait: true}))
			fmt.Printf("%s, deleted %s\n", run.Status, run.Step("tidy").Result["deleted"])
		}
		clean() // The folder is missing.
		for name, age := range map[string]time.Duration{"new.log": 6 * day, "old.log": 8 * day, "older.log": 30 * day} {
			writeAged(filepath.Join(logs, name), age)
		}
		clean()
		fmt.Println(orPanic(os.ReadDir(logs)))
	}
	err := daemon.Serve(ctx, daemon.Options{Store: kv.Memory(), NATS: client, Jobs: []job.Job{cleanup}, Ready: func() { go operate() }})
	if err != nil {
		panic(err)
	}
	// Output:
	// COMPLETED, deleted 0
	// COMPLETED, deleted 2
	// [- new.log]
}

func writeAged(path string, age time.Duration) {
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, nil, 0o666), os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	if err != nil {
		panic(err)
	}
}

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
