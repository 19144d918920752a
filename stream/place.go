package stream

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/batchd/batchd/step"
)

// A place is a reader's position: a sequence, and what shows that it still means the same thing.
type place struct {
	Stream   string    `json:"stream"`
	Created  time.Time `json:"created"`
	Subjects []string  `json:"subjects"`
	// Sequence is the last one that was read or passed over.
	Sequence uint64 `json:"sequence"`
	// Began is where start, from or a seek put the reader, which has read all of its subjects since.
	Began uint64 `json:"began,omitempty"`
	// Witness is the last message read, and WitnessTime when it was stored, in Unix nanoseconds.
	Witness     uint64 `json:"witness,omitempty"`
	WitnessTime int64  `json:"witness_time,omitempty"`
	// Delivered counts the messages read since the consumer was last moved.
	Delivered uint64 `json:"delivered,omitempty"`
	// Oldest says that reading begins with whatever is oldest by then, so nothing counts as missed yet.
	Oldest bool `json:"oldest,omitempty"`
	// Sought says that an operator chose this place, and that nothing has been read from it.
	Sought bool `json:"sought,omitempty"`
}

func (p place) position() step.Position {
	data, _ := json.Marshal(p) // Its fields cannot fail.
	return data
}

// A landmark is how users name a point in a stream. The zero landmark is the beginning.
type landmark struct {
	end      bool
	sequence uint64
	time     time.Time
}

func parseLandmark(key, text string) (landmark, error) {
	switch text {
	case "first":
		return landmark{}, nil
	case "new", "last":
		return landmark{end: true}, nil
	}
	if sequence, err := strconv.ParseUint(text, 10, 63); err == nil && sequence > 0 {
		return landmark{sequence: sequence}, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return landmark{time: t}, nil
		}
	}
	return landmark{}, fmt.Errorf("%s %q: write first, last (or new), a sequence from 1, a date such as 2026-03-31, "+
		"or a time with its zone such as 2026-03-31T09:00:00Z", key, text)
}

func (in *input) placeAfter(sequence uint64) place {
	return place{Stream: in.name, Created: in.info.Created, Subjects: in.filters, Sequence: sequence, Began: sequence}
}

func (in *input) placeBefore(ctx context.Context, mark landmark) (_ place, err error) {
	state, sequence := in.info.State, in.gone()
	switch {
	case mark.end:
		return in.placeAfter(state.LastSeq), nil
	case mark.sequence > state.LastSeq+1:
		// A consumer put there would pass over the messages that come first.
		return place{}, fmt.Errorf("stream %s ends at sequence %d, so reading cannot begin at %d", in.name, state.LastSeq, mark.sequence)
	case mark.sequence != 0:
		return in.placeAfter(mark.sequence - 1), nil
	case mark.time.After(time.Now().Add(time.Minute)):
		return place{}, fmt.Errorf("reading cannot begin at %s, which is in the future", mark.time.Format(time.RFC3339))
	case !mark.time.IsZero():
		sequence, err = in.lastBefore(ctx, mark.time)
	}
	at := in.placeAfter(sequence)
	at.Oldest = sequence == in.gone() && state.Msgs > 0
	return at, err
}

// refuse explains why the step cannot go on from its position, and how to give it another.
func (in *input) refuse(format string, args ...any) error {
	way := fmt.Sprintf("choose where to go on with `batchd seek %s --step %s --to first|last|SEQUENCE|TIME`",
		in.x.JobName, in.x.StepName)
	if in.ranged() {
		way = fmt.Sprintf("give the run up with `batchd abandon %s`, and start it with --again", in.x.JobName)
	}
	return step.Fatal(fmt.Errorf("%s: %s", fmt.Sprintf(format, args...), way))
}

// recognise refuses a place that belongs to other messages than the stream has now.
func (in *input) recognise(ctx context.Context, at place) error {
	if at.Stream != in.name {
		return in.refuse("the step has been reading stream %s, and now names %s", at.Stream, in.name)
	}
	witnessed, contradicted := false, false
	if at.Witness != 0 {
		stored, err := in.nextStored(ctx, at.Witness-1, ">")
		if err != nil {
			return err
		}
		if stored != nil && stored.Sequence == at.Witness {
			witnessed = stored.Time.UnixNano() == at.WitnessTime
			contradicted = !witnessed
		}
	}
	switch {
	// A restore from backup changes the creation time, and so do restarts of some servers.
	case !at.Created.Equal(in.info.Created) && !witnessed:
		return in.refuse("stream %s was deleted and created again after the step read it up to sequence %d", in.name, at.Sequence)
	case contradicted || at.Sequence > in.info.State.LastSeq:
		return in.refuse("stream %s has lost messages that the step read, up to sequence %d, and reuses their sequences",
			in.name, at.Sequence)
	case !in.selectsSame(at.Subjects):
		return in.refuseFilters(at.Subjects)
	}
	return nil
}

func (in *input) refuseFilters(earlier []string) error {
	change := fmt.Sprintf("the subject changed from %s to %s", strings.Join(earlier, ", "), strings.Join(in.filters, ", "))
	if !in.keepsAcked() && !in.isWorkQueue() && !in.ranged() {
		return step.Fatal(fmt.Errorf("%s, and on Interest stream %s neither that nor `batchd seek` can keep the unread messages: "+
			"put it back, or set consumer to a new name and then delete the old consumer", change, in.name))
	}
	return in.refuse("%s, which could lose or repeat messages", change)
}

// canMiss reports whether a rise of the stream's first sequence is a sign of loss. Under a filter it is
// not where other consumers' acks or purges are all that can cause it.
func (in *input) canMiss() bool {
	config := in.info.Config
	return in.takesAll(in.filters) || in.keepsAcked() && (config.MaxAge > 0 || config.MaxMsgs > 0 || config.MaxBytes > 0)
}

// reportMissed deals with sequences in (after, through] that the stream removed unread.
func (in *input) reportMissed(after, through uint64) error {
	if through <= after {
		return nil
	}
	loss := fmt.Sprintf("stream %s removed sequences %d to %d before the step read them", in.name, after+1, through)
	if !in.takesAll(in.filters) {
		loss += ", and some may have matched its subject"
	}
	if in.Missed == "ignore" {
		in.x.Notef("%s", loss)
		return nil
	}
	return in.refuse("%s (missed: ignore accepts that)", loss)
}
