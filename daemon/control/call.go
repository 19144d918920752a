package control

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// The verbs. All but Jobs and Backup are about one job.
const (
	Jobs    = "jobs"
	Start   = "start"
	Stop    = "stop"
	Abandon = "abandon"
	Status  = "status"
	Runs    = "runs"
	Skipped = "skipped"
	Replay  = "replay"
	Seek    = "seek"
	Backup  = "backup"
)

// A Request is a verb with its JSON body, which may be empty.
type Request struct {
	Verb, Job string
	Body      []byte
	// By names the way in which the request came, for the history.
	By string
	// MaxReply is the most bytes that the reply may have.
	MaxReply int
}

// Call answers a request in JSON. With an error, the reply is a [Refusal].
func Call(ctx context.Context, s Service, req Request) ([]byte, error) {
	finish, _ := accept(ctx, s, req)
	return finish()
}

// A Refusal is the body of an error reply.
type Refusal struct {
	Error string `json:"error"`
	// Reason names the error for programs: not_found, invalid, finished, not_restartable, conflict or busy.
	Reason string `json:"reason,omitempty"`
	// Run is the run that stands in the way of a start.
	Run *job.Run `json:"run,omitempty"`
}

type reason struct {
	err  error
	name string
	code int
}

func reasons() []reason {
	return []reason{
		{job.ErrNotFound, "not_found", http.StatusNotFound},
		{job.ErrInvalid, "invalid", http.StatusBadRequest},
		{job.ErrFinished, "finished", http.StatusConflict},
		{job.ErrNotRestartable, "not_restartable", http.StatusConflict},
		{job.ErrConflict, "conflict", http.StatusConflict},
		{job.ErrBusy, "busy", http.StatusServiceUnavailable},
	}
}

func reasonOf(err error) reason {
	for _, r := range reasons() {
		if errors.Is(err, r.err) {
			return r
		}
	}
	if step.ClassOf(err) == step.ClassOutage {
		return reason{code: http.StatusServiceUnavailable}
	}
	return reason{code: http.StatusInternalServerError}
}

// Code returns the HTTP status that stands for an error, which is also its code on NATS.
func Code(err error) int { return reasonOf(err).code }

// accept does the part of a request that must keep its order among others, and returns the rest. slow says
// that the rest may take long.
func accept(ctx context.Context, s Service, req Request) (finish func() ([]byte, error), slow bool) {
	var answer func() (reply, error)
	err := step.Guard(func() (err error) { answer, slow, err = route(ctx, s, req); return err })
	return func() (body []byte, _ error) {
		var r reply
		if err == nil {
			err = step.Guard(func() (err error) { r, err = answer(); return err })
		}
		if err == nil {
			if body, err = fit(r, req.MaxReply); err == nil {
				return body, nil
			}
		}
		refusal := &Refusal{Error: err.Error(), Reason: reasonOf(err).name}
		if about, ok := r.(*runReply); ok && about.ID != "" {
			refusal.Run = &about.Run
		}
		body, _ = fit(refusal, req.MaxReply)
		return body, err
	}, slow
}

func route(ctx context.Context, s Service, req Request) (answer func() (reply, error), slow bool, err error) {
	name := req.Job
	switch req.Verb {
	case Start:
		return startNow(ctx, s, req)
	case Status:
		body, err := decode[RunRequest](req.Body)
		return func() (reply, error) { return ofRun(s.Status(ctx, name, body)) }, body.Wait, err
	case Stop:
		return later(req, true, func(body RunRequest) (reply, error) { return ofRun(s.Stop(ctx, name, body)) })
	case Abandon:
		return later(req, true, func(body RunRequest) (reply, error) { return ofRun(s.Abandon(ctx, name, body)) })
	case Seek:
		return later(req, true, func(body seekRequest) (reply, error) {
			return ofRun(s.Seek(ctx, name, job.Seek{To: string(body.To), Step: body.Step, Params: texts(body.Params), By: cmp.Or(body.By, req.By)}))
		})
	case Jobs:
		return later(req, false, func(page job.Page) (reply, error) {
			jobs, err := s.Jobs(ctx)
			return &jobsPage{Jobs: slices.DeleteFunc(jobs, func(j JobInfo) bool { return j.Name <= page.After })}, err
		})
	case Runs:
		return later(req, false, func(page job.Page) (reply, error) {
			runs, err := s.Runs(ctx, name, page)
			return &runs, err
		})
	case Skipped:
		body, err := decode[SkippedRequest](req.Body)
		return func() (reply, error) {
			items, err := s.Skipped(ctx, name, body)
			return &items, err
		}, body.Match != "" || body.Pattern != "", err
	case Replay:
		return later(req, true, func(body ReplayRequest) (reply, error) {
			body.By = cmp.Or(body.By, req.By)
			replayed, err := s.Replay(ctx, name, body)
			return &replayed, err
		})
	case Backup:
		return later(req, true, func(body backupRequest) (reply, error) { return &body, s.Backup(ctx, body.Dir) })
	}
	return nil, false, fmt.Errorf("verb %q: %w", req.Verb, job.ErrNotFound)
}

// startNow starts the run at once, so that runs queue in the order of their requests.
func startNow(ctx context.Context, s Service, req Request) (answer func() (reply, error), slow bool, _ error) {
	body, err := decode[StartRequest](req.Body)
	if err != nil {
		return nil, false, err
	}
	wait := body.Wait
	body.Wait, body.By = false, cmp.Or(body.By, req.By)
	run, err := s.Start(ctx, req.Job, body)
	if err == nil && wait {
		return func() (reply, error) { return ofRun(s.Status(ctx, req.Job, RunRequest{Run: run.ID, Wait: true})) }, true, nil
	}
	return func() (reply, error) { return ofRun(run, err) }, false, nil
}

func later[Body any](req Request, slow bool, answer func(Body) (reply, error)) (func() (reply, error), bool, error) {
	body, err := decode[Body](req.Body)
	return func() (reply, error) { return answer(body) }, slow, err
}

// maxRequest is far above what parameters may add up to.
const maxRequest = 1 << 20

// decode refuses unknown keys: a misspelt "run" would otherwise stop the wrong run.
func decode[Body any](data []byte) (body Body, err error) {
	switch {
	case len(data) > maxRequest:
		err = errors.New("it is larger than 1 MiB")
	case len(bytes.TrimSpace(data)) > 0:
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		if err = decoder.Decode(&body); err == nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
			err = errors.New("there is more after its JSON object")
		}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok { // Its own words are of Go's types.
		key := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		err = fmt.Errorf("%s cannot be this JSON %s", cmp.Or(key, "it"), wrong.Value)
	} else if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("it is not JSON: %w", err)
	}
	if err != nil {
		return body, fmt.Errorf("%w: the body: %w", job.ErrInvalid, err)
	}
	return body, nil
}
