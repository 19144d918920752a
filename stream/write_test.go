package stream_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/internal/clustertest"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

func (r *writeRig) holds(want ...string) {
	r.t.Helper()
	var got []string
	for _, msg := range r.messages() {
		got = append(got, msg.Subject+" "+string(msg.Data))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the stream holds %.100q, want %.100q", got, want)
	}
}

func TestWriterConforms(t *testing.T) {
	t.Parallel()
	batchtest.TestSink(t, batchtest.SinkCase[item.Item]{
		Item: func(n int) item.Item { return item.New(item.Int(int64(n)), nil) },
		New: func(_ *testing.T, kit *batchtest.Kit) (step.Sink[item.Item], func() []int) {
			kit.Stream("OUT", "out.>")
			return stream.Writer{NATS: kit.NATS, Subject: "out.${item}"}, func() (numbers []int) {
				for _, body := range kit.Messages("OUT") {
					n, _ := strconv.Atoi(body)
					numbers = append(numbers, n)
				}
				return numbers
			}
		},
	})
}

func TestWriterKeepsBytesAndSendsTextBare(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	document, err := item.FromJSON([]byte("{ \"n\": 1.10,\n \"id\": 9007199254740993 }"), nil)
	r.must(err)
	long := strings.Repeat("x", 100_000)
	_, err = r.start(step.Copy("copy", step.List(
		document, item.New(item.Text(`a "b"`), nil), item.New(item.Bytes([]byte{0, 255}), nil), item.New(item.Text(long), nil),
		item.Row(&item.Shape{Names: []string{"zip"}}, []item.Value{item.Text("00501")}, nil), item.New(item.Text(""), nil),
	), r.writer, r.opts))
	r.must(err)
	r.holds("out.x { \"n\": 1.10,\n \"id\": 9007199254740993 }", `out.x a "b"`, "out.x \x00\xff", "out.x "+long, `out.x {"zip":"00501"}`, "out.x ")
}

func TestWriterSetsAsideItemsThatCannotBeSent(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{MaxMsgSize: 2000})
	r.change(func(c *jetstream.StreamConfig) { c.Subjects = []string{"out.kr.clean", "out.us.clean"} })
	r.writer.Subject, r.writer.Headers = "out.${item.to}.clean", map[string]eval.Template{"Note": "about ${item.note}"}
	r.opts.Skip.Limit = 10
	bad := map[string]string{
		`{"to":"kr.x"}`: "no dot", `{"to":">"}`: "no dot", `{}`: "null", `{"to":"fr"}`: "not subject out.fr.clean",
		`{"to":"kr","note":"a\r\nB: c"}`: "line break", `{"to":"kr","x":"` + strings.Repeat("x", 2000) + `"}`: "larger than",
	}
	texts := []string{`{"to":"kr","note":"one"}`}
	for text := range bad {
		texts = append(texts, text)
	}
	_, err := r.documents(append(texts, `{"to":"us"}`)...)
	r.must(err)
	r.holds(`out.kr.clean {"to":"kr","note":"one"}`, `out.us.clean {"to":"us"}`)
	if note := r.messages()[0].Header.Get("Note"); note != "about one" || len(r.state.skipped) != len(bad) {
		t.Fatalf("header %q and %d skipped", note, len(r.state.skipped))
	}
	for i, skipped := range r.state.skipped {
		r.fails(skipped.Err, bad[texts[i+1]])
	}
}

func TestWriterRefusesWhatItCannotWriteTo(t *testing.T) {
	t.Parallel()
	srv := natstest.Start(t)
	r := newWriteRig(t, srv, jetstream.StreamConfig{})
	srv.CreateStream(jetstream.StreamConfig{Name: "SILENT", Subjects: []string{"silent.x"}, NoAck: true})
	for want, w := range map[string]stream.Writer{
		"list it under streams:":  {Subject: "nowhere.${item}"},
		"(OUT, SILENT)":           {Subject: "${item}.x"},
		"no_ack":                  {Subject: "silent.x"},
		"has a wildcard":          {Subject: "out.*.${item}"},
		"has an empty token":      {Subject: "out..x"},
		"there is no stream GONE": {Subject: "out.x", Stream: "GONE"},
		"not subject silent.x":    {Subject: "silent.x", Stream: "OUT"},
		"cannot be set":           {Subject: "out.x", Headers: map[string]eval.Template{"nats-msg-id": "1"}},
		"is not valid":            {Subject: "out.x", Headers: map[string]eval.Template{"A: b": "1"}},
	} {
		w.NATS = r.client
		_, _, err := w.Open(t.Context(), readerExecution(), step.Checkpoint{})
		if r.fails(err, want); step.ClassOf(err) != step.Unclassified {
			t.Errorf("%v has class %d", err, step.ClassOf(err))
		}
	}
	r.writer.Subject, r.writer.Stream = "${item}.x", "OUT"
	_, err := r.documents(`"out"`)
	r.must(err)
	r.holds(`out.x "out"`)
}

func TestWriterFindsItsStreamUnderTheInputsSubject(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	r.change(func(c *jetstream.StreamConfig) { c.Subjects = []string{"out.orders.*"} })
	r.writer.Subject = "out.${meta.subject}"
	_, err := r.start(step.Copy("copy", step.List(item.New(item.Int(1), &item.Meta{Subject: "orders.new"})), r.writer, r.opts))
	r.must(err)
	r.holds("out.orders.new 1")
}

func TestWriterRecoversThroughASubjectTransform(t *testing.T) {
	t.Parallel()
	config := writeForgetful
	config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: "out.>", Destination: "stored.>"}
	r := newWriteRig(t, natstest.Start(t), config)
	r.state.crash = writeCrashAt(1000)
	_, err := r.count(1200)
	r.fails(err, "crash")
	r.outliveIDs()
	r.finish(1200)
}

func TestWriterRefusesStampsOfALaterFormat(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	r.finish(1)
	id := strings.Replace(r.messages()[0].Header.Get(jetstream.MsgIDHeader), ".1.", ".2.", 1)
	_, err := r.js.Publish(t.Context(), "out.x", nil, jetstream.WithMsgID(id))
	r.must(err)
	r.run = "run2"
	_, err = r.count(1)
	r.fails(err, "upgrade batchd")
}

func TestWriterIntoAWorkQueueRepeatsNothingWithinTheDuplicateWindow(t *testing.T) {
	t.Parallel()
	eachWriteTarget(t, jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy}, func(t *testing.T, r *writeRig) {
		r.state.crash = writeCrashAt(1000)
		_, err := r.count(1500)
		r.fails(err, "crash")
		r.opts.Size = 300
		_, err = r.count(1500)
		r.must(err)
		info, err := r.out.Info(t.Context())
		r.must(err)
		last, err := r.out.GetMsg(t.Context(), 1500)
		if r.must(err); info.State.Msgs != 1500 || string(last.Data) != "1500" {
			t.Errorf("the stream holds %d messages, and %s in the last place", info.State.Msgs, last.Data)
		}
	})
}

func TestWriterTurnsToBatchesThatTheServerTakes(t *testing.T) {
	t.Parallel()
	srv := natstest.Start(t, func(o *server.Options) { o.JetStreamLimits.MaxBatchSize = 100 })
	r := newWriteRig(t, srv, jetstream.StreamConfig{AllowAtomicPublish: true})
	r.opts.Size = 5000
	r.amongPublishers(func() { r.finish(20_000) })
	if !slices.ContainsFunc(r.messages(), func(m *nats.Msg) bool { return m.Header.Get("Nats-Batch-Commit") != "" }) {
		t.Error("no batch was stored")
	}
}

func TestWriterWithoutPermissionFailsAtOnce(t *testing.T) {
	t.Parallel()
	srv := natstest.Start(t, func(o *server.Options) {
		o.NoAuthUser = "app"
		o.Users = []*server.User{{Username: "app", Password: "app", Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Deny: []string{"out.7"}},
		}}}
	})
	r := newWriteRig(t, srv, jetstream.StreamConfig{})
	r.writer.Subject = "out.${item}"
	r.opts.Retry = writePatient
	_, err := r.count(20)
	if r.fails(err, "give the NATS user that permission"); r.prefix() != 6 {
		t.Errorf("the stream holds %d", r.prefix())
	}
}

// BenchmarkWriterInACluster writes numbers to three replicas in this process.
func BenchmarkWriterInACluster(b *testing.B) {
	for name, atomic := range map[string]bool{"plain": false, "declared": true} {
		b.Run(name, func(b *testing.B) {
			r := newWriteRig(b, clustertest.Start(b)["n0"], jetstream.StreamConfig{Replicas: 3, AllowAtomicPublish: atomic})
			r.opts = step.Options{}
			b.ResetTimer()
			_, err := r.count(b.N)
			r.must(err)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
		})
	}
}

func TestFollowerMayNotWriteWhatItReads(t *testing.T) {
	t.Parallel()
	kit := batchtest.New(t)
	kit.Stream("IN", "in.>")
	kit.Publish("in.raw", "1")
	ran := kit.RunStep(step.Copy("clean", stream.Reader{NATS: kit.NATS, Subject: []string{"in.>"}, Follow: true},
		stream.Writer{NATS: kit.NATS, Subject: "in.clean"}, step.Options{}))
	if got := kit.Messages("IN"); !strings.Contains(ran.Error, "would read what it writes to in.clean") || len(got) != 1 {
		t.Errorf("the stream holds %v, and the step's error is %q", got, ran.Error)
	}
}
