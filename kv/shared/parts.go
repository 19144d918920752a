package shared

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// A value too large for one message is written as parts, under an id that is never used again. Only then does
// the key's own message name them, so a reader sees the old value or the new one.
const (
	// partsHeader holds the id and the number of the parts.
	partsHeader = "Batchd-Parts"
	// partsPrefix starts the keys of parts, PREFIX.ID.INDEX.KEY, and is outside those that kv.Key makes.
	partsPrefix = "/parts"
	maxPartSize = 512 << 10
	// partsGrace is the age at which parts that no key names are removed. A write has half of it.
	partsGrace = 10 * time.Minute
)

func partKey(id string, index int, key string) string {
	return partsPrefix + "." + id + "." + strconv.Itoa(index) + "." + key
}

// partsOf returns the parts that a message names, if any.
func partsOf(msg *jetstream.RawStreamMsg) (id string, count int) {
	if msg == nil {
		return "", 0
	}
	id, number, _ := strings.Cut(msg.Header.Get(partsHeader), " ")
	count, _ = strconv.Atoi(number)
	return id, count
}

func (s *store) putParts(ctx context.Context, key string, value []byte, expected kv.Revision) (kv.Revision, error) {
	replaced, err := s.last(ctx, key)
	if err != nil {
		return 0, err
	}
	writing, cancel := context.WithTimeout(ctx, partsGrace/2)
	defer cancel()
	id, count := rand.Text(), 0
	for part := range slices.Chunk(value, s.partSize) {
		if _, err := s.publish(writing, partKey(id, count, key), nil, part, kv.Any); err != nil {
			s.drop(ctx, id)
			return 0, err
		}
		count++
	}
	if deadline, _ := writing.Deadline(); time.Now().After(deadline) {
		return 0, step.Outage(fmt.Errorf("write the shared state: %w", context.DeadlineExceeded))
	}
	revision, err := s.write(writing, key, nats.Header{partsHeader: {id + " " + strconv.Itoa(count)}}, nil, expected)
	if old, _ := partsOf(replaced); err == nil && old != "" {
		s.drop(ctx, old)
	} else if errors.Is(err, kv.ErrConflict) {
		s.drop(ctx, id)
	}
	return revision, err
}

// join returns the value that a key's message holds or names. whole is false if a part is gone.
func (s *store) join(ctx context.Context, key string, msg *jetstream.RawStreamMsg) (value []byte, whole bool, _ error) {
	id, count := partsOf(msg)
	if id == "" {
		return msg.Data, true, nil
	}
	for index := range count {
		part, err := s.last(ctx, partKey(id, index, key))
		if part == nil || err != nil {
			return nil, false, err
		}
		if index == 0 {
			value = make([]byte, 0, count*len(part.Data))
		}
		value = append(value, part.Data...)
	}
	return value, true, nil
}

// drop removes parts. What it fails to remove, a sweep will.
func (s *store) drop(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_ = s.stream.Purge(ctx, jetstream.WithPurgeSubject(s.subjects+partsPrefix+"."+id+".>"))
}

func (s *store) sweepUntilClosed() {
	defer close(s.swept)
	for {
		_ = s.sweep(s.open, partsGrace) // The next one tries again.
		select {
		case <-time.After(partsGrace):
		case <-s.open.Done():
			return
		}
	}
}

// sweep removes the parts of values that were deleted, replaced or never finished.
func (s *store) sweep(ctx context.Context, grace time.Duration) error {
	firsts, info, err := s.keys(ctx, partsPrefix+".*.0.>")
	if err != nil {
		return err
	}
	for _, first := range firsts {
		fields := strings.SplitN(first, ".", 4)
		id, key := fields[1], fields[3]
		current, err := s.last(ctx, key)
		if err != nil {
			return err
		}
		if named, _ := partsOf(current); named == id {
			continue
		}
		part, err := s.last(ctx, first)
		if err != nil {
			return err
		}
		if part != nil && info.TimeStamp.Sub(part.Time) >= grace { // Both are times of the server.
			s.drop(ctx, id)
		}
	}
	return nil
}
