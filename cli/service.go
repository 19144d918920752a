package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// ask sends requests to the running service: the holder of the data folder, else whoever answers at --nats
// or at a --listen that was given. It returns control.ErrNoService if there is none, and then holds the
// folder if that exists.
func (a *app) ask(ctx context.Context, request func(control.Service) error, opts ...nats.Option) error {
	for deadline := time.Now().Add(holderWait); ; {
		h, held := a.holdOrFind(ctx)
		if _, silent := errors.AsType[silentHolderError](held); held != nil && !silent {
			return held
		}
		if h == nil {
			err := a.askByFlags(ctx, request, opts)
			if held != nil && unanswered(err) {
				return held
			}
			return err
		}
		// A holder that is ending is about to leave the folder to this command.
		err := askAt(ctx, *h.Server, h.Namespace, request, opts)
		if !unanswered(err) && (h.Command == "serve" || !errors.Is(err, nats.ErrConnectionClosed)) {
			return err
		}
		if time.Now().After(deadline) || pause(ctx, 50*time.Millisecond) != nil {
			hint := map[string]string{"serve": "; its web page and its log work without NATS"}[h.Command]
			return fmt.Errorf("batchd %s (process %d) holds %s and does not answer: %s%s", h.Command, h.PID, a.folder, err.Error(), hint)
		}
	}
}

func (a *app) askByFlags(ctx context.Context, request func(control.Service) error, opts []nats.Option) error {
	if server := a.settings.server; server.URL != "" {
		return askAt(ctx, server, a.settings.namespace, request, opts)
	}
	if a.settings.listenGiven {
		// Only a service listens there, so a server that is down is a service that is not running.
		if err := askAt(ctx, a.settings.listener(), a.settings.namespace, request, opts); !unanswered(err) {
			return err
		}
	}
	return control.ErrNoService
}

// unanswered reports whether a request has reached no service.
func unanswered(err error) bool {
	_, down := errors.AsType[unreachableError](err)
	return down || errors.Is(err, control.ErrNoService)
}

// An unreachableError is for a server that may or may not have a service behind it.
type unreachableError struct{ error }

func askAt(ctx context.Context, server address, namespace string, request func(control.Service) error, opts []nats.Option) error {
	client := server.client(opts...)
	defer client.Close()
	conn, err := client.Conn(ctx)
	if step.ClassOf(err) == step.ClassOutage {
		return unreachableError{err}
	} else if err != nil {
		return err
	}
	return request(control.NewClient(conn, namespace))
}

// operate gives act the running service, or else the state itself with the jobs that define returns.
// It does not reconnect: an answer that was lost with the connection would be awaited in vain.
func (a *app) operate(ctx context.Context, define func() ([]job.Job, error), act func(control.Service) error) (err error) {
	if err = a.ask(ctx, act, nats.NoReconnect()); !a.mayActAlone(err) {
		return err
	}
	var jobs []job.Job
	if define != nil {
		if jobs, err = define(); err != nil {
			return err
		}
	}
	runner, err := a.openRunner(ctx, jobs...)
	if err != nil {
		return err
	}
	if err = act(control.Local{Runner: runner}); errors.Is(err, job.ErrNotFound) && a.stateless() {
		return fmt.Errorf("%w: %s", err, a.nowhere())
	}
	return err
}

// mayActAlone reports whether an error of ask leaves the state to this command. A folder that it holds has
// no service, so NATS being down is then no reason to give up.
func (a *app) mayActAlone(err error) bool {
	if _, down := errors.AsType[unreachableError](err); down && a.unlock != nil {
		a.screen.Note("%s; using %s alone", a.settings.conceal(err.Error()), a.folder)
		return true
	}
	return errors.Is(err, control.ErrNoService)
}

// operateOn is operate for an act on one job that needs only its history.
func (a *app) operateOn(ctx context.Context, ref string, act func(service control.Service, name string) error) error {
	name, err := nameOf(ref)
	if err != nil {
		return err
	}
	return a.operate(ctx, nil, func(service control.Service) error { return act(service, name) })
}

// stateless reports whether the command, having found no service, has no stored state to look at either.
func (a *app) stateless() bool { return a.unlock == nil && !a.settings.shared() }

func (a *app) nowhere() string {
	return fmt.Sprintf("no service was found, and %s is no data folder (check --data, --nats and --namespace)", a.folder)
}
