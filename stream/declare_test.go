package stream_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/stream"
)

func TestDeclareCreatesAStreamAndNeverChangesIt(t *testing.T) {
	t.Parallel()
	eachWriteTarget(t, jetstream.StreamConfig{}, func(t *testing.T, r *writeRig) {
		spec := stream.Spec{Subjects: []string{"jobs.>"}, Retention: "workqueue", MaxAge: time.Minute, MaxBytes: 1 << 20}
		r.must(stream.Declare(t.Context(), r.client, "JOBS", spec))
		r.must(stream.Declare(t.Context(), r.client, "JOBS", stream.Spec{Subjects: []string{"other"}}))
		created, err := r.js.Stream(t.Context(), "JOBS")
		r.must(err)
		if c := created.CachedInfo().Config; c.Subjects[0] != "jobs.>" || c.Retention != jetstream.WorkQueuePolicy ||
			c.Discard != jetstream.DiscardNew || c.MaxAge != time.Minute || c.MaxBytes != 1<<20 {
			t.Errorf("the stream is %+v", c)
		}
	})
}

func TestDeclareAllowsBatchesAndExplainsRefusals(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	r.must(stream.Declare(t.Context(), r.client, "A", stream.Spec{Subjects: []string{"a"}}))
	created, err := r.js.Stream(t.Context(), "A")
	if r.must(err); !created.CachedInfo().Config.AllowAtomicPublish {
		t.Error("the stream takes no atomic batches")
	}
	for want, spec := range map[string]stream.Spec{
		"subjects is empty":  {},
		"one stream only":    {Subjects: []string{"out.x"}},
		"use a NATS cluster": {Subjects: []string{"b"}, Replicas: 3},
		"is not limits":      {Subjects: []string{"b"}, Retention: "forever"},
		"last token":         {Subjects: []string{"b.>.c"}},
	} {
		r.fails(stream.Declare(t.Context(), r.client, "B", spec), want)
	}
}

func TestDeclareRefusesAStreamWithAnotherTransform(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	into := func(dest string) stream.Spec {
		return stream.Spec{Subjects: []string{"a.*"}, SubjectTransform: &stream.Transform{Source: "a.*", Destination: dest}}
	}
	const six = "a.{{partition(6,1)}}.{{wildcard(1)}}"
	r.must(stream.Declare(t.Context(), r.client, "A", into(six)))
	r.must(stream.Declare(t.Context(), r.client, "A", into(six)))
	r.fails(stream.Declare(t.Context(), r.client, "A", into("a.{{partition(8,1)}}.{{wildcard(1)}}")), six)
}
