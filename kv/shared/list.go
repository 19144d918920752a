package shared

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/kv"
)

const (
	// listingLife is how long a listing is brought up to date before it is made anew.
	listingLife = time.Minute
	// maxChanges is the number of changes past which making it anew is the quicker way.
	maxChanges = 256
	// maxListingBytes bounds the values that one listing keeps.
	maxListingBytes = 4 << 20
)

// A listing remembers the keys under one prefix, and the values that have been read. Each List asks the
// leader what has changed there, so it is never stale, and costs one small request when nothing has.
type listing struct {
	made time.Time

	mu sync.Mutex
	// entries is nil until it is loaded. An entry with no revision has not been read.
	entries map[string]kv.Entry
	bytes   int
	through uint64 // The stream sequence that entries reflects.
}

func (s *store) List(ctx context.Context, r kv.Range) iter.Seq2[kv.Entry, error] {
	return func(yield func(kv.Entry, error) bool) {
		if err := s.check(cmp.Or(r.Prefix, "all")); err != nil {
			yield(kv.Entry{}, err)
			return
		}
		l := s.listingOf(r.Prefix)
		keys, err := l.current(ctx, s, r)
		if err != nil {
			yield(kv.Entry{}, err)
			return
		}
		for _, key := range keys {
			entry, err := l.get(ctx, s, key)
			if !errors.Is(err, kv.ErrNotFound) && (!yield(entry, err) || err != nil) {
				return
			}
		}
	}
}

func (s *store) listingOf(prefix string) *listing {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.listings[prefix]
	if l == nil || l.expired() {
		maps.DeleteFunc(s.listings, func(_ string, l *listing) bool { return l.expired() })
		l = &listing{made: time.Now().Round(0)} // The wall clock counts a machine's sleep too.
		s.listings[prefix] = l
	}
	return l
}

func (l *listing) expired() bool { return time.Since(l.made).Abs() > listingLife }

// current brings the listing up to date, and returns the keys of a range in its order.
func (l *listing) current(ctx context.Context, s *store, r kv.Range) (keys []string, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.update(ctx, s, strings.TrimPrefix(r.Prefix+".>", ".")); err != nil {
		return nil, err
	}
	for key := range l.entries {
		within := r.After == "" || !r.Reverse && key > r.After || r.Reverse && key < r.After
		if within && !strings.HasPrefix(key, partsPrefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	if r.Reverse {
		slices.Reverse(keys)
	}
	return keys, nil
}

func (l *listing) update(ctx context.Context, s *store, filter string) error {
	for changes := 0; l.entries != nil && changes < maxChanges; changes++ {
		msg, err := s.next(ctx, filter, l.through)
		if msg == nil || err != nil {
			return err
		}
		key := strings.TrimPrefix(msg.Subject, s.subjects)
		l.through = msg.Sequence
		switch {
		case !isLive(msg):
			l.forget(key)
		case msg.Header.Get(partsHeader) != "":
			l.keep(kv.Entry{Key: key})
		default:
			l.keep(kv.Entry{Key: key, Value: msg.Data, Revision: kv.Revision(msg.Sequence)})
		}
	}
	keys, info, err := s.keys(ctx, filter)
	if err != nil {
		return err
	}
	l.entries, l.bytes, l.through = make(map[string]kv.Entry, len(keys)), 0, info.State.LastSeq
	for _, key := range keys {
		l.entries[key] = kv.Entry{Key: key}
	}
	return nil
}

// next returns the first message that matches a filter after a sequence, or nil.
func (s *store) next(ctx context.Context, filter string, after uint64) (*jetstream.RawStreamMsg, error) {
	return s.read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(s.subjects+filter))
	})
}

// get holds the lock while it reads, so that an update cannot be overwritten with an older value.
func (l *listing) get(ctx context.Context, s *store, key string) (entry kv.Entry, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry = l.entries[key]; entry.Revision == kv.Absent {
		switch entry, err = s.Get(ctx, key); {
		case err == nil:
			l.keep(entry)
		case errors.Is(err, kv.ErrNotFound):
			l.forget(key)
		}
	}
	entry.Value = bytes.Clone(entry.Value)
	return entry, err
}

func (l *listing) keep(entry kv.Entry) {
	l.forget(entry.Key)
	if l.bytes+len(entry.Value) > maxListingBytes {
		entry = kv.Entry{Key: entry.Key}
	}
	l.entries[entry.Key] = entry
	l.bytes += len(entry.Value)
}

func (l *listing) forget(key string) {
	l.bytes -= len(l.entries[key].Value)
	delete(l.entries, key)
}
