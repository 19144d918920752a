package stream_test

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// readerLosesAcks commits ten of thirty messages with no ack, reads ten more, and goes on after a crash.
func readerLosesAcks(t *testing.T, r *readerRig) {
	r.prepare()
	r.send("orders.new", 30)
	crashed := r.open()
	r.saved.Position = r.read(crashed, 10).End
	r.read(crashed, 10)
	r.must(crashed.Close())
	r.wantDrain(11, 30)
	if r.orders.CachedInfo().Config.Retention != jetstream.LimitsPolicy {
		testenv.Eventually(t, "the stream to empty", func() bool { return r.state().Msgs == 0 })
	}
}

func TestLostAcksAreMadeUpAtTheNextOpen(t *testing.T) { eachRetention(t, readerLosesAcks) }

func TestInterestConsumerThatCannotBeMovedAcksItsWayToTheCheckpoint(t *testing.T) {
	eachRetention(t, func(t *testing.T, r *readerRig) {
		r.createConsumer(jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverNewPolicy})
		readerLosesAcks(t, r)
	}, jetstream.InterestPolicy)
}

// The server is $BATCHD_NATS_SERVER, or the system's, which tends to be an old one.
func TestReaderRecoversOnTheInstalledServer(t *testing.T) {
	t.Parallel()
	program := testenv.Program(t, cmp.Or(os.Getenv("BATCHD_NATS_SERVER"), "nats-server"), "/usr/sbin")
	for _, kind := range []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy, jetstream.WorkQueuePolicy} {
		t.Run(kind.String(), func(t *testing.T) {
			r := readerRigOn(t, natstest.StartProgram(t, program), jetstream.StreamConfig{Retention: kind})
			err := r.source.Prepare(r.ctx(), r.x)
			if kind == jetstream.InterestPolicy && err != nil {
				wantReaderFailure(t, err, "2.14 or later", r.server.Conn().ConnectedServerVersion())
				return
			}
			readerLosesAcks(t, r)
			r.send("orders.new", 9000)
			r.server.Publish("orders.new", slices.Repeat([]string{`"` + strings.Repeat("x", 900_000) + `"`}, 10)...)
			r.wantDrain(31, 9040)
		})
	}
}

func TestFirstChunkSurvivesAFloorThatMovesByItself(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.send("orders.new", 10)
	crashed := r.open()
	r.read(crashed, 10)
	r.must(r.orders.DeleteMsg(r.ctx(), 10))
	testenv.Eventually(t, "the server to ack the deleted message", func() bool { return r.consumer().NumAckPending < 10 })
	r.must(crashed.Close())
	r.wantDrain(1, 9)
}

func TestSinkRestoredFromBackupIsFedAgain(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.send("orders.new", 10)
	r.wantDrain(1, 10)
	backup := r.saved.Position
	r.send("orders.new", 10)
	r.wantDrain(11, 20)
	r.saved.Position, r.saved.Rewound = backup, true
	r.wantDrain(11, 20)
	r.saved.Position = nil
	r.wantDrain(1, 20)
}

func TestSinkRestoredFromBackupStopsTheStepWhereInputIsGone(t *testing.T) {
	eachRetention(t, func(_ *testing.T, r *readerRig) {
		r.source.Subject = []string{"orders.new"}
		r.prepare()
		r.send("orders.new", 10)
		r.wantDrain(1, 10)
		backup := r.saved.Position
		r.send("orders.new", 10)
		r.wantDrain(11, 20)
		for range 2 { // The second time, the consumer has been moved since its last ack.
			latest := r.saved.Position
			r.saved.Position = backup
			r.wantRefusal("gone back to sequence 10", "batchd seek")
			r.saved.Position = latest
			r.wantDrain(1, 0)
		}
		r.saved.Rewound = true
		r.wantRefusal("gone back")
		r.send("orders.new", 1)
		r.seek("first")
		r.wantDrain(21, 21)

		r.send("orders.new", 1)
		r.saved = step.Checkpoint{Position: backup} // The state store went back, and the sink has it all.
		r.wantDrain(22, 22)
	}, jetstream.InterestPolicy, jetstream.WorkQueuePolicy)
}

func TestFloorThatPassedOtherSubjectsIsNoLoss(t *testing.T) {
	eachRetention(t, func(t *testing.T, r *readerRig) {
		r.source.Subject = []string{"orders.new"}
		r.prepare()
		r.send("orders.new", 1)
		r.send("orders.old", 10)
		r.send("orders.new", 1)
		reader := r.open()
		batch := r.read(reader, 1)
		testenv.Eventually(t, "the consumer to reach the end", func() bool { return r.consumer().NumAckPending == 2 })
		r.commit(batch)
		r.must(reader.Close())
		if floor := r.consumer().AckFloor.Stream; floor != 11 {
			t.Fatalf("the floor is %d, so this test shows nothing", floor)
		}
		r.wantDrain(12, 12)
	}, jetstream.WorkQueuePolicy, jetstream.InterestPolicy)
}

func TestInterestConsumerThatWasDeletedIsALoss(t *testing.T) {
	eachRetention(t, func(_ *testing.T, r *readerRig) {
		r.source.Subject = []string{"orders.new"}
		r.wantDrain(1, 0)
		r.must(r.orders.DeleteConsumer(r.ctx(), "orders-load"))
		r.send("orders.new", 5)
		r.wantRefusal("sequences 1 to 5")
		r.prepare()
		r.wantRefusal("sequences 1 to 5")
		r.send("orders.new", 1)
		r.source.Missed = "ignore"
		r.wantDrain(6, 6)
	}, jetstream.InterestPolicy)
}

func TestRecreatedStreamIsRefusedUntilASeek(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.send("orders.new", 5)
	r.wantDrain(1, 5)
	r.must(r.server.JetStream().DeleteStream(r.ctx(), "ORDERS"))
	r.server.CreateStream(r.orders.CachedInfo().Config)
	r.send("orders.new", 8)
	r.wantRefusal("created again", "batchd seek orders --step load")
	r.seek("first")
	r.wantDrain(1, 8)
}

func TestReusedSequencesAreRefused(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.send("orders.new", 5)
	r.server.Stop()
	earlier := filepath.Join(t.TempDir(), "copy")
	r.must(os.CopyFS(earlier, os.DirFS(r.server.Dir)))
	restart := func() {
		r.server.Restart()
		r.source.NATS = readerClient(t, r.server.URL())
	}
	restart()
	r.send("orders.new", 5)
	r.wantDrain(1, 10)

	r.server.Stop()
	r.must(os.RemoveAll(r.server.Dir))
	r.must(os.Rename(earlier, r.server.Dir))
	restart()
	r.wantRefusal("reuses their sequences", "batchd seek")
	r.send("orders.new", 20)
	r.wantRefusal("reuses their sequences", "batchd seek")
}

func TestChangedSubjectIsRefusedUntilASeek(t *testing.T) {
	eachRetention(t, func(_ *testing.T, r *readerRig) {
		r.source.Subject = []string{"orders.new"}
		r.prepare()
		r.send("orders.old", 2)
		r.send("orders.new", 2)
		r.wantDrain(3, 4)
		r.source.Subject = []string{"orders.old"}
		r.prepare()
		r.wantRefusal("changed from orders.new to orders.old", "batchd seek")
		if r.seek("first"); r.orders.CachedInfo().Config.Retention == jetstream.InterestPolicy {
			r.wantRefusal("set consumer to a new name")
			return
		}
		r.wantDrain(1, 2)
	})
}

func TestSeekMovesBothWays(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{MaxMsgs: 900})
	r.send("orders.new", 700)
	r.send("orders.new", 300)
	r.source.Start = "new"
	r.wantDrain(1, 0)
	for to, first := range map[string]uint64{"400": 400, "first": 101, "last": 1001, r.storedAt(701): 701} {
		r.seek(to)
		r.wantDrain(first, 1000)
	}
	for to, want := range map[string]string{"100": "nothing before sequence 101", "1002": "ends at sequence 1000", "2999-01-01": "future"} {
		_, err := r.source.Seek(r.ctx(), r.x, to)
		wantReaderFailure(t, err, want)
	}
}

func TestMessagesRemovedBetweenRunsStopTheStep(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{MaxMsgs: 10})
	r.send("orders.new", 15)
	r.wantDrain(6, 15)
	r.send("orders.new", 13)
	r.wantRefusal("removed sequences 16 to 18", "batchd seek", "missed: ignore")
	r.saved.Position = nil // The ack floor is all that is left.
	r.wantRefusal("removed sequences 16 to 18")
	r.source.Missed = "ignore"
	r.wantDrain(19, 28)
}

func TestMessagesRemovedWhileReadingStopTheStep(t *testing.T) {
	t.Parallel()
	for _, subject := range []string{"orders.>", "orders.new"} {
		r := newReaderRig(t, jetstream.StreamConfig{MaxMsgs: 10})
		r.source.Subject, r.source.Follow = []string{subject}, true
		reader := r.open()
		r.send("orders.new", 15) // Nothing is pulled before the first Read.
		_, err := readerRunsInto(r, reader)
		wantReaderFailure(t, err, "removed sequences 1 to 5")
	}
}

func TestDeletedMessagesAndPurgesOfOtherSubjectsAreNoLoss(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	r.source.Subject = []string{"orders.new"}
	r.wantDrain(1, 0)
	r.send("orders.old", 5)
	r.send("orders.new", 3)
	r.must(r.orders.Purge(r.ctx(), jetstream.WithPurgeSubject("orders.old")))
	r.must(r.orders.DeleteMsg(r.ctx(), 8))
	r.wantDrain(6, 7)
}

func TestIdleFollowerKeepsAheadOfTheLimits(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{MaxMsgs: 10})
	r.source.Subject, r.source.Follow = []string{"orders.rare"}, true
	reader := r.open()
	r.send("orders.new", 8)
	for at := ""; at != "ORDERS sequence 8"; {
		batch := r.read(reader, 10)
		r.commit(batch)
		at = batch.Progress.At
	}
	r.must(reader.Close())
	r.send("orders.new", 8)
	r.send("orders.rare", 1)
	r.source.Follow, r.x = false, readerExecution()
	r.wantDrain(17, 17)
}

func TestDeliveryTakenByAnotherClientIsAnOutage(t *testing.T) {
	t.Parallel()
	for name, later := range map[string]int{"followed by more": 5, "the last": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReaderRig(t, jetstream.StreamConfig{})
			thief := r.createConsumer(jetstream.ConsumerConfig{FilterSubject: "orders.>", MaxRequestExpires: time.Second})
			r.send("orders.new", 1+later)
			reader := r.open()
			_, err := thief.Next(jetstream.FetchMaxWait(time.Second))
			r.must(err)
			if read, err := readerRunsInto(r, reader); read > 0 || step.ClassOf(err) != step.ClassOutage {
				t.Fatalf("read %d, then %v", read, err)
			}
			r.wantDrain(1, uint64(1+later))
		})
	}
}

// readerRunsInto reads until an error or the end, and closes the reader.
func readerRunsInto(r *readerRig, reader step.Reader[item.Item]) (read int, _ error) {
	defer reader.Close()
	ctx := r.ctx()
	for {
		batch, err := reader.Read(ctx, step.Limit{Items: 100, Bytes: 1 << 20})
		if read += len(batch.Items); err != nil || batch.Last {
			return read, err
		}
	}
}

func TestReaderOfAWholeStreamKeepsToItsSubjectWhenTheStreamChanges(t *testing.T) {
	t.Parallel()
	r := newReaderRig(t, jetstream.StreamConfig{})
	store := func(subjects ...string) {
		js, err := r.source.NATS.JetStream(r.ctx())
		r.must(err)
		_, err = js.UpdateStream(r.ctx(), jetstream.StreamConfig{Name: "ORDERS", Subjects: subjects})
		r.must(err)
	}
	store("orders.>", "old")
	r.send("old", 2)
	store("orders.>")
	r.send("orders.new", 3)
	r.wantDrain(3, 5)
	if filter := r.consumer().Config.FilterSubject; filter != "" {
		t.Errorf("the consumer has the filter %s, which costs the server time", filter)
	}

	store("orders.>", "other")
	r.send("other", 2)
	r.send("orders.new", 2)
	r.wantDrain(8, 9)
	if filter := r.consumer().Config.FilterSubject; filter != "orders.>" {
		t.Errorf("the consumer has the filter %q", filter)
	}
}
