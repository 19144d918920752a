package stream

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

// A Writer publishes each item as a message, in order: exactly once into a Limits stream, and at least
// once into the other kinds. Each message is stamped with its place in the input and the last of a commit
// carries the checkpoint, so the stream itself says where to go on.
type Writer struct {
	NATS    *Client                  `yaml:"-"`
	Subject eval.Template            `yaml:"subject" as:"subject" required:"true" doc:"The subject of each message. It may use item fields, as in orders.${item.region}. One stream must store all of a step's subjects."`
	Stream  string                   `yaml:"stream" doc:"The stream to write to, needed only if subject could fall in several. An item whose subject it does not store is a bad item."`
	Headers map[string]eval.Template `yaml:"headers" as:"header" doc:"Headers for each message. Their values may use item fields."`
}

// Validate checks the settings, with no I/O.
func (s Writer) Validate() error {
	if !strings.Contains(string(s.Subject), "${") {
		if err := checkPublishSubject(string(s.Subject)); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		if err := checkHeaderName(name); err != nil {
			return err
		}
		if steersPublishing(name) && name != "Nats-TTL" {
			return fmt.Errorf("header %s cannot be set: the writer needs the server's headers, but for Nats-TTL, "+
				"to store each item once. Choose another name", name)
		}
	}
	return nil
}

// Open implements [step.Sink].
func (s Writer) Open(ctx context.Context, x *step.Execution, saved step.Checkpoint) (step.Writer[item.Item], step.Checkpoint, error) {
	encoder, err := s.compile(x)
	if err != nil {
		return nil, saved, err
	}
	opened := time.Now()
	to, err := findDestination(ctx, s.NATS, s.Stream, encoder.subjects)
	if err != nil {
		return nil, saved, err
	}
	if !slices.ContainsFunc(to.Config.Subjects, func(stored string) bool { return filtersMeet(stored, encoder.subjects) }) {
		return nil, saved, to.outside(encoder.subjects)
	}
	w := &writeSession{
		x: x, encoder: encoder, to: to, end: to.State.LastSeq, assured: opened,
		search: tailSearch{in: to, key: newStampKey(saved.Key), filter: s.filter(to)},
	}
	w.state = writeState{
		Format: writeStateFormat, Created: to.Created, Filter: w.search.filter, Generation: saved.Generation,
		Owner: x.Owner, Opened: opened,
	}
	cp := saved
	if to.keepsHistory() {
		w.insist = writeInsistence
		if cp, err = w.recover(ctx, saved, x.Reopening); err != nil {
			return nil, saved, err
		}
	}
	encoder.limits, encoder.stampPrefix, encoder.next = *to, w.search.key.prefix(cp.Generation), w.state.Next
	if err := w.describe(&cp); err != nil {
		return nil, saved, err
	}
	if w.publisher, err = newPublisher(to); err != nil {
		return nil, saved, err
	}
	if to.clustered() && !to.Config.AllowAtomicPublish {
		x.Notef("stream %s is in a cluster and does not allow atomic batches, so it is written one message at a time: "+
			"for more speed, turn on its allow_atomic (nats-server 2.12 or later)", to.Config.Name)
	}
	return w, cp, nil
}

// filter covers all that the step can write to the stream, whatever its parameters.
func (s Writer) filter(to *destination) string {
	literal, _, varies := strings.Cut(string(s.Subject), "${")
	switch {
	case to.Config.SubjectTransform != nil:
		return ">"
	case varies:
		return literal[:strings.LastIndexByte(literal, '.')+1] + ">"
	}
	return literal
}

// writeInsistence is how often a new writer tries to be sure of the stream's end, among other publishers.
const writeInsistence = 3

// A writeSession is an open Writer.
//
// It keeps out other writers of the same step, which are earlier attempts' messages still on their way and
// frozen processes that wake. While the stream has no other publisher, each round is conditional on the
// stream's end. Among others that condition would rarely hold, and the fence is the server's memory of ids: a
// rival's first message has the id of this writer's next. Before that memory can fade, the writer looks.
type writeSession struct {
	x         *step.Execution
	encoder   *writeEncoder
	to        *destination
	publisher *publisher
	search    tailSearch
	state     writeState
	staged    []outgoing

	// end is the stream's last sequence as far as known, and assured is when there was last no rival.
	end     uint64
	assured time.Time
	// insist counts the times that a round may yet fail on the stream's end, before that condition is dropped.
	insist int
	wrote  bool
}

// Encode implements [step.Writer].
func (w *writeSession) Encode(items []item.Item, sequences []uint64) (step.Write, error) {
	msgs, faults := w.encoder.encode(items, sequences)
	if err := refuseLoop(w.x, &w.encoder.limits, msgs); err != nil {
		return nil, err
	}
	stored, _ := slices.BinarySearch(sequences, w.encoder.next)
	return func(_ context.Context, from, to int) error {
		// A fault counts among the stored too, so that an item that was skipped before a crash is after it.
		for i := from; i < to && len(faults) > 0; i++ {
			if err := faults[i]; step.ClassOf(err) == step.ClassFatal {
				return err
			} else if err != nil {
				return step.BadAt(i, err)
			}
		}
		w.staged = append(w.staged, msgs[max(from, stored):max(to, stored)]...)
		return nil
	}, nil
}

// Commit implements [step.Writer].
func (w *writeSession) Commit(ctx context.Context, cp *step.Checkpoint) error {
	msgs := w.staged
	w.staged = msgs[:0]
	defer clear(msgs)
	if len(msgs) > 0 && w.to.keepsHistory() {
		if err := w.attach(cp, &msgs[len(msgs)-1]); err != nil {
			return err
		}
	}
	for rest := msgs; len(rest) > 0; {
		round := rest
		if len(rest) == len(msgs) && !w.to.clustered() {
			// The first goes alone. Behind a rival's messages, the rest of a chain could find its place again.
			round = rest[:1]
		}
		stored, err := w.send(ctx, round)
		if err != nil {
			return err
		}
		rest = rest[stored:]
	}
	return w.describe(cp)
}

// attach puts the checkpoint on a message, if it fits. If not, recovery starts from an earlier one.
// Whoever reads the stream sees it, so it goes without its contexts and the parameters in its key.
func (w *writeSession) attach(cp *step.Checkpoint, m *outgoing) error {
	if err := w.describe(cp); err != nil {
		return err
	}
	public := *cp
	public.Key, public.Context, public.JobContext, public.Result = "", nil, nil, nil
	data, err := json.Marshal(public)
	if err != nil {
		return err
	}
	carrier := *m
	carrier.headers = append(slices.Clip(m.headers), outgoingHeader{stampCheckpointHeader, base64.RawURLEncoding.EncodeToString(data)})
	if w.to.checkSize(&carrier) == nil {
		*m = carrier
	}
	return nil
}

func (w *writeSession) describe(cp *step.Checkpoint) (err error) {
	cp.Target = w.target()
	cp.Sink, err = json.Marshal(w.state)
	return err
}

// send publishes one round, and returns how many of msgs are stored.
func (w *writeSession) send(ctx context.Context, msgs []outgoing) (int, error) {
	if w.publisher.interrupted() { // The server may have restarted with less than it had.
		return 0, step.Outage(fmt.Errorf("publish to stream %s: the connection broke", w.to.Config.Name))
	}
	var end *uint64
	if w.insist > 0 {
		end = &w.end
	} else if w.to.keepsHistory() && time.Since(w.assured) > w.to.Config.Duplicates/2 {
		if _, err := w.catchUp(ctx, nil); err != nil {
			return 0, err
		}
	}
	began := time.Now()
	result, err := w.publisher.round(ctx, msgs, end)
	if err != nil {
		return 0, err
	}
	if result.stored > 0 {
		w.advance(msgs, result)
		w.assured = began
	}
	if result.doubtful == 0 && !result.moved && !result.duplicate {
		return result.stored, nil
	}

	rest := msgs[result.stored:]
	found, err := w.catchUp(ctx, rest[:result.doubtful])
	switch {
	case err != nil:
		return 0, err
	case found.stored > 0:
		w.advance(rest, found)
	case result.duplicate: // It was stored, and has since been removed.
		found.stored = 1
	}
	w.insist = max(w.insist-1, 0)
	return result.stored + found.stored, nil
}

// advance records that the first of msgs are stored.
func (w *writeSession) advance(msgs []outgoing, result published) {
	w.state.Next, w.state.At = w.stampOf(msgs[result.stored-1]).sequence+1, result.last
	w.end, w.wrote, w.insist = max(w.end, result.last), true, min(w.insist, 1)
}

func (w *writeSession) stampOf(m outgoing) stamp {
	s, _, _ := w.search.key.parse(m.id) // The encoder made it.
	return s
}

// Close implements [step.Writer].
func (w *writeSession) Close() error {
	w.publisher.close()
	return nil
}
