package stream

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/step"
)

// Purge is a tasklet that removes the messages of a stream up to a sequence.
type Purge struct {
	NATS    *Client `yaml:"-"`
	Stream  string  `yaml:"stream" doc:"The stream. The default is the one that stores subject."`
	Subject string  `yaml:"subject" as:"subject" doc:"Removes only the messages of this subject, which may have wildcards."`
	Through *uint64 `yaml:"through" required:"true" doc:"The last sequence to remove, such as ${steps.archive.last_sequence}. Nothing happens for 0."`
}

// Validate checks the settings, with no I/O.
func (p Purge) Validate() error {
	switch {
	case p.Through == nil:
		return errors.New("through is missing: give the last sequence to remove, such as ${steps.NAME.last_sequence}")
	case p.Stream == "" && p.Subject == "":
		return errors.New("give stream, subject or both")
	case p.Subject != "":
		return checkPublishFilter(p.Subject)
	}
	return nil
}

// Call implements a tasklet.
func (p Purge) Call(ctx context.Context, _ *step.Execution) (step.Repeat, error) {
	if err := p.Validate(); err != nil || *p.Through == 0 { // To the server, no sequence means everything.
		return step.Finished, err
	}
	from, err := findDestination(ctx, p.NATS, p.Stream, p.Subject)
	if err != nil {
		return step.Finished, err
	}
	// A sequence past the end comes from another stream or another life of this one, and would remove what
	// nobody has read.
	if last := from.State.LastSeq; *p.Through > last {
		return step.Finished, fmt.Errorf("through is %d, but stream %s ends at sequence %d: nothing was removed. "+
			"Check that the sequence is one of this stream", *p.Through, from.Config.Name, last)
	}
	if *p.Through < from.State.FirstSeq {
		return step.Finished, nil
	}
	err = from.stream.Purge(ctx, jetstream.WithPurgeSubject(p.Subject), jetstream.WithPurgeSequence(*p.Through+1))
	if err != nil {
		return step.Finished, Classify(fmt.Errorf("purge stream %s: %w", from.Config.Name, err))
	}
	return step.Finished, nil
}
