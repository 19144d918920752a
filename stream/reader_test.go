package stream_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

func TestEachRunReadsWhatCameSinceTheLast(t *testing.T) {
	eachRetention(t, func(t *testing.T, r *readerRig) {
		r.wantDrain(1, 0)
		r.send("orders.new", 3000)
		r.wantDrain(1, 3000)
		r.send("orders.new", 50)
		r.wantDrain(3001, 3050)
		if info := r.consumer(); info.AckFloor.Stream != 3050 || info.NumAckPending != 0 {
			t.Fatalf("ack floor %d with %d pending", info.AckFloor.Stream, info.NumAckPending)
		}
	})
}

func TestDrainEndsAtTheTailOfItsFirstStart(t *testing.T) {
	eachRetention(t, func(_ *testing.T, r *readerRig) {
		r.source.Subject = []string{"orders.new"}
		r.prepare()
		r.send("orders.new", 10)
		r.send("orders.old", 5)
		first := r.open()
		r.commit(r.read(first, 4))
		r.must(first.Close())
		r.send("orders.new", 10)
		r.wantDrain(5, 10)
		r.wantDrain(16, 25)
	})
}

func TestReaderTakesAListOfSubjects(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.source.Subject = []string{"orders.eu.de", "orders.us", "orders.eu.*"}
	for _, subject := range []string{"orders.us", "orders.asia", "orders.eu.de", "orders.eu.fr", "orders.asia"} {
		r.send(subject, 1)
	}
	if got := r.drain(); !slices.Equal(got, []uint64{1, 3, 4}) {
		t.Fatalf("read %v", got)
	}
}

func TestStartAppliesToANewConsumerAlone(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]uint64{"first": 1, "new": 11, "4": 4, "time": 7, "2001-01-01": 1} {
		t.Run(name, func(t *testing.T) {
			r := newReaderRig(t, jetstream.StreamConfig{})
			r.send("orders.new", 6)
			r.send("orders.new", 4)
			if r.source.Start = name; name == "time" {
				r.source.Start = r.storedAt(7)
			}
			r.prepare()
			r.send("orders.new", 2)
			r.wantDrain(first, 12)
			r.send("orders.new", 1)
			r.wantDrain(13, 13)
		})
	}
}

func TestWorkQueueIsReadFromItsFirstMessage(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	r.source.Start = "new"
	r.wantRefusal("WorkQueue", "remove start")
}

func TestRangeAndPreviewLeaveNoTrace(t *testing.T) {
	eachRetention(t, func(t *testing.T, r *readerRig) {
		r.prepare()
		r.send("orders.new", 6)
		r.send("orders.new", 4)
		whole := r.source
		for _, c := range []struct {
			from, until string
			first, last uint64
		}{{"3", "5", 3, 5}, {"9", "99", 9, 10}, {"", r.storedAt(7), 1, 6}, {r.storedAt(7), "", 7, 10}} {
			r.source.From, r.source.Until, r.saved.Position = c.from, c.until, nil
			r.wantDrain(c.first, c.last)
		}
		r.source, r.saved.Position, r.x.Preview = whole, nil, true
		r.source.Follow = true
		r.wantDrain(1, 10)
		if state, info := r.state(), r.consumer(); state.Consumers != 1 || state.Msgs != 10 || info.Delivered.Consumer != 0 {
			t.Fatalf("%d consumers, %d messages, %d delivered", state.Consumers, state.Msgs, info.Delivered.Consumer)
		}
	})
}

func TestUnreadableMessageIsSetAsideWhole(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.send("orders.new", 1)
	_, err := r.server.JetStream().PublishMsg(r.ctx(), &nats.Msg{Subject: "orders.odd", Data: []byte("{oops"), Header: nats.Header{"Trace": {"7"}}})
	r.must(err)
	r.server.Publish("orders.new", `{"price": 1.10}`)

	reader := r.open()
	defer reader.Close()
	batch := r.read(reader, 2)
	if len(batch.Bad) != 1 || !slices.Equal(batch.Sequences, []uint64{1, 3}) {
		t.Fatalf("read %v and %d bad", batch.Sequences, len(batch.Bad))
	}
	bad := batch.Bad[0].Origin
	if bad.Where != "ORDERS sequence 2" || string(bad.Data) != "{oops" || bad.Headers["Trace"][0] != "7" || bad.Subject != "orders.odd" {
		t.Fatalf("origin %+v", bad)
	}
	meta := batch.Items[1].Meta()
	if string(batch.Origin(1).Data) != `{"price": 1.10}` || meta.Sequence != 3 || meta.Subject != "orders.new" ||
		meta.Time.Format(time.RFC3339Nano) != r.storedAt(3) {
		t.Fatalf("origin %+v, meta %+v", batch.Origin(1), meta)
	}

	if _, err := r.source.Decode(bad); step.ClassOf(err) != step.ClassBad {
		t.Fatalf("decoded as JSON: %v", err)
	}
	again, err := stream.Reader{Format: "text"}.Decode(bad)
	if err != nil || again.Value().String() != "{oops" || again.Meta().Sequence != 2 {
		t.Fatalf("decoded as text: %v, %v", again.Value(), err)
	}
}

func TestDeleteMarkersAreNotItems(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{MaxAge: time.Second, AllowMsgTTL: true, SubjectDeleteMarkerTTL: time.Hour})
	r.source.Follow = true
	reader := r.open()
	defer reader.Close()
	r.send("orders.new", 1)
	items := 0
	for at := ""; at != "ORDERS sequence 2"; {
		batch := r.read(reader, 10)
		items, at = items+len(batch.Items)+len(batch.Bad), batch.Progress.At
	}
	if items != 1 {
		t.Fatalf("%d items", items)
	}
}

func TestProgressTellsWhatIsLeft(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.send("orders.new", 100)
	reader := r.open()
	defer reader.Close()
	got := r.read(reader, 25).Progress
	if got.At != "ORDERS sequence 25" || got.Lag != 75 || got.Fraction != 0.25 || got.Oldest.Format(time.RFC3339Nano) != r.storedAt(1) {
		t.Fatalf("%+v", got)
	}
}

func TestMessagesOfAnySizeArriveInBoundedBatches(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{}, func(o *server.Options) { o.MaxPayload = 8 << 20 })
	r.source.Format = "bytes"
	r.send("orders.new", 5000)
	r.server.Publish("orders.new", slices.Repeat([]string{strings.Repeat("x", 500_000)}, 30)...)
	r.server.Publish("orders.new", strings.Repeat("x", 5<<20), "")
	reader := r.open()
	defer reader.Close()
	read := 0
	for last := false; !last; {
		batch := r.read(reader, 10_000)
		if batch.Bytes > 13<<20 {
			t.Fatalf("a batch of %d bytes", batch.Bytes)
		}
		read, last = read+len(batch.Items), batch.Last
	}
	if read != 5032 {
		t.Fatalf("read %d", read)
	}
}

func TestPullsScaleWithChunksOnASlowNetwork(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.source.NATS = readerClient(t, r.server.Proxy(20*time.Millisecond).URL())
	r.send("orders.new", 30_000)
	var pulls, acks atomic.Int64
	spy := r.server.Conn()
	for subject, count := range map[string]*atomic.Int64{"$JS.API.CONSUMER.MSG.NEXT.>": &pulls, "$JS.ACK.>": &acks} {
		_, err := spy.Subscribe(subject, func(*nats.Msg) { count.Add(1) })
		r.must(err)
	}
	r.must(spy.Flush())
	r.wantDrain(1, 30_000)
	testenv.Eventually(t, "the acks", func() bool { return acks.Load() >= 30 })
	if pulls.Load() > 30 || acks.Load() > 40 {
		t.Fatalf("%d pulls and %d acks for 30 chunks", pulls.Load(), acks.Load())
	}
}

func TestAcksMayBeHeldUntilTheEnd(t *testing.T) {
	eachRetention(t, func(t *testing.T, r *readerRig) {
		r.prepare()
		r.send("orders.new", 15_000)
		reader := r.open()
		var held []step.Batch[item.Item]
		for len(held) == 0 || !held[len(held)-1].Last {
			held = append(held, r.read(reader, 1000))
		}
		if info := r.consumer(); info.NumAckPending != 15_000 || info.Delivered.Consumer != 15_000 {
			t.Fatalf("%d pending of %d delivered", info.NumAckPending, info.Delivered.Consumer)
		}
		for _, batch := range held {
			r.commit(batch)
		}
		r.must(reader.Close())
		if info := r.consumer(); info.NumAckPending != 0 || info.AckFloor.Stream != 15_000 {
			t.Fatalf("%d pending above %d", info.NumAckPending, info.AckFloor.Stream)
		}
	})
}

func TestReaderThatIsNotAskedFetchesLittle(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.source.Format = "bytes"
	r.server.Publish("orders.new", slices.Repeat([]string{strings.Repeat("x", 100_000)}, 200)...)
	reader := r.open()
	defer reader.Close()
	r.read(reader, 20)
	testenv.Eventually(t, "the pulls to be served", func() bool { return r.consumer().NumWaiting == 0 })
	if delivered := r.consumer().Delivered.Consumer; delivered > 80 {
		t.Fatalf("%d messages of 100 KB were fetched for 20", delivered)
	}
}

func TestConsumerMadeElsewhereIsTakenOverAtItsFloor(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]jetstream.ConsumerConfig{
		"limits":      {AckWait: 50 * time.Millisecond, MaxAckPending: 10, MaxDeliver: 1},
		"backoff":     {AckPolicy: jetstream.AckAllPolicy, BackOff: []time.Duration{time.Millisecond}, MaxDeliver: 3},
		"small pulls": {MaxRequestBatch: 7, MaxRequestExpires: time.Second, MaxRequestMaxBytes: 1000, FilterSubject: "orders.>"},
		"deliver new": {DeliverPolicy: jetstream.DeliverNewPolicy, FilterSubject: "orders.>"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReaderRig(t, jetstream.StreamConfig{})
			consumer := r.createConsumer(config)
			r.send("orders.new", 1)
			msg, err := consumer.Next(jetstream.FetchMaxWait(time.Second))
			r.must(err)
			r.must(msg.DoubleAck(r.ctx()))
			r.send("orders.new", 500)

			held := r.open()
			if batch := r.read(held, 300); len(batch.Items) != 300 || batch.Last {
				t.Fatalf("a chunk of %d", len(batch.Items))
			}
			if got := r.consumer().Config; got.AckWait < 24*time.Hour || got.MaxDeliver != -1 || got.BackOff != nil {
				t.Fatalf("the consumer can redeliver: %+v", got)
			}
			r.must(held.Close())
			r.wantDrain(2, 501)
		})
	}
}

func TestConsumerThatCannotServeIsRefused(t *testing.T) {
	t.Parallel()
	for why, config := range map[string]jetstream.ConsumerConfig{
		"takes no acks":   {AckPolicy: jetstream.AckNonePolicy},
		"headers only":    {HeadersOnly: true},
		"subject changed": {FilterSubject: "orders.old"},
	} {
		r := newReaderRig(t, jetstream.StreamConfig{})
		r.createConsumer(config)
		r.wantRefusal(why)
	}
}

func TestStreamThatCannotBeFoundIsNamed(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.server.CreateStream(jetstream.StreamConfig{Name: "BILLS", Subjects: []string{"bills.>"}})
	for _, c := range []struct{ stream, subject, want string }{
		{"", "ordres.new", "no stream stores subject ordres.new"},
		{"", "*.new", "spread over the streams BILLS, ORDERS"},
		{"NONE", "orders.new", "there is no stream NONE"},
		{"BILLS", "orders.new", "matches nothing"},
	} {
		r.source.Stream, r.source.Subject = c.stream, []string{c.subject}
		r.wantRefusal(c.want)
	}
}

func TestReaderSettingsAreChecked(t *testing.T) {
	for want, reader := range map[string]stream.Reader{
		"set subject or stream": {},
		"empty token":           {Subject: []string{"orders..new"}},
		"not json":              {Stream: "S", Format: "xml"},
		"not fail or ignore":    {Stream: "S", Missed: "skip"},
		"fixed range":           {Stream: "S", From: "1", Follow: true},
		"is before from":        {Stream: "S", From: "9", Until: "3"},
		"with its zone":         {Stream: "S", Start: "2026-03-31T09:00"},
		"in a name":             {Stream: "S", Consumer: "a.b"},
	} {
		wantReaderFailure(t, reader.Validate(), want)
	}
}

func TestNoTwoStepsShareADefaultConsumer(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	long := strings.Repeat("é", 300)
	names := [][4]string{
		{"batchd", "a", "b"}, {"batchd", "a", "b", "c"}, {"batchd", "a-b", "c"}, {"a", "b", "c"}, {"x.y", "b", "c"},
		{"batchd", "a", "b", "x.y"}, {"batchd", "a", "b", "x y"}, {"batchd", "a", "b", "x=2Ey"}, {"batchd", "a", "b", "../*"},
		{"batchd", "a", "b", long + "1"}, {"batchd", "a", "b", long + "2"},
	}
	r.send("orders.new", 1)
	for _, name := range names {
		r.x.Namespace, r.x.JobName, r.x.StepName, r.saved.Position = name[0], name[1], name[2], nil
		if name[3] != "" {
			r.x.Partition = &step.Partition{Name: name[3]}
		}
		r.wantDrain(1, 1)
	}
	if got := r.state().Consumers; got != len(names) {
		t.Fatalf("%d consumers for %d steps", got, len(names))
	}
}
