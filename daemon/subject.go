package daemon

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

// listeners runs each subject trigger as a job of its own, whose one step follows the subject and starts a
// run for each message. That gives it a checkpoint, retries and one owner among replicas. These jobs have
// their own part of the store, so that they do not show among the users'.
type listeners struct {
	*daemon
	mu     sync.Mutex
	shadow *job.Runner
}

func (l *listeners) open(ctx context.Context) (*job.Runner, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shadow != nil {
		return l.shadow, nil
	}
	opts := l.Runner
	opts.Hook, opts.Log = nil, new(l.log.Level(max(l.log.GetLevel(), zerolog.WarnLevel)))
	shadow, err := job.NewRunner(ctx, kv.Within(l.Store, "trigger"), opts)
	if err != nil {
		return nil, err
	}
	if err := shadow.Serve(ctx); err != nil {
		shadow.Close()
		return nil, err
	}
	l.shadow = shadow
	return shadow, nil
}

func (l *listeners) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shadow != nil {
		l.shadow.Close()
	}
}

// onMessages listens until ctx ends or the listener fails.
func (f firer) onMessages(ctx context.Context, armed func()) error {
	shadow, err := f.listeners.open(ctx)
	if err != nil {
		return err
	}
	source, err := f.coveringStream(ctx)
	if err != nil {
		return err
	}
	listener := f.listener(source)
	if err := shadow.Add(listener); err != nil {
		return err
	}
	defer shadow.Remove(listener.Name)
	if err := f.rewindIfRecreated(ctx, shadow, listener.Name, source); err != nil {
		return err
	}
	if err := shadow.Prepare(ctx, listener.Name); err != nil {
		return err
	}
	run, err := shadow.Start(ctx, listener.Name, job.Request{})
	if err != nil {
		return err
	}
	armed()
	if run, err = shadow.Wait(ctx, listener.Name, run.ID); err != nil {
		return err
	}
	return errors.New(cmp.Or(run.Error, "it has stopped"))
}

func (f firer) coveringStream(ctx context.Context) (*jetstream.StreamInfo, error) {
	name, err := f.NATS.Cover(ctx, f.Runner.Namespace, f.trigger.Subject)
	if err != nil {
		return nil, err
	}
	js, err := f.NATS.JetStream(ctx)
	if err != nil {
		return nil, err
	}
	found, err := js.Stream(ctx, name)
	if err != nil {
		return nil, stream.Classify(err)
	}
	return found.CachedInfo(), nil
}

func (f firer) listener(source *jetstream.StreamInfo) job.Job {
	reader := stream.Reader{NATS: f.NATS, Stream: source.Config.Name, Subject: []string{f.trigger.Subject}, Follow: true, Format: "bytes", Missed: "ignore"}
	if source.Config.Retention != jetstream.WorkQueuePolicy {
		reader.Start = "new"
	}
	sum := sha256.Sum256([]byte(f.job.Name + " " + f.name))
	return job.Job{
		Name: fmt.Sprintf("%.80s-%x", f.job.Name, sum[:6]), Secrets: f.job.Secrets,
		Steps: []step.Step{step.Copy("trigger", reader, starter{f}, step.Options{Size: 100, Wait: 1})},
	}
}

// rewindIfRecreated does for a listener what an operator would do for a step: all that a new stream holds
// is new.
func (f firer) rewindIfRecreated(ctx context.Context, shadow *job.Runner, name string, source *jetstream.StreamInfo) error {
	const incarnation = "stream"
	known, err := shadow.Fired(ctx, name, incarnation)
	created := uint64(source.Created.UnixNano())
	if err != nil || known == created {
		return err
	}
	if known != 0 {
		// The time of creation alone is no proof, because some servers let it drift.
		if run, err := shadow.Status(ctx, name, ""); err != nil || run.Status != job.Failed {
			return err
		}
		if _, err := shadow.Seek(ctx, name, job.Seek{To: "first"}); err != nil {
			return err
		}
	}
	return shadow.SetFired(ctx, name, incarnation, func(uint64) uint64 { return created })
}

// A starter is a sink that starts a run for each message. It is exactly once because the message's sequence
// is stored with the run.
type starter struct{ firer }

func (s starter) Open(ctx context.Context, x *step.Execution, saved step.Checkpoint) (step.Writer[item.Item], step.Checkpoint, error) {
	trigger := fmt.Sprintf("%s %d", s.name, saved.Generation)
	return step.WriteFunc(func(ctx context.Context, messages []item.Item) error {
		for _, message := range messages {
			meta := message.Meta()
			by := fmt.Sprintf("%s, sequence %d", s.name, meta.Sequence)
			if err := s.fire(ctx, itemOf(message), by, job.Firing{Trigger: trigger, Mark: meta.Sequence, At: meta.Time, Distinct: true}); err != nil {
				return err
			}
		}
		return nil
	}).Open(ctx, x, saved)
}

// itemOf reads a message as JSON. A signal needs no body, so any other is passed on as text.
func itemOf(message item.Item) item.Item {
	data := message.Value().AppendText(nil)
	if parsed, err := item.FromJSON(data, message.Meta()); err == nil {
		return parsed
	}
	return item.New(item.Text(string(bytes.ToValidUTF8(data, nil))), message.Meta())
}
