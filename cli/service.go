package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// ask sends requests to the running service: the holder of the data folder, else whoever answers at --nats
// or at a --listen that was given. It returns control.ErrNoService if there is none, and then holds the
// folder if that exists.
func (a *app) ask(ctx context.Context, request func(control.Service) error) error {
	h, held := a.holdOrFind(ctx)
	if _, silent := errors.AsType[silentHolderError](held); held != nil && !silent {
		return held
	}
	server, namespace := a.settings.server, a.settings.namespace
	if h != nil {
		server, namespace = *h.Server, h.Namespace
	} else if server.URL == "" && a.settings.listenGiven {
		server.URL = localURL(a.settings.listen)
	}
	err := control.ErrNoService
	if server.URL != "" {
		err = askAt(ctx, server, namespace, request)
	}
	_, down := errors.AsType[unreachableError](err)
	switch absent := errors.Is(err, control.ErrNoService); {
	case h != nil && (absent || down):
		return fmt.Errorf("batchd %s (process %d) holds %s and does not answer: %s", h.Command, h.PID, a.folder, err.Error())
	case held != nil && (absent || down):
		return held
	case down && a.settings.server.URL == "": // Only a service listens at --listen.
		return control.ErrNoService
	}
	return err
}

// An unreachableError is for a server that may or may not have a service behind it.
type unreachableError struct{ error }

func askAt(ctx context.Context, server address, namespace string, request func(control.Service) error) error {
	client := server.client()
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
func (a *app) operate(ctx context.Context, define func() ([]job.Job, error), act func(control.Service) error) (err error) {
	if err = a.ask(ctx, act); !a.mayActAlone(err) {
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
