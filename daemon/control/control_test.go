package control_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

const maxPayload = 16 << 10

func serve(t *testing.T, jobs ...job.Job) (*nats.Conn, *control.Client) {
	t.Helper()
	conn := natstest.Start(t, func(o *server.Options) { o.MaxPayload = maxPayload }).Conn()
	s, err := control.Serve(conn, "batchd", "v1.2.3-0.dev", control.Local{Runner: batchtest.New(t).Runner(jobs...)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return conn, control.NewClient(conn, "batchd")
}

func request(t *testing.T, conn *nats.Conn, subject, body string) *nats.Msg {
	t.Helper()
	msg, err := conn.Request(subject, []byte(body), time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	return msg
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tasklet(name string, call step.TaskletFunc, params ...job.Param) job.Job {
	return job.Job{Name: name, Params: params, Steps: []step.Step{step.Tasklet("only", call)}}
}

func echo() job.Job {
	return tasklet("echo", func(_ context.Context, x *step.Execution) (step.Repeat, error) {
		return step.Finished, step.Key[string]("n").Set(x.Result, x.Params["n"].Text)
	}, job.Param{Name: "n", Type: step.IntParam})
}

func TestStartWaitsAndKeepsTheDigitsOfANumber(t *testing.T) {
	conn, _ := serve(t, echo())
	var run job.Run
	reply := request(t, conn, "batchd.start.echo", `{"params":{"n":9007199254740993},"wait":true}`)
	if err := json.Unmarshal(reply.Data, &run); err != nil || run.Status != job.Completed || string(run.Steps[0].Result["n"]) != `"9007199254740993"` {
		t.Fatalf("got %s, %v", reply.Data, err)
	}
	if status := request(t, conn, "batchd.status.echo", ""); string(status.Data) != string(reply.Data) {
		t.Errorf("status is %s, want %s", status.Data, reply.Data)
	}
}

func TestRefusalsUseTheErrorHeaders(t *testing.T) {
	conn, client := serve(t, echo())
	request(t, conn, "batchd.start.echo", `{"params":{"n":1},"wait":true}`)
	for _, c := range []struct{ subject, body, code, text string }{
		{"start.ehco", "", "404", `did you mean "echo"`},
		{"runs.ehco", "", "404", `did you mean "echo"`},
		{"start.echo", "", "400", "parameter n is missing"},
		{"start.echo", `{"params":{"n":"a\r\nX: y"}}`, "400", "not a whole number"},
		{"start.echo", `{"params":{"n":[1]}}`, "400", "text, a number or a boolean"},
		{"start.echo", `{"params":{"n":1}}`, "409", "--again"},
		{"stop.echo", `{"id":"x"}`, "400", `unknown field "id"`},
		{"stop.echo", `{}{}`, "400", "more after"},
		{"status.echo", `{"run":"x"}`, "404", "no run"},
		{"abandon.echo", "", "409", "has completed"},
		{"seek.echo", `{"to":"first"}`, "400", "no stream step"},
		{"seek.echo", `{"to":5,"params":{"n":1}}`, "400", "no stream step"},
		{"start.echo", `{"skip":"x"}`, "400", "skip cannot be this JSON string"},
		{"start.echo", `n=1`, "400", "not JSON"},
		{"skipped.echo", `{"step":"olny"}`, "400", `did you mean "only"`},
		{"replay.echo", `{"run":"x"}`, "404", "no run"},
		{"backup", `{"dir":"x"}`, "400", "makes no backups"},
	} {
		header := request(t, conn, "batchd."+c.subject, c.body).Header
		if header.Get(micro.ErrorCodeHeader) != c.code || !strings.Contains(header.Get(micro.ErrorHeader), c.text) || len(header) != 2 {
			t.Errorf("%s %s: got %v, want %s with %q", c.subject, c.body, header, c.code, c.text)
		}
	}
	run, err := client.Start(t.Context(), "echo", control.StartRequest{Params: map[string]control.Scalar{"n": "01"}})
	if !errors.Is(err, job.ErrFinished) || errors.Is(err, job.ErrConflict) || run.Status != job.Completed {
		t.Errorf("got %+v, %v, want the finished run", run, err)
	}
	if _, err := control.NewClient(conn, "other").Jobs(t.Context()); !errors.Is(err, control.ErrNoService) {
		t.Errorf("got %v, want no service", err)
	}
}

func TestWaitingRequestHoldsUpNoOther(t *testing.T) {
	conn, client := serve(t, echo(), tasklet("slow", func(ctx context.Context, _ *step.Execution) (step.Repeat, error) {
		<-ctx.Done()
		return step.Finished, ctx.Err()
	}))
	waiting := must(conn.SubscribeSync(conn.NewInbox()))
	if err := conn.PublishRequest("batchd.start.slow", waiting.Subject, []byte(`{"wait":true}`)); err != nil {
		t.Fatal(err)
	}
	request(t, conn, "batchd.start.echo", `{"params":{"n":1},"wait":true}`)
	if run := must(client.Stop(t.Context(), "slow", control.RunRequest{})); run.Status != job.Stopped {
		t.Errorf("after a stop the run is %s", run.Status)
	}
	if reply := must(waiting.NextMsg(time.Minute)); !strings.Contains(string(reply.Data), `"status":"STOPPED"`) {
		t.Errorf("the waiting request got %s", reply.Data)
	}
	if run := must(client.Abandon(t.Context(), "slow", control.RunRequest{})); run.Status != job.Abandoned {
		t.Errorf("after an abandon the run is %s", run.Status)
	}
}

func TestListsArePagedWithinThePayloadLimit(t *testing.T) {
	jobs := []job.Job{echo()}
	jobs[0].Description = "Says <n> again"
	for i := range 400 {
		jobs = append(jobs, tasklet(fmt.Sprintf("job%03d", i), nil))
	}
	_, client := serve(t, jobs...)
	if got := must(client.Jobs(t.Context())); len(got) != len(jobs) || got[0].Description != jobs[0].Description {
		t.Errorf("got %d jobs, want %d: %.200v", len(got), len(jobs), got)
	}
	const runs = 120
	for n := range runs {
		must(client.Start(t.Context(), "echo", control.StartRequest{Params: map[string]control.Scalar{"n": control.Scalar(fmt.Sprint(n))}, Wait: true}))
	}
	next, page := runs-1, control.RunsPage{}
	for first := true; first || page.Next != ""; first = false {
		page = must(client.Runs(t.Context(), "echo", job.Page{After: page.Next, Limit: 100}))
		for _, run := range page.Runs {
			if string(run.Params["n"]) != fmt.Sprint(next) {
				t.Fatalf("got run %s, want %d", run.Params["n"], next)
			}
			next--
		}
	}
	if next != -1 {
		t.Errorf("the pages end before run %d", next)
	}
}

func TestLargeValuesAreLeftOutOfAReply(t *testing.T) {
	_, client := serve(t, tasklet("large", func(_ context.Context, x *step.Execution) (step.Repeat, error) {
		return step.Finished, errors.Join(
			step.Key[string]("large").Set(x.JobContext, strings.Repeat("x", 2*maxPayload)), step.Key[int]("small").Set(x.JobContext, 7))
	}))
	run := must(client.Start(t.Context(), "large", control.StartRequest{Wait: true}))
	if !strings.Contains(string(run.Context["large"]), "left out") || string(run.Context["small"]) != "7" {
		t.Errorf("got %s", run.Context)
	}
}

func TestSkippedItemsAreListedReplayedAndDismissed(t *testing.T) {
	var mended atomic.Bool
	sink := &batchtest.Sink[string]{}
	items := []string{"short", strings.Repeat("한", maxPayload), "dull"}
	_, client := serve(t, batchtest.Only(step.Chunk("load", step.List(items...), func(_ context.Context, s string) (string, error) {
		if mended.Load() {
			return s, nil
		}
		return "", step.Bad(errors.New("not yet"))
	}, sink, step.Options{Skip: step.Skip{Limit: 3}})))
	must(client.Start(t.Context(), "test", control.StartRequest{Wait: true}))

	list := func() (all []control.SkippedItem) {
		for req := (control.SkippedRequest{}); ; {
			page := must(client.Skipped(t.Context(), "test", req))
			if all, req.After = append(all, page.Items...), page.Next; page.Next == "" {
				return all
			}
		}
	}
	if got := list(); len(got) != 3 || got[0].Data != `"short"` || got[1].Size != len(items[1])+2 || !strings.HasPrefix(got[1].Data, `"한한`) {
		t.Fatalf("got %d items: %.300v", len(got), got)
	}
	mended.Store(true)
	dry := must(client.Replay(t.Context(), "test", control.ReplayRequest{Match: "short", DryRun: true}))
	if len(dry.Previews) != 1 || string(dry.Previews[0].Samples[0].After) != `"short"` || len(sink.Items()) > 0 {
		t.Errorf("the dry run gave %+v and wrote %d items", dry, len(sink.Items()))
	}
	dismissed := must(client.Replay(t.Context(), "test", control.ReplayRequest{Match: "dull", Dismiss: true}))
	replayed := must(client.Replay(t.Context(), "test", control.ReplayRequest{Wait: true}))
	if dismissed.Dismissed != 1 || replayed.Run.Status != job.Completed || len(sink.Items()) != 2 || sink.Items()[1] != items[1] || len(list()) > 0 {
		t.Errorf("dismissed %d, replay %s, %d items written", dismissed.Dismissed, replayed.Run.Status, len(sink.Items()))
	}
}
