// Command crasher is batchd with a hook that kills its own process with SIGKILL, on passing the point
// of the commit rule named by CRASH_AT for the CRASH_AFTER-th time.
package main

import (
	"context"
	"log"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/step"
)

func main() {
	point := step.EventKind(os.Getenv("CRASH_AT"))
	after, err := strconv.ParseInt(os.Getenv("CRASH_AFTER"), 10, 64)
	if err != nil {
		log.Fatal(err)
	}
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		log.Fatal(err)
	}
	var passed atomic.Int64
	os.Exit(cli.Main(context.Background(), os.Args[1:], cli.Options{Hook: func(e step.Event) {
		if e.Kind == point && passed.Add(1) >= after {
			_ = self.Signal(syscall.SIGKILL) // A process may always signal itself.
			select {}
		}
	}}))
}
