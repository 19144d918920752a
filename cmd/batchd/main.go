// Command batchd runs batch jobs over NATS, in the foreground or as a service.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // Cron triggers name zones, and a small image has no files for them.

	"github.com/batchd/batchd/cli"
)

// version is set with -ldflags "-X main.version=v1.2.3".
var version string

func main() {
	keepMemorySmall()
	ctx, interrupt := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		interrupt()
		<-signals
		os.Exit(cli.ExitStopped) // As safe as a crash: the next start recovers.
	}()
	os.Exit(cli.Main(ctx, os.Args[1:], cli.Options{Version: version}))
}
