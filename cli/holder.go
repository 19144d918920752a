package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/batchd/batchd/cli/internal/folder"
)

// A holder is the process that has the data folder, as it describes itself to other commands. One that
// only looks holds the folder briefly, and leaves no description.
type holder struct {
	PID     int    `json:"pid"`
	Command string `json:"command"`
	// Server is where the process answers control requests in Namespace, once it does.
	Server    *address `json:"server,omitempty"`
	Namespace string   `json:"namespace"`
}

// holderWait is how long a command waits for another to let go of the folder, or to begin to answer.
const holderWait = 5 * time.Second

// announce tells other commands that this one holds the folder, and where it answers if it does.
func (a *app) announce(command string, server *address) error {
	return folder.Write(a.folder, folder.Holder, holder{os.Getpid(), command, server, a.settings.namespace})
}

// hold takes the data folder for a command, and creates it if need be.
func (a *app) hold(ctx context.Context, command string) error {
	if a.unlock == nil {
		if other, err := a.holdUntil(ctx, anyHolder); err != nil {
			return err
		} else if other != nil {
			return a.heldError(other)
		}
	}
	return a.announce(command, nil)
}

// holdOrFind returns the holder of the data folder if it answers requests. With no holder it takes the
// folder itself, unless that does not exist.
func (a *app) holdOrFind(ctx context.Context) (*holder, error) {
	if a.settings.shared() || !a.folder.Exists() {
		return nil, nil
	}
	return a.holdUntil(ctx, func(h *holder) bool {
		if h.Server == nil && !a.folder.Has(folder.Knock) {
			_ = folder.Write(a.folder, folder.Knock, os.Getpid()) // Without it the wait runs out, and says so.
		}
		return h.Server != nil
	})
}

// onKnock calls answer once another command wants to reach this one, which until then needs no listener.
func (a *app) onKnock(answer func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		for pause(ctx, 100*time.Millisecond) == nil {
			if a.folder.Has(folder.Knock) {
				answer()
				return
			}
		}
	})
	a.atExit(func() error { cancel(); watching.Wait(); return nil })
}

// holdUntil tries for the folder until it has it, or finds a holder that ends the wait. The description of
// a holder counts only while the lock is taken, so one that a crash has left misleads nobody.
func (a *app) holdUntil(ctx context.Context, found func(*holder) bool) (*holder, error) {
	for deadline := time.Now().Add(holderWait); ; {
		unlock, err := a.folder.Lock()
		if !errors.Is(err, folder.ErrHeld) {
			a.unlock = unlock
			return nil, err
		}
		other, err := folder.Read[holder](a.folder, folder.Holder)
		if err != nil || other != nil && found(other) {
			return other, err
		}
		if time.Now().After(deadline) {
			return nil, silentHolderError{a.heldError(other)}
		}
		if err := pause(ctx, 20*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func anyHolder(*holder) bool { return true }

// A silentHolderError is for a folder whose holder neither lets go nor answers.
type silentHolderError struct{ error }

func (a *app) heldError(h *holder) error {
	by, way := "another batchd", "wait for it to end"
	if h != nil {
		by = fmt.Sprintf("batchd %s (process %d)", h.Command, h.PID)
		if h.Command == "serve" && h.Server != nil {
			way = "send it jobs with `batchd start`, stop it"
		} else if h.Command == "serve" {
			way = "see its log for what it is waiting for, stop it"
		}
	}
	return fmt.Errorf("the data folder %s is in use by %s: %s, or choose another folder with --data", a.folder, by, way)
}

// localURL returns the URL by which this machine reaches a listener at host:port.
func localURL(listen string) string {
	host, port, err := net.SplitHostPort(strings.TrimPrefix(listen, "nats://"))
	if err != nil {
		return listen
	}
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	return "nats://" + net.JoinHostPort(host, port)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
