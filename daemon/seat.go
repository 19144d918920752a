package daemon

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

const (
	seatKey   = "service"
	seatTTL   = 5 * time.Second
	seatRenew = 1500 * time.Millisecond
	// sharedState is the sitter of all the replicas that keep their state in NATS.
	sharedState = "nats"
)

var errSeatTaken = errors.New("another batchd serves this namespace from other state: " +
	"give them all --state nats to share the work, or each its own --namespace")

// SeatBucket names the bucket that says which service has a namespace. It holds nothing worth keeping.
func SeatBucket(namespace string) string { return strings.ReplaceAll(namespace, ".", "_") + "_service" }

// A seat is the right to serve a namespace. Services with separate state would each fire the triggers, so
// only those with one state hold it at a time. It is a key that expires unless it is renewed.
type seat struct {
	*daemon
	self     sitter
	lost     context.CancelCauseFunc
	stop     context.CancelFunc
	renewing sync.WaitGroup

	mu       sync.Mutex
	bucket   jetstream.KeyValue
	revision uint64
	// tried is when the last renewal began, and failure what came of it.
	tried   time.Time
	failure error
}

// A sitter with no State has left.
type sitter struct {
	Format int `json:"format"`
	// State names the store, so that a service which has crashed gets its seat back at once.
	State string `json:"state,omitempty"`
	// Process tells apart two services on copies of one data folder.
	Process string `json:"process,omitempty"`
}

// takeSeat stands by until the seat is free, and calls lost if another service takes it later.
func (d *daemon) takeSeat(ctx context.Context, lost context.CancelCauseFunc) error {
	s := &seat{daemon: d, self: sitter{Format: 1, State: sharedState}, lost: lost}
	if !d.Runner.Shared {
		state, err := stateID(ctx, d.Store)
		if err != nil {
			return err
		}
		s.self.State, s.self.Process = state, rand.Text()
	}
	if err := s.standBy(ctx); err != nil {
		return err
	}
	d.seat, s.tried = s, time.Now().Round(0)
	// The seat is held through the grace time of a shutdown.
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.renewing.Go(func() { s.keep(ctx) })
	return nil
}

// keep holds the seat until ctx ends. After an outage it must come back before a service that stands by
// counts the seat as expired, so it soon tries again.
func (s *seat) keep(ctx context.Context) {
	for wait := seatRenew; pause(ctx, wait); {
		if wait = seatRenew; s.renew(ctx, 0) != nil {
			wait /= 5
		}
	}
}

// held keeps a service that wakes from a freeze from firing what its successor has fired. An outage counts
// as held, since a job that needs no NATS should keep its schedule.
func (s *seat) held(ctx context.Context) bool {
	return !errors.Is(s.renew(ctx, seatTTL), errSeatTaken)
}

// renew returns the result of a renewal that began at most so long ago.
func (s *seat) renew(ctx context.Context, maxAge time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(s.failure, errSeatTaken) || time.Since(s.tried).Abs() < maxAge {
		return s.failure
	}
	ctx, cancel := context.WithTimeout(ctx, seatRenew)
	defer cancel()
	s.tried = time.Now().Round(0) // The wall clock counts a machine's sleep too.
	s.failure = s.sit(ctx, func(other sitter) bool { return other == s.self || other.State == "" })
	if errors.Is(s.failure, errSeatTaken) {
		s.lost(s.failure)
	}
	return s.failure
}

func (s *seat) standBy(ctx context.Context) error {
	var taken time.Time
	for first := true; ; first = false {
		err := s.retry(ctx, "NATS", func(ctx context.Context) error {
			err := s.sit(ctx, func(other sitter) bool {
				// After an outage of NATS, the seat has expired for a service that is about to renew it.
				expired := other == sitter{} && time.Since(taken) > 2*seatRenew
				if other.State != "" {
					taken = time.Now()
				}
				return expired || other.State == s.self.State || other.Format > 0 && other.State == ""
			})
			if step.ClassOf(err) == step.ClassOutage && !taken.IsZero() {
				taken = time.Now().Add(seatRenew)
			}
			return err
		})
		if !errors.Is(err, errSeatTaken) {
			return err
		}
		if first {
			s.log.Warn().Err(err).Msg("standing by")
		}
		if !pause(ctx, seatRenew/5) {
			return context.Cause(ctx)
		}
	}
}

// sit writes this service into the seat, if it may take that from the present sitter.
func (s *seat) sit(ctx context.Context, mayTake func(sitter) bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, seatTTL)
	defer cancel()
	defer func() {
		if err != nil && !errors.Is(err, errSeatTaken) {
			s.bucket, err = nil, stream.Classify(err)
		}
	}()
	if s.bucket == nil {
		if s.bucket, err = s.openBucket(ctx); err != nil {
			return err
		}
	}
	var other sitter
	var revision uint64
	switch entry, err := s.bucket.Get(ctx, seatKey); {
	case err == nil:
		revision = entry.Revision()
		if err := json.Unmarshal(entry.Value(), &other); err != nil {
			return err
		}
	case !errors.Is(err, jetstream.ErrKeyNotFound):
		return err
	}
	if !mayTake(other) {
		return errSeatTaken
	}
	err = s.write(ctx, s.self, revision)
	if api, ok := errors.AsType[*jetstream.APIError](err); ok && api.Code == 400 {
		if other == s.self {
			return nil // Another replica has just renewed it.
		}
		return step.Outage(err) // Someone came between, and the next try sees who.
	}
	return err
}

func (s *seat) write(ctx context.Context, who sitter, expected uint64) error {
	value, err := json.Marshal(who)
	if err != nil {
		return err
	}
	if expected == 0 {
		s.revision, err = s.bucket.Create(ctx, seatKey, value)
	} else {
		s.revision, err = s.bucket.Update(ctx, seatKey, value, expected)
	}
	return err
}

func (s *seat) openBucket(ctx context.Context) (jetstream.KeyValue, error) {
	js, err := s.NATS.JetStream(ctx)
	if err != nil {
		return nil, err
	}
	s.conn.Store(js.Conn())
	config := jetstream.KeyValueConfig{
		Bucket: SeatBucket(s.Runner.Namespace), Description: "The batchd that serves this namespace",
		TTL: seatTTL, MaxBytes: 1 << 20,
	}
	bucket, err := js.KeyValue(ctx, config.Bucket)
	if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return bucket, err
	}
	if js.Conn().ConnectedClusterName() != "" {
		config.Replicas = 3
		if bucket, err = js.CreateKeyValue(ctx, config); err == nil || step.ClassOf(stream.Classify(err)) == step.ClassOutage {
			return bucket, err
		}
		config.Replicas = 1 // The cluster may have fewer servers.
	}
	if bucket, err = js.CreateKeyValue(ctx, config); errors.Is(err, jetstream.ErrBucketExists) {
		err = step.Outage(err)
	}
	return bucket, err
}

// leave frees the seat, which expires if that fails. Replicas leave it to those that remain.
func (s *seat) leave() {
	s.stop()
	s.renewing.Wait()
	if s.bucket != nil && s.revision != 0 && !s.Runner.Shared {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.write(ctx, sitter{Format: 1}, s.revision)
	}
}

// stateID returns a name for the store that lasts as long as it does.
func stateID(ctx context.Context, store kv.Store) (string, error) {
	const key = "service.id"
	entry, err := store.Get(ctx, key)
	if errors.Is(err, kv.ErrNotFound) {
		entry.Value = []byte(rand.Text())
		_, err = store.Put(ctx, key, entry.Value, kv.Absent)
	}
	return string(entry.Value), err
}
