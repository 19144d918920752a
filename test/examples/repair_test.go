package examples_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/testenv"
)

const duplicateWindow = 100 * time.Millisecond

func (s *site) createCleanStream() {
	s.nats.CreateStream(jetstream.StreamConfig{Name: "CLEAN", Subjects: []string{"strikes.clean.>"}, Duplicates: duplicateWindow})
}

// killOnceStored kills a command as soon as the stream has a message of it, and returns when the stream has
// forgotten that message's id. A slow link holds back the ack, so that the kill comes before the checkpoint.
func (s *site) killOnceStored(args ...string) {
	s.Helper()
	js := s.nats.JetStream()
	p := s.batchd.With("NATS_URL="+s.nats.Proxy(60*time.Millisecond).URL()).Start(s.T, args...)
	p.Until("it stored a message", func() bool {
		clean, err := js.Stream(s.Context(), "CLEAN")
		return err == nil && clean.CachedInfo().State.Msgs > 0
	})
	p.Kill()

	s.nats.CreateStream(jetstream.StreamConfig{Name: "CLOCK", Subjects: []string{"clock"}, Duplicates: 3 * duplicateWindow})
	testenv.Eventually(s, "a stream with a longer window to take an id again", func() bool {
		ack, err := js.Publish(s.Context(), "clock", nil, jetstream.WithMsgID("tick"))
		return err == nil && ack.Sequence > 1
	})
}

// repairTwice sends the rejects on through a kill, and then asks for the same range again.
func repairTwice(partner *site, rejects int) []*jetstream.RawStreamMsg {
	s := newSite(partner.T, "repair").withNATS(partner.nats)
	s.createCleanStream()
	args := []string{"run", "job.yaml", fmt.Sprint("until=", rejects)}
	if shown := s.ok("preview", "job.yaml", args[2]).Stdout(); !strings.Contains(shown, `"damage":"M`) {
		s.Errorf("the preview shows\n%s", shown)
	}
	s.killOnceStored(append(args, "rate=1")...)
	s.Logf("killed with %d stored and %d in the checkpoint", len(s.messages("CLEAN")), s.record(0, "status", "repair").Step("mend").Written)

	run := s.record(0, args...)
	s.equal("attempts and written", []any{run.Attempts, run.Step("mend").Written}, []any{2, rejects})
	s.equal("the second start's run", s.record(0, args...).ID, run.ID)
	return s.messages("CLEAN")
}

func TestRepairSendsEachRejectOnce(t *testing.T) {
	t.Parallel()
	s := partnerSite(t, "strikes.csv")
	s.ok("run", "job.yaml")
	var got []string
	for _, m := range repairTwice(s, 2) {
		got = append(got, m.Subject+" "+string(m.Data))
	}
	s.equal("messages", got, []string{
		`strikes.clean.new_mexico {"airport":"Red Mesa, North Strip","state":"New Mexico","damage":"Medium","cost":1200,"version":1}`,
		`strikes.clean.maine {"airport":"Harbour Point","state":"Maine","damage":"Minor","cost":300,"version":2}`,
	})
}

func TestRepairOfPublicBirdStrikes(t *testing.T) {
	t.Parallel()
	s := partnerSite(t, testenv.Shared(t, "birdstrikes.csv"))
	run := s.loadWithKills("100")
	s.figure("rows, skipped, rejects", []any{s.db.Text("select count(*) from strikes"), run.Step("load").Skipped, len(s.messages("REJECTS"))}, []int{9985, 15, 15})

	outputs, sources := repairTwice(s, 15), map[string]bool{}
	for _, m := range outputs {
		sources[m.Header.Get("Source")] = true
	}
	s.figure("outputs, distinct lines", []int{len(outputs), len(sources)}, []int{15, 15})
}

// The other way to mend items is to replay them through their own step.
func TestReplayIntoAStreamSendsEachItemOnceThroughAKill(t *testing.T) {
	t.Parallel()
	partner := partnerSite(t, "strikes.csv")
	partner.ok("run", "job.yaml")
	s := newSite(t, "repair").withNATS(partner.nats)
	mended := s.read("job.yaml")
	s.write("job.yaml", strings.Replace(mended, `{B: "Medium", C: "Minor"}`, "{}", 1))
	s.createCleanStream()
	s.start("run", "job.yaml", "until=2").Expect(0, "written=0 commits=1 skipped=2")

	s.write("job.yaml", mended)
	s.killOnceStored("replay", "job.yaml")
	s.ok("replay", "job.yaml")
	s.ok("replay", "job.yaml")
	s.equal("outputs", len(s.messages("CLEAN")), 2)
	s.equal("unresolved", strings.TrimSpace(s.ok("skipped", "repair", "--json").Stdout()), "[]")
}
