package shared

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

const (
	// operationHeader marks a deleted key, as in any key-value bucket.
	operationHeader = "KV-Operation"
	// markerLife is how long the server keeps such a marker. It must outlast listingLife.
	markerLife = 5 * time.Minute
)

var errClosed = errors.New("the state store is closed")

// A store keeps each key as the one message of a subject, whose sequence is its revision.
type store struct {
	js     jetstream.JetStream
	stream jetstream.Stream
	name   string
	// A key is stored as subjects+key, and published to route+subjects+key.
	route, subjects string
	partSize        int

	open  context.Context // Ends with Close.
	close context.CancelFunc
	swept chan struct{}

	mu       sync.Mutex
	listings map[string]*listing
}

func (s *store) Close() error {
	s.close()
	<-s.swept
	return nil
}

// check refuses what [kv.Key] cannot have made, which could be a wildcard or another key's part.
func (s *store) check(key string) error {
	if s.open.Err() != nil {
		return errClosed
	}
	illegal := func(r rune) bool { return !isNameRune(r) && r != '.' && r != '=' }
	if len(key) > maxKeyBytes || strings.ContainsFunc(key, illegal) || slices.Contains(strings.Split(key, "."), "") {
		return fmt.Errorf("%.100q is not a key of at most %d bytes made by kv.Key", key, maxKeyBytes)
	}
	return nil
}

// maxKeyBytes keeps a publish within the server's default limit on a protocol line.
const maxKeyBytes = 3000

func (s *store) Get(ctx context.Context, key string) (kv.Entry, error) {
	if err := s.check(key); err != nil {
		return kv.Entry{}, err
	}
	for broken := uint64(0); ; {
		msg, err := s.last(ctx, key)
		switch {
		case err != nil:
			return kv.Entry{}, err
		case !isLive(msg):
			return kv.Entry{}, kv.ErrNotFound
		case msg.Sequence == broken:
			return kv.Entry{}, fmt.Errorf("a part of the value of %s was removed from stream %s", key, s.name)
		}
		value, whole, err := s.join(ctx, key, msg)
		if whole || err != nil {
			return kv.Entry{Key: key, Value: value, Revision: kv.Revision(msg.Sequence)}, err
		}
		broken = msg.Sequence // Unless the value was replaced while it was being read.
	}
}

// last returns the message of a key, or nil.
func (s *store) last(ctx context.Context, key string) (*jetstream.RawStreamMsg, error) {
	return s.read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.stream.GetLastMsgForSubject(ctx, s.subjects+key)
	})
}

// read returns nil for a message that is not there. It asks again if no answer comes, since a request that was
// dropped in an election would otherwise cost the whole timeout.
func (s *store) read(ctx context.Context, get func(context.Context) (*jetstream.RawStreamMsg, error)) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for wait := callTimeout / 10; ; wait *= 2 {
		trying, cancel := context.WithTimeout(ctx, wait)
		msg, err := get(trying)
		cancel()
		switch {
		case errors.Is(err, jetstream.ErrMsgNotFound):
			return nil, nil
		case !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil:
			return msg, s.failed("read", err)
		}
	}
}

func (s *store) failed(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s the shared state in stream %s: %w", action, s.name, classify(err))
}

func isLive(msg *jetstream.RawStreamMsg) bool {
	return msg != nil && msg.Header.Get(operationHeader) == ""
}

func (s *store) Put(ctx context.Context, key string, value []byte, expected kv.Revision) (kv.Revision, error) {
	if err := s.check(key); err != nil {
		return 0, err
	}
	if len(value) > s.partSize {
		return s.putParts(ctx, key, value, expected)
	}
	return s.write(ctx, key, nats.Header{}, value, expected)
}

func (s *store) Delete(ctx context.Context, key string, expected kv.Revision) error {
	if err := s.check(key); err != nil {
		return err
	}
	marker := nats.Header{operationHeader: {"DEL"}, jetstream.MsgTTLHeader: {markerLife.String()}}
	_, err := s.write(ctx, key, marker, nil, expected)
	return err
}

// write publishes the message of a key. To the server, a key with a delete marker is not absent.
func (s *store) write(ctx context.Context, key string, header nats.Header, data []byte, expected kv.Revision) (kv.Revision, error) {
	for previous := expected; ; {
		revision, err := s.publish(ctx, key, header, data, previous)
		if expected != kv.Absent || !errors.Is(err, kv.ErrConflict) {
			return revision, err
		}
		current, err := s.last(ctx, key)
		switch {
		case err != nil:
			return 0, err
		case isLive(current):
			return 0, kv.ErrConflict
		case current == nil:
			previous = kv.Absent
		default:
			previous = kv.Revision(current.Sequence)
		}
	}
}

func (s *store) publish(ctx context.Context, key string, header nats.Header, data []byte, previous kv.Revision) (kv.Revision, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if previous != kv.Any {
		header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(uint64(previous), 10))
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		ack, err := s.js.PublishMsg(ctx, &nats.Msg{Subject: s.route + s.subjects + key, Header: header, Data: data})
		switch code := codeOf(err); {
		case err == nil:
			return kv.Revision(ack.Sequence), nil
		case code == jetstream.JSErrCodeStreamWrongLastSequence:
			return 0, kv.ErrConflict
		case code != codeWriteInProcess:
			return 0, s.failed("write", err)
		}
		// Another write of the key awaits its quorum, and is no conflict unless it gets one.
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return 0, s.failed("write", ctx.Err())
		}
	}
}

// keys returns the keys that match a filter, deleted ones too, and the stream's state from before them.
func (s *store) keys(ctx context.Context, filter string) (keys []string, info *jetstream.StreamInfo, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, s.name) // A handle of its own, since Info changes it.
	if err != nil {
		return nil, nil, s.failed("list", err)
	}
	info = stream.CachedInfo()
	listed, err := stream.Info(ctx, jetstream.WithSubjectFilter(s.subjects+filter))
	if err != nil {
		return nil, nil, s.failed("list", err)
	}
	// With no leader, any replica answers.
	if listed.Config.Replicas > 1 && (listed.Cluster == nil || listed.Cluster.Leader == "") {
		return nil, nil, step.Outage(fmt.Errorf("list the shared state: stream %s has no leader", s.name))
	}
	for subject := range listed.State.Subjects {
		keys = append(keys, strings.TrimPrefix(subject, s.subjects))
	}
	return keys, info, nil
}
