package stream_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

func TestClientDialsAgainAfterAFailure(t *testing.T) {
	t.Parallel()
	srv := natstest.Start(t)
	srv.Stop()
	client := readerClient(t, strings.Replace(srv.URL(), "//", "//ann:s3cret@", 1))
	_, err := client.Conn(t.Context())
	if step.ClassOf(err) != step.ClassOutage || strings.Contains(err.Error(), "s3cret") || !strings.Contains(err.Error(), "127.0.0.1") {
		t.Fatalf("with the server down: %v", err)
	}
	srv.Restart()
	first, err := client.Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	first.Close()
	if second, err := client.Conn(t.Context()); err != nil || !second.IsConnected() {
		t.Fatalf("after the connection closed: %v", err)
	}
	_ = client.Close()
	_, err = client.Conn(t.Context())
	wantReaderFailure(t, err, "closed")
}

func TestPasswordsStayOutOfErrors(t *testing.T) {
	t.Parallel()
	srv := natstest.Start(t, func(o *server.Options) { o.Username, o.Password = "ann", "right" })
	for password, want := range map[string]string{
		"s3cret": "check the NATS credentials", "s3cret%zz": "percent-encoded", "s3cret/x": "percent-encoded",
		"12/s3cret": "percent-encoded", "12#s3cret": "percent-encoded", "12,s3cret": "percent-encoded",
	} {
		_, err := readerClient(t, strings.Replace(srv.URL(), "//", "//ann:"+password+"@", 1)).Conn(t.Context())
		wantReaderFailure(t, err, want)
		if strings.Contains(err.Error(), "s3cret") || strings.Contains(err.Error(), ":12") {
			t.Errorf("%q shows the password", err)
		}
	}
}

func TestClientAddressesItsDomain(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{}, func(o *server.Options) { o.JetStreamDomain = "hub" })
	r.send("orders.new", 3)
	inDomain := func(domain string) *stream.Client {
		client := stream.NewClient(stream.Dial(r.server.URL()), stream.WithDomain(domain))
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	r.source.NATS = inDomain("hub")
	r.wantDrain(1, 3)
	r.source.NATS = inDomain("leaf")
	if err := r.source.Prepare(r.ctx(), r.x); err == nil || !strings.Contains(err.Error(), "domain") {
		t.Fatalf("in a domain that does not exist: %v", err)
	}
}

func TestClassifyTellsOutagesFromFaults(t *testing.T) {
	for err, outage := range map[error]bool{
		nats.ErrNoServers: true, nats.ErrReconnectBufExceeded: true, nats.ErrNoResponders: true, context.DeadlineExceeded: true,
		&jetstream.APIError{Code: 503}: true, step.Outage(nats.ErrAuthorization): true,
		nats.ErrAuthorization: false, nats.ErrMaxPayload: false, jetstream.ErrJetStreamNotEnabledForAccount: false,
		jetstream.ErrStreamNotFound: false, context.Canceled: false, errors.New("other"): false,
	} {
		if got := stream.Classify(fmt.Errorf("ack: %w", err)); (step.ClassOf(got) == step.ClassOutage) != outage {
			t.Errorf("%v: outage should be %t", got, outage)
		}
	}
}
