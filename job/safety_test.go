package job_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// A trap is a job that passes through every kind of user code, and panics in one.
type trap struct {
	unseekable
	at string
}

func (p trap) pass(place string) error {
	if place == p.at {
		panic("in " + place)
	}
	return nil
}

func (p trap) Cursor(*step.Execution) step.Cursor {
	_ = p.pass("Cursor")
	return step.Cursor{Name: "c"}
}

func (p trap) Open(context.Context, *step.Execution, step.Checkpoint) (step.Reader[int], error) {
	return p, p.pass("Source.Open")
}

func (p trap) Read(context.Context, step.Limit) (step.Batch[int], error) {
	return step.Batch[int]{
		Items: upTo(4), Last: true,
		Origin: func(int) step.Origin { _ = p.pass("Origin"); return step.Origin{} },
		Ack:    func(context.Context) error { return p.pass("Ack") },
	}, p.pass("Read")
}

func (p trap) Close() error { return p.pass("Reader.Close") }

type trapSink struct{ trap }

func (p trapSink) Open(_ context.Context, _ *step.Execution, saved step.Checkpoint) (step.Writer[int], step.Checkpoint, error) {
	saved.Target = "trap"
	return p, saved, p.pass("Sink.Open")
}

func (p trapSink) Encode([]int, []uint64) (step.Write, error) {
	return func(context.Context, int, int) error { return p.pass("Write") }, p.pass("Encode")
}

func (p trapSink) Commit(context.Context, *step.Checkpoint) error { return p.pass("Commit") }
func (p trapSink) Close() error                                   { return p.pass("Writer.Close") }

func (p trap) job() job.Job {
	process := func(ctx context.Context, n int) (int, error) { _ = p.pass("process"); return rejecting(2)(ctx, n) }
	chunks := step.Chunk("", p, process, trapSink{p}, step.Options{
		Workers:  2,
		Classify: func(error) step.Class { _ = p.pass("Classify"); return step.Unclassified },
		AtEnd:    func(*step.Execution) { _ = p.pass("AtEnd") },
		Skip: step.Skip{
			Policy: func(error, int64) bool { return p.pass("Policy") == nil },
			Forward: func(context.Context, *step.Execution, step.Checkpoint, []step.Skipped) error {
				return p.pass("Forward")
			},
		},
	})
	load := step.Late("load", func(*step.Execution) (step.Step, error) { return chunks, p.pass("Late") })
	load.If = func(*step.Execution) (bool, error) { return true, p.pass("If") }
	load.Outcome = func(*step.Execution) (string, error) { return "", p.pass("Outcome") }
	last := doing("last", func(context.Context, *step.Execution) error { return p.pass("tasklet") })
	last.Partition = func(*step.Execution) ([]step.Partition, error) {
		return []step.Partition{{Name: "x"}}, p.pass("Partition")
	}
	j := jobOf(load, last)
	j.Setup = func(context.Context) error { return p.pass("Setup") }
	return j
}

func TestPanicInUserCodeFailsTheRun(t *testing.T) {
	newRig(t).run(trap{}.job(), job.Completed)
	for place := range strings.FieldsSeq(`Setup If Late Cursor Sink.Open Source.Open Read process Classify Origin Encode Policy
		Write Forward Commit Ack AtEnd Reader.Close Writer.Close Outcome Partition tasklet`) {
		mentions(t, newRig(t).run(trap{at: place}.job(), job.Failed).Error, "panic: in "+place)
	}
	j := trap{}.job()
	j.CheckParams = func(step.Params) error { panic("no") }
	_, err := newRig(t).try(j, job.Request{})
	refused(t, err, job.ErrInvalid)
}

func TestPanicInTheHookFailsTheStepAtHand(t *testing.T) {
	statuses := map[step.EventKind]job.Status{step.StepEnded: job.Completed, step.RunEnded: job.Completed}
	for _, kind := range append(batchtest.Points(), step.RunStarted, step.StepStarted, step.StepOpened, step.ItemSkipped) {
		statuses[kind] = job.Failed
	}
	for kind, want := range statuses {
		r := newRig(t)
		r.opts.Hook = func(e step.Event) { _ = trap{at: string(kind)}.pass(string(e.Kind)) }
		r.run(trap{}.job(), want)
	}
}

func TestPanicDuringAnOutageKeepsTheCounts(t *testing.T) {
	r := newRig(t)
	r.opts.Hook = func(e step.Event) { _ = trap{at: string(step.Retrying)}.pass(string(e.Kind)) }
	sink := &batchtest.Sink[int]{Check: func(items []int) error {
		_, err := failing(step.Outage(errBroken), 2)(r.ctx, items[0])
		return err
	}}
	equal(t, "written", r.run(loading(2, rejecting(), sink, 1, step.Skip{}), job.Failed).Steps[0].Written, 1)
}

func TestContextHasASizeLimit(t *testing.T) {
	put := func(name string, bytes int) step.Step {
		return doing(name, func(_ context.Context, x *step.Execution) error {
			return step.Key[string](name).Set(x.JobContext, strings.Repeat("x", bytes))
		})
	}
	run := newRig(t).run(jobOf(put("a", 200_000), put("b", 100_000)), job.Failed)
	equal(t, "bytes kept", len(run.Context["a"]), 200_002)
	mentions(t, run.Error, `step b: context value "b" would make the context 300006 bytes, over its limit of 262144`)
}

// A leakySource puts the secret wherever a source can.
type leakySource struct {
	trap
	secret string
}

func (s leakySource) Open(context.Context, *step.Execution, step.Checkpoint) (step.Reader[int], error) {
	return s, nil
}

func (s leakySource) Read(context.Context, step.Limit) (step.Batch[int], error) {
	origin := step.Origin{Where: s.secret, File: s.secret, Subject: s.secret, Data: []byte("1")}
	return step.Batch[int]{Items: upTo(1), Last: true, Progress: step.Progress{At: s.secret}, Origin: func(int) step.Origin { return origin }}, nil
}

func (s leakySource) Decode(origin step.Origin) (int, error) { return len(origin.File), nil }

func TestSecretsAreConcealedEverywhere(t *testing.T) {
	const secret = `hunter2"&\`
	leak := fmt.Errorf("cannot use %s, or %[1]q", secret)
	r, seen, sink := newRig(t), &diary{}, &batchtest.Sink[int]{}
	var log bytes.Buffer
	r.opts.Log = new(zerolog.New(zerolog.SyncWriter(&log)))
	r.opts.Hook = func(e step.Event) {
		if seen.add(fmt.Sprintf("%+v", e)); e.Skipped != nil {
			seen.add(fmt.Sprintf("%+v", *e.Skipped))
		}
	}
	const key step.Key[string] = "url"
	store := routed(doing("store", func(_ context.Context, x *step.Execution) error {
		x.Notef("%v", leak)
		return errors.Join(key.Set(x.Context, secret), key.Set(x.JobContext, secret), key.Set(x.Result, secret))
	}), secret, nil)
	load := step.Chunk("load", leakySource{secret: secret}, failing(step.Bad(leak), 1), sink, step.Options{Skip: step.Skip{Limit: 1}})
	fail := partitioned(step.Tasklet("use", func(_ context.Context, x *step.Execution) (step.Repeat, error) {
		value, _ := key.Get(x.JobContext)
		equal(t, "what steps see", []string{value, x.Params["url"].Text}, []string{secret, secret})
		return step.Finished, step.Outage(leak)
	}, step.Options{Retry: quickly(2)}), "x")
	j := jobOf(store, load, fail)
	j.Params, j.Secrets = []job.Param{{Name: "url", Default: new(secret)}}, map[string]string{secret: "${env.KEY}"}

	mentions(t, r.run(j, job.Failed).Error, `cannot use ${env.KEY}, or "${env.KEY}"`)
	previews, err := r.open(j).Preview(r.ctx, j.Name, nil, 1)
	r.must(err)
	shown, err := json.Marshal([]any{r.status(j, ""), r.skipped(j, job.Filter{}), previews, seen.all(), log.String()})
	if r.must(err); bytes.Contains(shown, []byte("hunter2")) {
		t.Errorf("the secret shows in %s", shown)
	}
	r.replay(j, job.Filter{})
	equal(t, "length of the file name that a replay sees", sink.Items(), []int{len(secret)})
}

func TestOutcomeThatHoldsASecretStillSteersTheFlow(t *testing.T) {
	r, d := newRig(t), &diary{}
	secrets := map[string]string{"FULL": "${env.MODE}"}
	r.children = []job.Job{{Name: "child", Secrets: secrets, Steps: []step.Step{routed(d.step("inner", 0), "FULL", nil)}}}
	call := job.Child("call", "child", nil)
	call.Next = map[string]step.Route{"FULL": {To: "last"}}
	j := jobOf(call, d.step("jumped", 0), routed(d.step("last", 1), "FULL", nil))
	j.Secrets = secrets
	r.run(j, job.Failed)
	run := r.run(j, job.Completed)
	equal(t, "steps", d.all(), "[inner last last]")
	equal(t, "outcomes shown", []string{run.Outcome, run.Step("call").Outcome}, "[${env.MODE} ${env.MODE}]")
}

func TestSecretsInParametersAreConcealed(t *testing.T) {
	r := newRig(t)
	child := jobOf(partitioned(doing("use", func(_ context.Context, x *step.Execution) error {
		return fmt.Errorf("cannot use %s or %s", x.Params["token"].Text, strings.TrimPrefix(x.Params["url"].Text, "nats://"))
	}), "x"))
	child.Name, child.Params = "child", []job.Param{{Name: "token"}, {Name: "url"}}
	r.children = []job.Job{child}
	j := jobOf(job.Child("call", "child", func(x *step.Execution) (map[string]string, error) {
		return with("token=hunter1", "url="+x.Params["url"].Text).Params, nil
	}))
	j.Params, j.Secrets = []job.Param{{Name: "url"}}, map[string]string{"hunter1": "${env.TOKEN}"}
	for range 2 {
		run := r.run(j, job.Failed, "url=nats://app:hunter2@host")
		mentions(t, run.Error, "cannot use ${env.TOKEN} or app:***@host")
		shown, err := json.Marshal([]job.Run{run, r.status(child, "")})
		if r.must(err); bytes.Contains(shown, []byte("hunter")) {
			t.Errorf("a secret shows in %s", shown)
		}
	}
}
