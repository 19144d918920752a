package stream_test

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/text/encoding/unicode"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

func TestPublishLinesTakesFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	long := strings.Repeat("é", 200_000)
	text := " one \r\n\r\n \t\n" + long + "\n주문"
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, file := range []string{text, text + "\n", "\ufeff" + text, little, big} {
		r.must(r.out.Purge(t.Context()))
		n, err := stream.PublishLines(t.Context(), r.client, "out.x", strings.NewReader(file))
		if r.must(err); n != 3 {
			t.Errorf("counted %d lines", n)
		}
		r.holds("out.x  one ", "out.x "+long, "out.x 주문")
	}
}

func publishNumbers(n int) string {
	var lines strings.Builder
	for i := range n {
		lines.WriteString(strconv.Itoa(i+1) + "\n")
	}
	return lines.String()
}

func TestPublishLinesKeepsOrderAmongOtherPublishers(t *testing.T) {
	t.Parallel()
	eachWriteTarget(t, jetstream.StreamConfig{}, func(t *testing.T, r *writeRig) {
		var n int
		var err error
		r.amongPublishers(func() {
			n, err = stream.PublishLines(t.Context(), r.client, "out.x", strings.NewReader(publishNumbers(5000)))
		})
		if r.must(err); n != 5000 || r.prefix() != n {
			t.Errorf("counted %d, and the stream holds %d", n, r.prefix())
		}
	})
}

func TestPublishLinesSaysWhereItStopped(t *testing.T) {
	t.Parallel()
	for want, rest := range map[string]io.Reader{
		"line 701: the message is larger":     strings.NewReader(strings.Repeat("x", 2<<20) + "\n702\n"),
		"line 701: disk failure":              io.MultiReader(strings.NewReader("70"), iotest.ErrReader(errors.New("disk failure"))),
		"line 702: publish to stream OUT: na": strings.NewReader("\n701\n"),
	} {
		r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{MaxMsgs: 700, Discard: jetstream.DiscardNew})
		n, err := stream.PublishLines(t.Context(), r.client, "out.x", io.MultiReader(strings.NewReader(publishNumbers(700)), rest))
		if r.fails(err, want); n != 700 || r.prefix() != n {
			t.Errorf("%s: counted %d, and the stream holds %d", want, n, r.prefix())
		}
		_, err = stream.PublishLines(t.Context(), r.client, "nowhere", strings.NewReader("1\n"))
		r.fails(err, "no stream stores subject nowhere")
	}
}

func TestPublishLinesDoesNotWaitForMoreInput(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	input, typing := io.Pipe()
	done := make(chan error)
	go func() {
		_, err := stream.PublishLines(t.Context(), r.client, "out.x", input)
		done <- err
	}()
	_, err := io.WriteString(typing, "1\r\n")
	r.must(err)
	testenv.Eventually(t, "the first line", func() bool { return r.prefix() == 1 })
	r.must(errors.Join(typing.Close(), <-done))
}

func TestPublishAwaitsTheStream(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{MaxMsgs: 3, Discard: jetstream.DiscardNew})
	object, err := item.ParseJSON([]byte(`{"n":1.10}`))
	r.must(err)
	publish := stream.Publish{NATS: r.client, Subject: "out.x", Headers: map[string]string{"Kind": "alert"}}
	for _, publish.Data = range []item.Value{item.Text(`say "hi"`), object, {}} {
		_, err = publish.Call(t.Context(), readerExecution())
		r.must(err)
	}
	r.holds(`out.x say "hi"`, `out.x {"n":1.10}`, "out.x ")
	if kind := r.messages()[0].Header.Get("Kind"); kind != "alert" {
		t.Errorf("the header is %q", kind)
	}
	_, err = publish.Call(t.Context(), readerExecution())
	if r.fails(err, "the stream is full"); step.ClassOf(err) != step.ClassOutage {
		t.Errorf("%v is no outage", err)
	}
}

func TestPublishTakesOnlyTheStreamsAnswer(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	_, err := r.js.Conn().Subscribe("out.x", func(m *nats.Msg) { _ = m.Respond([]byte("a service was here")) })
	r.must(errors.Join(err, r.js.Conn().Flush()))
	publish := func(header, value string) error {
		task := stream.Publish{NATS: r.client, Subject: "out.x", Data: item.Text(value), Headers: map[string]string{header: value}}
		_, err := task.Call(t.Context(), readerExecution())
		return err
	}
	r.must(errors.Join(publish(jetstream.MsgIDHeader, "a"), publish(jetstream.MsgIDHeader, "a")))
	r.fails(publish(jetstream.ExpectedLastSeqHeader, "7"), "does not hold")
	r.change(func(c *jetstream.StreamConfig) { c.NoAck = true })
	r.must(publish("Kind", "b"))
	testenv.Eventually(t, "the unacknowledged message", func() bool { return len(r.messages()) == 2 })
	r.holds("out.x a", "out.x b")
}

func TestPublishReachesSubscribersWithNoStream(t *testing.T) {
	t.Parallel()
	for _, withJetStream := range []bool{true, false} {
		srv := natstest.Start(t, func(o *server.Options) { o.JetStream = withJetStream })
		conn := srv.Conn()
		sub, err := conn.SubscribeSync("alerts")
		if err := errors.Join(err, conn.Flush()); err != nil {
			t.Fatal(err)
		}
		publish := stream.Publish{NATS: readerClient(t, srv.URL()), Subject: "alerts", Data: item.Text("late")}
		if _, err := publish.Call(t.Context(), readerExecution()); err != nil {
			t.Fatal(err)
		}
		if msg, err := sub.NextMsg(30 * time.Second); err != nil || string(msg.Data) != "late" {
			t.Errorf("received %v, %v", msg, err)
		}
	}
}

func TestPublishRefusesWhatWouldChangeTheMessagesShape(t *testing.T) {
	t.Parallel()
	for want, publish := range map[string]stream.Publish{
		"wildcard":   {Subject: "alerts.*"},
		"space":      {Subject: "alerts reply"},
		"line break": {Subject: "alerts", Headers: map[string]string{"A": "1\r\nB: 2"}},
	} {
		if err := publish.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRequestKeepsTheReplyOrFails(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	conn := r.js.Conn()
	_, err := conn.Subscribe("service.*", func(m *nats.Msg) {
		switch m.Subject {
		case "service.echo":
			_ = m.Respond(m.Data)
		case "service.broken":
			_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Nats-Service-Error": {"no such day"}, "Nats-Service-Error-Code": {"400"}}})
		}
	})
	r.must(errors.Join(err, conn.Flush()))
	for sent, want := range map[string]string{`{"id":9007199254740993}`: `{"id":9007199254740993}`, "done": `"done"`, "": `""`} {
		x := readerExecution()
		_, err := stream.Request{NATS: r.client, Subject: "service.echo", Data: item.Text(sent)}.Call(t.Context(), x)
		r.must(err)
		if got, _ := step.Key[json.RawMessage]("reply").Get(x.Result); string(got) != want {
			t.Errorf("the reply is %s, want %s", got, want)
		}
	}
	for want, test := range map[string]struct {
		request stream.Request
		class   step.Class
	}{
		`error 400: "no such day"`: {stream.Request{Subject: "service.broken"}, step.Unclassified},
		"nothing is listening":     {stream.Request{Subject: "absent"}, step.ClassOutage},
		"no reply within 20ms":     {stream.Request{Subject: "service.silent", Timeout: 20 * time.Millisecond}, step.ClassOutage},
	} {
		test.request.NATS = r.client
		_, err := test.request.Call(t.Context(), readerExecution())
		if r.fails(err, want); step.ClassOf(err) != test.class {
			t.Errorf("%v has class %d", err, step.ClassOf(err))
		}
	}
}
