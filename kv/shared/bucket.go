// Package shared is the state store that several processes share: [kv.Store] on a JetStream key-value bucket.
//
// It works on the bucket's stream and not through the client's key-value API, whose reads any replica may
// answer. Here every read goes to the stream's leader.
package shared

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/jserr"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

const (
	// format is the layout of the bucket, kept in its stream's metadata under formatName.
	format     = "1"
	formatName = "batchd.format"
	// callTimeout bounds one request. A stream that changes its leader drops requests unanswered.
	callTimeout = 5 * time.Second
)

// The server's error codes that have no name in the client.
const (
	codeNoPeers        jetstream.ErrorCode = 10005
	codeNotClustered   jetstream.ErrorCode = 10074
	codeWriteInProcess jetstream.ErrorCode = 10164
)

// Open returns the store in a bucket, which it creates if need be: with three replicas in a cluster, and one
// on a lone server. It needs nats-server 2.11 or later. Closing the store leaves the connection open.
func Open(ctx context.Context, js jetstream.JetStream, bucket string) (kv.Store, error) {
	stream, err := openBucket(ctx, js, bucket)
	if err != nil {
		return nil, fmt.Errorf("open the shared state in bucket %s: %w", bucket, err)
	}
	s := &store{
		js: js, stream: stream, name: "KV_" + bucket, subjects: "$KV." + bucket + ".",
		partSize: int(min(js.Conn().MaxPayload()/2, maxPartSize)), listings: map[string]*listing{}, swept: make(chan struct{}),
	}
	// The server of another domain takes a bucket's writes under its API prefix.
	if options := js.Options(); options.Domain != "" {
		s.route = "$JS." + options.Domain + ".API."
	} else if prefix := strings.TrimSuffix(options.APIPrefix, ".") + "."; prefix != "." && prefix != jetstream.DefaultAPIPrefix {
		s.route = prefix
	}
	s.open, s.close = context.WithCancel(context.WithoutCancel(ctx))
	go s.sweepUntilClosed()
	return s, nil
}

func openBucket(ctx context.Context, js jetstream.JetStream, bucket string) (jetstream.Stream, error) {
	if bucket == "" || strings.ContainsFunc(bucket, func(r rune) bool { return !isNameRune(r) }) {
		return nil, errors.New("a bucket's name has only letters, digits, _ and -")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return nil, classify(err)
	}
	if account.API.Level < 1 { // Earlier servers cannot expire a delete marker.
		return nil, fmt.Errorf("it needs nats-server 2.11 or later, and this is %s: upgrade the server, or use --state local",
			js.Conn().ConnectedServerVersion())
	}
	stream, err := js.Stream(ctx, "KV_"+bucket)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = createBucket(ctx, js, bucket)
	}
	if err != nil {
		return nil, classify(err)
	}
	config := &stream.CachedInfo().Config
	switch stored := config.Metadata[formatName]; {
	case stored == "":
		return nil, errors.New("batchd did not create it: remove it, or choose another --namespace")
	case stored != format:
		return nil, fmt.Errorf("it has format %s and this batchd reads %s: upgrade batchd", stored, format)
	case config.MaxAge != 0 || config.MaxMsgsPerSubject != 1:
		return nil, errors.New("its settings were changed: it needs a history of 1 and no TTL")
	}
	config.AllowDirect = false // In the handle's own copy, whatever the bucket allows.
	return stream, nil
}

func createBucket(ctx context.Context, js jetstream.JetStream, bucket string) (jetstream.Stream, error) {
	config := jetstream.StreamConfig{
		Name: "KV_" + bucket, Subjects: []string{"$KV." + bucket + ".>"}, Replicas: 3,
		Description: "batchd's runs and checkpoints", Metadata: map[string]string{formatName: format},
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, AllowRollup: true, DenyDelete: true, AllowMsgTTL: true,
	}
	stream, err := js.CreateStream(ctx, config)
	if codeOf(err) == codeNotClustered {
		config.Replicas = 1
		stream, err = js.CreateStream(ctx, config)
	}
	switch codeOf(err) {
	case jetstream.JSErrCodeStreamNameInUse:
		// Another process was quicker, and a cluster may deny for a moment that its stream exists.
		stream, err = js.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			err = step.Outage(err)
		}
	case codeNoPeers:
		return nil, step.Outage(fmt.Errorf("%w (the state needs three servers of the cluster to be up)", err))
	}
	return stream, err
}

func isNameRune(r rune) bool {
	return r == '_' || r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}

func codeOf(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

// classify marks the error of a request as an outage, unless the server or the client refused it for good.
func classify(err error) error {
	const accountFull = 10002
	api, answered := errors.AsType[*jetstream.APIError](err)
	switch {
	case err == nil, errors.Is(err, context.Canceled), errors.Is(err, nats.ErrMaxPayload),
		errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount),
		answered && !jserr.Passes(api) && api.ErrorCode != accountFull:
		return err
	}
	return step.Outage(err)
}
