package stream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// publishOverhead is the most that a publisher's own headers add to a message.
const publishOverhead = 256

// A destination is the one stream that stores what a publisher sends.
type destination struct {
	js     jetstream.JetStream
	stream jetstream.Stream
	*jetstream.StreamInfo
	// room is the size of the largest message, not counting publishOverhead.
	room int
}

// findDestination returns the named stream, or with no name the one that stores subjects, which may have
// wildcards.
func findDestination(ctx context.Context, client *Client, name, subjects string) (*destination, error) {
	js, err := client.JetStream(ctx)
	if err != nil {
		return nil, err
	}
	if name == "" {
		switch names, err := streamsMeeting(ctx, js, subjects); {
		case err != nil:
			return nil, Classify(err)
		case len(names) == 0:
			return nil, noDestination(subjects)
		case len(names) > 1:
			return nil, fmt.Errorf("subjects %s are stored by several streams (%s) and a step works on one: "+
				"name it with stream, or use a step for each", subjects, strings.Join(names, ", "))
		default:
			name = names[0]
		}
	}
	d := &destination{js: js}
	if err := d.load(ctx, name); err != nil {
		return nil, err
	}
	room := js.Conn().MaxPayload()
	for _, limit := range []int64{int64(d.Config.MaxMsgSize), d.Config.MaxBytes} {
		if limit > 0 {
			room = min(room, limit)
		}
	}
	d.room = int(room) - publishOverhead
	return d, nil
}

// load reads the stream's settings and state.
func (d *destination) load(ctx context.Context, name string) error {
	stream, err := d.js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("there is no stream %s: check the name, or list it under streams: in a job file", name)
	}
	if err != nil {
		return Classify(fmt.Errorf("stream %s: %w", name, err))
	}
	d.stream, d.StreamInfo = stream, stream.CachedInfo()
	d.Created = createdOf(d.StreamInfo)
	d.Config.AllowDirect = false // In the handle's own copy: its gets then go to the leader, which is never stale.
	return nil
}

func noDestination(subject string) error {
	return fmt.Errorf("no stream stores subject %.200s: list it under streams: in a job file, "+
		"or create one with `nats stream add`", subject)
}

// keepsHistory reports whether messages stay after they have been read, so that a writer can find its own.
func (d *destination) keepsHistory() bool { return d.Config.Retention == jetstream.LimitsPolicy }

// clustered reports whether the stream has replicas or could be given some. A lone leaf node names its
// cluster after itself.
func (d *destination) clustered() bool {
	return d.Config.Replicas > 1 || d.Cluster != nil && d.Cluster.Name != "" && d.Cluster.Name != d.Cluster.Leader
}

// checkSubject refuses a subject that the stream would not store.
func (d *destination) checkSubject(subject string) error {
	if err := checkPublishSubject(subject); err != nil {
		return err
	}
	if !anyFilterCovers(d.Config.Subjects, subject) {
		return d.outside(subject)
	}
	return nil
}

func (d *destination) outside(subject string) error {
	return fmt.Errorf("stream %s stores %s and not subject %.200s: change the subject, or add it to the stream",
		d.Config.Name, strings.Join(d.Config.Subjects, ", "), subject)
}

// checkSize refuses a message that the server would.
func (d *destination) checkSize(m *outgoing) error {
	switch size := m.size(); {
	case size > d.room:
		return d.tooLarge()
	case size-len(m.data) > math.MaxUint16-publishOverhead:
		return fmt.Errorf("headers of %d bytes are over the limit of %d", size-len(m.data), math.MaxUint16-publishOverhead)
	}
	return nil
}

func (d *destination) tooLarge() error {
	return fmt.Errorf("the message is larger than the %d bytes that stream %s takes: raise the server's "+
		"max_payload or the stream's size limits", max(d.room, 0), d.Config.Name)
}
