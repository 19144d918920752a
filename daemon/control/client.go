package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/batchd/batchd/job"
)

// ErrNoService is returned when no service listens on the control subjects.
var ErrNoService = errors.New("no batchd service is running")

const (
	quickReply = 15 * time.Second
	slowReply  = time.Hour
	// absence is how long a wait for a run outlasts a service that has gone away, as it does to restart.
	absence = 30 * time.Second
)

// A Client is the Service of whichever process answers on a namespace's control subjects.
type Client struct {
	conn      *nats.Conn
	namespace string
}

// NewClient returns a client on a connection that stays the caller's.
func NewClient(conn *nats.Conn, namespace string) *Client { return &Client{conn, namespace} }

// A remoteError is a Refusal that has crossed NATS.
type remoteError struct{ Refusal }

func (e *remoteError) Error() string { return e.Refusal.Error }

func (e *remoteError) Is(target error) bool {
	return e.Reason != "" && reasonOf(target).name == e.Reason
}

func ask[Reply, Body any](ctx context.Context, c *Client, timeout time.Duration, verb, name string, body Body) (reply Reply, _ error) {
	if strings.ContainsAny(name, ".*> \t\r\n") {
		return reply, fmt.Errorf("%w: %q is not the name of a job", job.ErrInvalid, name)
	}
	data, err := json.Marshal(body)
	if err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	to := subject(c.namespace, verb, name)
	msg, err := c.conn.RequestWithContext(ctx, to, data)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return reply, fmt.Errorf("%w in namespace %s", ErrNoService, c.namespace)
	case err != nil:
		return reply, fmt.Errorf("no answer on %s: %w", to, err)
	case msg.Header.Get(micro.ErrorCodeHeader) != "":
		refused := &remoteError{}
		_ = json.Unmarshal(msg.Data, &refused.Refusal) // The header will do without it.
		refused.Refusal.Error = cmp.Or(refused.Refusal.Error, msg.Header.Get(micro.ErrorHeader))
		return reply, refused
	}
	err = json.Unmarshal(msg.Data, &reply)
	return reply, err
}

// Jobs lists the jobs by name.
func (c *Client) Jobs(ctx context.Context) ([]JobInfo, error) {
	jobs := []JobInfo{}
	for after := ""; ; {
		page, err := ask[jobsPage](ctx, c, quickReply, Jobs, "", job.Page{After: after})
		if jobs, after = append(jobs, page.Jobs...), page.Next; err != nil || after == "" {
			return jobs, err
		}
	}
}

// Start starts or resumes a run.
func (c *Client) Start(ctx context.Context, name string, req StartRequest) (job.Run, error) {
	wait := req.Wait
	req.Wait = false
	run, err := ask[job.Run](ctx, c, quickReply, Start, name, req)
	if refused, ok := errors.AsType[*remoteError](err); ok && refused.Run != nil {
		run = *refused.Run
	}
	if err != nil || !wait {
		return run, err
	}
	return c.await(ctx, run)
}

// await polls, because a request that waits would be lost with the process that holds it.
func (c *Client) await(ctx context.Context, run job.Run) (job.Run, error) {
	heard := time.Now()
	for pause := time.Millisecond; run.Status.Going() || run.Interrupted; pause = min(pause*3/2, 250*time.Millisecond) {
		select {
		case <-ctx.Done():
			return run, context.Cause(ctx)
		case <-time.After(pause):
		}
		now, err := c.Status(ctx, run.Job, RunRequest{Run: run.ID})
		if err == nil {
			run = now
		}
		if err == nil && !run.Interrupted {
			heard = time.Now()
		} else if errors.Is(err, job.ErrNotFound) || c.conn.IsClosed() || time.Since(heard) > absence {
			return run, err
		}
	}
	return run, nil
}

// Stop stops a run.
func (c *Client) Stop(ctx context.Context, name string, req RunRequest) (job.Run, error) {
	return ask[job.Run](ctx, c, slowReply, Stop, name, req)
}

// Abandon gives a run up.
func (c *Client) Abandon(ctx context.Context, name string, req RunRequest) (job.Run, error) {
	return ask[job.Run](ctx, c, slowReply, Abandon, name, req)
}

// Status returns a run.
func (c *Client) Status(ctx context.Context, name string, req RunRequest) (job.Run, error) {
	run, err := ask[job.Run](ctx, c, quickReply, Status, name, RunRequest{Run: req.Run})
	if err != nil || !req.Wait {
		return run, err
	}
	return c.await(ctx, run)
}

// Runs returns a page of history.
func (c *Client) Runs(ctx context.Context, name string, page job.Page) (RunsPage, error) {
	return ask[RunsPage](ctx, c, quickReply, Runs, name, page)
}

// Skipped returns a page of skipped items.
func (c *Client) Skipped(ctx context.Context, name string, req SkippedRequest) (SkippedPage, error) {
	return ask[SkippedPage](ctx, c, quickReply, Skipped, name, req)
}

// Replay replays, previews or dismisses skipped items.
func (c *Client) Replay(ctx context.Context, name string, req ReplayRequest) (ReplayReply, error) {
	wait := req.Wait
	req.Wait = false
	reply, err := ask[ReplayReply](ctx, c, slowReply, Replay, name, req)
	if err == nil && wait && reply.Run != nil {
		*reply.Run, err = c.await(ctx, *reply.Run)
	}
	return reply, err
}

// Seek moves a stream step.
func (c *Client) Seek(ctx context.Context, name string, seek job.Seek) (job.Run, error) {
	return ask[job.Run](ctx, c, slowReply, Seek, name, seek)
}

// Backup writes a copy of the service's data folder to a new folder on its machine.
func (c *Client) Backup(ctx context.Context, dir string) error {
	_, err := ask[backupRequest](ctx, c, slowReply, Backup, "", backupRequest{Dir: dir})
	return err
}
