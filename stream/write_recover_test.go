package stream_test

import (
	"context"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/clustertest"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

var writeForgetful = jetstream.StreamConfig{Duplicates: 100 * time.Millisecond}

func writeCrashAt(written int64) func(step.Checkpoint) bool {
	return func(cp step.Checkpoint) bool { return cp.Counts.Written >= written }
}

func TestWriterCrashAfterCommitWritesOncePastTheDuplicateWindow(t *testing.T) {
	t.Parallel()
	eachWriteTarget(t, writeForgetful, func(_ *testing.T, r *writeRig) {
		r.state.crash = writeCrashAt(1000)
		_, err := r.count(2200)
		r.fails(err, "crash")
		r.outliveIDs()
		r.finish(2200)
	})
}

func TestWriterGoesOnFromAPartlyStoredChunk(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		room      int64
		loseState bool
	}{"with its state": {1234, false}, "with no state": {1234, true}, "in the first chunk with no state": {123, true}} {
		t.Run(name, func(t *testing.T) {
			config := writeForgetful
			config.MaxMsgs, config.Discard = test.room, jetstream.DiscardNew
			eachWriteTarget(t, config, func(t *testing.T, r *writeRig) {
				_, err := r.count(2000)
				if r.fails(err, "the stream is full"); step.ClassOf(err) != step.ClassOutage || r.prefix() != int(test.room) {
					t.Fatalf("a full stream holds %d after error class %d", r.prefix(), step.ClassOf(err))
				}
				r.change(func(c *jetstream.StreamConfig) { c.MaxMsgs = -1 })
				r.outliveIDs()
				if test.loseState {
					r.state, r.run = writeStore{}, "run2"
				}
				r.opts.Size = 70 // Whole chunks now fall within what is stored.
				r.state.crash = writeCrashAt(test.room - 20)
				_, err = r.count(2000)
				r.fails(err, "crash")
				r.opts.Size = 500
				r.finish(2000)
			})
		})
	}
}

func TestWriterFindsItsPlaceFarBehindOtherPublishers(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), writeForgetful)
	r.foreign(100)
	r.state.crash = writeCrashAt(1000)
	_, err := r.count(5000)
	r.fails(err, "crash")
	r.foreign(20_000)
	r.outliveIDs()
	r.state, r.run = writeStore{}, "run2"
	r.finish(5000)
}

func TestWriterLetsNothingPastARefusedMessage(t *testing.T) {
	t.Parallel()
	eachWriteTarget(t, jetstream.StreamConfig{MaxBytes: 200_000, Discard: jetstream.DiscardNew}, func(t *testing.T, r *writeRig) {
		texts := make([]string, 400)
		for i := range texts {
			texts[i] = strconv.Itoa(i + 1)
		}
		texts[300] += strings.Repeat(" ", 190_000) // There is room for those after it.
		_, err := r.documents(texts...)
		if r.fails(err, "the stream is full"); r.prefix() != 300 {
			t.Errorf("the stream holds %d messages, want the 300 before the refused one", r.prefix())
		}
	})
}

func TestWriterSharesItsSubjectWithABusyPublisher(t *testing.T) {
	t.Parallel()
	eachWriteTarget(t, jetstream.StreamConfig{}, func(t *testing.T, r *writeRig) {
		r.opts.Size = 5000
		r.amongPublishers(func() {
			_, err := r.count(6000)
			r.must(err)
		})
		if got := r.prefix(); got != 6000 {
			t.Errorf("the stream holds %d", got)
		}
	})
}

func TestWriterKeepsACheckpointThatIsAheadByEmptyChunks(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	var lowest atomic.Int64
	keepFew := func(_ context.Context, i int) (item.Item, error) {
		if lowest.CompareAndSwap(0, int64(i)); i > 10 {
			return item.Item{}, step.ErrFilter
		}
		return item.New(item.Int(int64(i)), nil), nil
	}
	few := step.Chunk("few", step.Range(1, 3000), keepFew, r.writer, r.opts)
	r.state.crash = func(cp step.Checkpoint) bool { return cp.Counts.Read > 2000 }
	_, err := r.start(few)
	r.fails(err, "crash")
	lowest.Store(0)
	cp, err := r.start(few)
	r.must(err)
	if lowest.Load() != 2001 || cp.Counts.Read != 3000 || r.prefix() != 10 {
		t.Errorf("went on from %d to %+v with %d stored", lowest.Load(), cp.Counts, r.prefix())
	}
}

func TestWriterShowsNoContextAndStillRecoversThem(t *testing.T) {
	t.Parallel()
	const count step.Key[int] = "private"
	for _, loseState := range []bool{false, true} {
		r := newWriteRig(t, natstest.Start(t), writeForgetful)
		counting := step.Chunk("counting", step.Range(1, 2000), func(ctx context.Context, _ int) (item.Item, error) {
			x := step.From(ctx)
			n, _ := count.Get(x.Context)
			err := errors.Join(count.Set(x.Context, n+1), count.Set(x.JobContext, n+1), count.Set(x.Result, n+1))
			return item.New(item.Int(int64(n+1)), nil), err
		}, r.writer, r.opts)
		r.state.crash = writeCrashAt(1000)
		_, err := r.start(counting)
		r.fails(err, "crash")
		if r.outliveIDs(); loseState {
			r.state, r.run = writeStore{}, "run2"
		}
		cp, err := r.start(counting)
		if r.must(err); r.prefix() != 2000 || string(cp.Result["private"]) != "2000" {
			t.Errorf("the stream holds %d and the result is %s", r.prefix(), cp.Result)
		}
		last, err := r.out.GetLastMsgForSubject(t.Context(), "out.x")
		r.must(err)
		shown, err := base64.RawURLEncoding.DecodeString(last.Header.Get("Batchd-Checkpoint"))
		if r.must(err); !regexp.MustCompile(`"key":"".*"done":true`).Match(shown) || strings.Contains(string(shown), "private") {
			t.Errorf("readers of the stream see %s", shown)
		}
	}
}

func TestWriterNeedsNoRoomForItsCheckpoint(t *testing.T) {
	t.Parallel()
	config := writeForgetful
	config.MaxMsgSize = 300
	r := newWriteRig(t, natstest.Start(t), config)
	r.state.crash = writeCrashAt(1000)
	_, err := r.count(1500)
	r.fails(err, "crash")
	r.outliveIDs()
	r.state, r.run = writeStore{}, "run2"
	r.finish(1500)
}

func TestWriterWritesAgainForANewRun(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	r.finish(600)
	r.run = "run2"
	_, err := r.count(600)
	if r.must(err); len(r.messages()) != 1200 {
		t.Errorf("two runs stored %d messages", len(r.messages()))
	}
}

func TestWriterRefillsAStreamRestoredFromABackup(t *testing.T) {
	t.Parallel()
	srv := natstest.Start(t)
	r := newWriteRig(t, srv, jetstream.StreamConfig{})
	backup := filepath.Join(t.TempDir(), "backup")
	offline := func(from, to string) {
		srv.Stop()
		r.must(errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from))))
		srv.Restart()
		r.js = srv.JetStream()
		r.out, _ = r.js.Stream(t.Context(), "OUT")
		r.writer.NATS = readerClient(t, srv.URL())
	}
	r.state.crash = writeCrashAt(500)
	_, err := r.count(3000)
	r.fails(err, "crash")
	offline(srv.Dir, backup)
	r.state.crash = writeCrashAt(2000)
	_, err = r.count(3000)
	r.fails(err, "crash")
	offline(backup, srv.Dir)
	r.foreign(2000) // The lost sequences are used again.
	r.finish(3000)
}

func TestWriterGoesOnAfterAPurgeAndStopsAfterADelete(t *testing.T) {
	t.Parallel()
	srv := natstest.Start(t)
	r := newWriteRig(t, srv, jetstream.StreamConfig{})
	r.state.crash = writeCrashAt(1000)
	_, err := r.count(3000)
	r.fails(err, "crash")
	next := strconv.Itoa(r.prefix() + 1)
	r.must(r.out.Purge(t.Context()))
	r.state.crash = writeCrashAt(2000)
	_, err = r.count(3000)
	if r.fails(err, "crash"); string(r.messages()[0].Data) != next {
		t.Errorf("went on with %s after the purge", r.messages()[0].Data)
	}

	r.must(r.js.DeleteStream(t.Context(), "OUT"))
	srv.CreateStream(r.out.CachedInfo().Config)
	_, err = r.count(3000)
	r.fails(err, "batchd seek")
}

func TestWriterIsFencedByANewerOne(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ shared, frozenLong bool }{
		"alone": {}, "among publishers": {shared: true}, "among publishers after a long freeze": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			var config jetstream.StreamConfig
			if test.frozenLong {
				config = writeForgetful
			}
			eachWriteTarget(t, config, func(t *testing.T, r *writeRig) {
				old := r.open()
				r.must(old(1, 100))
				if test.shared {
					r.foreign(1)
				}
				r.must(old(101, 200))
				newer := r.open()
				r.must(newer(201, 250))
				if test.frozenLong {
					r.outliveIDs()
				}
				if err := old(201, 300); !errors.Is(err, step.ErrFenced) {
					t.Errorf("the older writer got %v", err)
				}
				if r.must(newer(251, 400)); r.prefix() != 400 {
					t.Errorf("the stream holds %d", r.prefix())
				}
			})
		})
	}
}

func TestWriterDoesNotReopenOverANewerOne(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	x := readerExecution()
	x.Owner = "old"
	w, cp, err := r.writer.Open(t.Context(), x, step.Checkpoint{Format: 1, Key: "k", Generation: 1})
	r.must(err)
	r.must(errors.Join(w.Close(), r.open()(1, 10)))
	x.Reopening = true
	if _, _, err := r.writer.Open(t.Context(), x, cp); !errors.Is(err, step.ErrFenced) {
		t.Errorf("the older writer got %v", err)
	}
}

func TestWriterOpensAgainForAnEarlierAttemptsLateMessages(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, natstest.Start(t), jetstream.StreamConfig{})
	old, newer := r.open(), r.open()
	r.must(old(1, 100))
	if err := newer(1, 200); step.ClassOf(err) != step.ClassOutage {
		t.Fatalf("got %v, want an outage", err)
	}
	if r.must(r.open()(1, 200)); r.prefix() != 200 {
		t.Errorf("the stream holds %d", r.prefix())
	}
}

var writePatient = step.Retry{For: time.Minute, Backoff: 10 * time.Millisecond, MaxBackoff: 200 * time.Millisecond}

func TestWriterOutlastsBrokenConnections(t *testing.T) {
	t.Parallel()
	srv := natstest.Start(t)
	r := newWriteRig(t, srv, writeForgetful)
	proxy := srv.Proxy(2 * time.Millisecond)
	r.writer.NATS = readerClient(t, proxy.URL())
	r.opts = step.Options{Size: 4000, Retry: writePatient}
	var chunks, retries int
	r.emit = func(e step.Event) {
		switch e.Kind {
		case step.ChunkWritten:
			if chunks++; chunks%2 == 0 && chunks < 10 {
				time.AfterFunc(time.Duration(chunks)*time.Millisecond, proxy.Cut)
			}
		case step.Retrying:
			retries++
		}
	}
	if r.finish(30_000); retries == 0 {
		t.Error("no cut was noticed")
	}
}

func TestWriterOutlastsTheLeaderOfASharedReplicatedStream(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		atomic bool
		items  int
	}{"one at a time": {false, 1500}, "batches": {true, 15_000}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			writePastTheLeader(t, jetstream.StreamConfig{Replicas: 3, AllowAtomicPublish: test.atomic}, test.items)
		})
	}
}

func writePastTheLeader(t *testing.T, config jetstream.StreamConfig, items int) {
	cluster := clustertest.Start(t)
	r := newWriteRig(t, cluster["n0"], config)
	var err error
	r.writer.NATS = readerClient(t, cluster.URL())
	r.js, err = readerClient(t, cluster.URL()).JetStream(t.Context())
	r.must(err)
	r.out, err = r.js.Stream(t.Context(), "OUT")
	r.must(err)
	r.opts = step.Options{Size: items / 10, Retry: writePatient}
	var stopping sync.WaitGroup
	var once sync.Once
	r.emit = func(e step.Event) {
		if e.Kind == step.CheckpointSaved && e.Counts.Written >= int64(items/5) {
			once.Do(func() { stopping.Go(func() { cluster.StopLeader(t, r.js, "OUT") }) })
		}
	}
	r.amongPublishers(func() { _, err = r.count(items) })
	stopping.Wait()
	if r.must(err); r.prefix() != items {
		t.Errorf("the stream holds %d", r.prefix())
	}
}
