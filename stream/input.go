package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/step"
)

var errNoStream = errors.New("there is no stream")

// An input is the stream of a [Reader], as one Open found it.
type input struct {
	Reader
	x      *step.Execution
	js     jetstream.JetStream
	stream jetstream.Stream
	name   string
	info   *jetstream.StreamInfo
	// filters is never empty.
	filters []string
	// expiry, if set, is how long a consumer that is created now may lie unused.
	expiry time.Duration
}

func (r Reader) locate(ctx context.Context, x *step.Execution) (_ *input, err error) {
	if err := r.Validate(); err != nil {
		return nil, err
	}
	in := &input{Reader: r, x: x, name: r.Stream, filters: minimalFilters(r.Subject)}
	if in.js, err = r.NATS.JetStream(ctx); err != nil {
		return nil, err
	}
	if in.name == "" {
		if in.name, err = in.streamOfFilters(ctx); err != nil {
			return nil, err
		}
	}
	if in.stream, err = in.js.Stream(ctx, in.name); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("%w %s: create it, or declare it under streams", errNoStream, in.name)
	} else if err != nil {
		return nil, fmt.Errorf("stream %s: %w", in.name, err)
	}
	in.info = in.stream.CachedInfo()
	in.info.Created = createdOf(in.info)
	return in, in.checkFilters(ctx)
}

func (in *input) streamOfFilters(ctx context.Context) (string, error) {
	var found []string
	for _, filter := range in.filters {
		names, err := streamsMeeting(ctx, in.js, filter)
		if err != nil {
			return "", err
		}
		if len(names) == 0 {
			return "", fmt.Errorf("no stream stores subject %s: create one, or declare it under streams", filter)
		}
		found = append(found, names...)
	}
	if found = slices.Compact(slices.Sorted(slices.Values(found))); len(found) > 1 {
		return "", fmt.Errorf("subject %s is spread over the streams %s, and a step reads one: set stream",
			strings.Join(in.filters, ", "), strings.Join(found, ", "))
	}
	return found[0], nil
}

func streamsMeeting(ctx context.Context, js jetstream.JetStream, filter string) (names []string, _ error) {
	list := js.StreamNames(ctx, jetstream.WithStreamListSubject(filter))
	for name := range list.Name() {
		names = append(names, name)
	}
	if err := list.Err(); err != nil {
		return nil, fmt.Errorf("find the stream of subject %s: %w", filter, err)
	}
	return names, nil
}

// storedSubjects returns filters that cover all that the stream can store.
func (in *input) storedSubjects() []string {
	config := in.info.Config
	if config.Mirror != nil || len(config.Sources) > 0 || config.SubjectTransform != nil {
		return []string{">"}
	}
	return config.Subjects
}

// checkFilters refuses a filter that can match nothing, which a server accepts in silence.
func (in *input) checkFilters(ctx context.Context) error {
	for _, filter := range in.filters {
		if slices.ContainsFunc(in.storedSubjects(), func(stored string) bool { return filtersMeet(stored, filter) }) {
			continue
		}
		if old, err := in.nextStored(ctx, 0, filter); err != nil || old == nil {
			return cmp.Or(err, fmt.Errorf("stream %s stores %s, so subject %s matches nothing in it",
				in.name, strings.Join(in.info.Config.Subjects, ", "), filter))
		}
	}
	if len(in.filters) > 1 && strings.HasPrefix(in.serverVersion(), "2.9.") {
		return fmt.Errorf("a list of subjects needs nats-server 2.10 or later, and this is %s", in.serverVersion())
	}
	return nil
}

// takesAll reports whether filters match every message of the stream.
func (in *input) takesAll(filters []string) bool {
	return !slices.ContainsFunc(in.storedSubjects(), func(stored string) bool { return !anyFilterCovers(filters, stored) })
}

// consumerFilters returns the filters to give a consumer. A server delivers faster with none, so it gets
// none where they cover the stream. The reader then drops what the stream took under other settings.
func (in *input) consumerFilters() []string {
	if in.keepsAcked() && in.takesAll(in.filters) {
		return minimalFilters(nil)
	}
	return in.filters
}

// selectsSame reports whether other filters pick the same messages as the reader's.
func (in *input) selectsSame(filters []string) bool {
	return slices.Equal(filters, in.filters) || in.takesAll(filters) && in.takesAll(in.filters)
}

// keepsAcked reports whether a message can be read again after its ack.
func (in *input) keepsAcked() bool { return in.info.Config.Retention == jetstream.LimitsPolicy }

func (in *input) isWorkQueue() bool { return in.info.Config.Retention == jetstream.WorkQueuePolicy }

// serverVersion prefers that of the stream's server (2.11 and later tell it) to that of the one in between.
func (in *input) serverVersion() string {
	return cmp.Or(in.info.Config.Metadata["_nats.ver"], in.js.Conn().ConnectedServerVersion())
}

// gone returns the sequence up to which the stream holds nothing.
func (in *input) gone() uint64 { return goneThrough(in.info.State) }

func goneThrough(state jetstream.StreamState) uint64 {
	if state.Msgs == 0 {
		return state.LastSeq
	}
	return state.FirstSeq - 1
}

type storedMessage struct {
	Subject  string    `json:"subject"`
	Sequence uint64    `json:"seq"`
	Header   []byte    `json:"hdrs"`
	Data     []byte    `json:"data"`
	Time     time.Time `json:"time"`
}

// nextStored returns the first message after a sequence that matches any filter, or nil. It asks the
// stream's leader, where nats.go may ask a replica that is behind.
func (in *input) nextStored(ctx context.Context, after uint64, filters ...string) (first *storedMessage, _ error) {
	for _, filter := range filters {
		request, _ := json.Marshal(struct {
			Sequence uint64 `json:"seq"`
			Filter   string `json:"next_by_subj"`
		}{after + 1, filter})
		var response struct {
			Message *storedMessage      `json:"message"`
			Error   *jetstream.APIError `json:"error"`
		}
		reply, err := askServer(ctx, in.js.Conn(), in.NATS.apiPrefix()+"STREAM.MSG.GET."+in.name, request)
		if err == nil {
			err = json.Unmarshal(reply.Data, &response)
		}
		if err == nil && response.Error != nil && response.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
			err = response.Error
		}
		if err != nil {
			return nil, fmt.Errorf("get a message of stream %s: %w", in.name, err)
		}
		if found := response.Message; found != nil && (first == nil || found.Sequence < first.Sequence) {
			first = found
		}
	}
	return first, nil
}

// askServer makes a request that may take long, but gives up at once when the connection breaks: nats.go
// would wait on for a reply that can no longer come.
func askServer(ctx context.Context, conn *nats.Conn, subject string, data []byte) (*nats.Msg, error) {
	broken, earlier := conn.StatusChanged(nats.RECONNECTING), conn.LastError()
	defer conn.RemoveStatusListener(broken)
	asking, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	go func() {
		select {
		case <-broken:
			cancel()
		case <-asking.Done():
		}
	}()
	reply, err := conn.RequestWithContext(asking, subject, data)
	switch {
	case err == nil:
		return reply, nil
	case errors.Is(err, context.Canceled) && ctx.Err() == nil:
		return nil, nats.ErrDisconnected
	}
	return nil, cmp.Or(publishDenied(conn, earlier, subject), err)
}

// holdsBetween reports whether the stream has a message for the reader in (after, through].
func (in *input) holdsBetween(ctx context.Context, after, through uint64) (bool, error) {
	if after >= through {
		return false, nil
	}
	next, err := in.nextStored(ctx, after, in.filters...)
	return next != nil && next.Sequence <= through, err
}

// lastBefore returns the sequence that divides the messages older than t from the others.
func (in *input) lastBefore(ctx context.Context, t time.Time) (uint64, error) {
	low, high := in.gone(), in.info.State.LastSeq
	for low < high {
		middle := low + (high-low)/2
		next, err := in.nextStored(ctx, middle, ">")
		if err != nil {
			return 0, err
		}
		if next != nil && next.Time.Before(t) {
			low = min(next.Sequence, high)
		} else {
			high = middle
		}
	}
	return low, nil
}
