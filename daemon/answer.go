package daemon

import (
	"context"
	"encoding/json"
	"time"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

// An answerer keeps the control subjects answered.
type answerer struct {
	*daemon
	server *control.Server
}

func (a *answerer) open(ctx context.Context) error {
	conn, err := a.NATS.Conn(ctx)
	if err != nil {
		return err
	}
	server, err := control.Serve(conn, a.Runner.Namespace, a.Version, a.service, control.OnRefusal(func(subject string, err error) {
		a.log.Warn().Str("subject", subject).Err(err).Msg("control message refused")
	}))
	if err != nil {
		return stream.Classify(err)
	}
	a.server = server
	a.conn.Store(conn)
	return nil
}

// keepOpen tells of the connection's outages, and starts the micro service again if it ends by itself, as
// it does when its connection closes or a flood of requests overruns it.
func (a *answerer) keepOpen(ctx context.Context, fail context.CancelCauseFunc) {
	for connected := true; pause(ctx, time.Second); {
		if now := a.conn.Load().IsConnected(); now != connected {
			if connected = now; connected {
				a.log.Info().Msg("connected to NATS again")
			} else {
				a.log.Warn().Msg("lost the connection to NATS; waiting for it")
			}
		}
		if a.server.Stopped() {
			a.close()
			if err := a.retry(ctx, "NATS", a.open); err != nil {
				fail(err)
			}
		}
	}
}

// leave and close ignore errors: without a connection there is no subscription left to end.
func (a *answerer) leave() {
	if a.server != nil {
		_ = a.server.Leave()
	}
}

func (a *answerer) close() {
	if a.server != nil {
		_ = a.server.Close()
	}
}

// An announcement is the body of a message on <namespace>.events.<job>.<event>.
type announcement struct {
	Event   step.EventKind `json:"event"`
	Job     string         `json:"job"`
	Run     string         `json:"run"`
	Step    string         `json:"step,omitempty"`
	Status  string         `json:"status,omitempty"`
	Outcome string         `json:"outcome,omitempty"`
	Counts  step.Counts    `json:"counts,omitzero"`
	Error   string         `json:"error,omitempty"`
	Time    time.Time      `json:"time"`
}

func (d *daemon) onEvent(e step.Event) {
	d.observe(e)
	switch e.Kind {
	case step.RunStarted, step.RunEnded, step.StepStarted, step.StepEnded:
		d.announce(e)
	}
	if d.Runner.Hook != nil {
		d.Runner.Hook(e)
	}
}

// announce is at most once: an event never holds up a run, and the history has the truth.
func (d *daemon) announce(e step.Event) {
	conn := d.conn.Load()
	if conn == nil {
		return
	}
	a := announcement{Event: e.Kind, Job: e.Job, Run: e.Run, Step: e.Step, Status: e.Status, Outcome: e.Outcome, Counts: e.Counts, Time: time.Now().UTC()}
	if e.Err != nil {
		a.Error = e.Err.Error()
	}
	if body, err := json.Marshal(a); err == nil {
		_ = conn.Publish(d.Runner.Namespace+".events."+e.Job+"."+string(e.Kind), body)
	}
}
