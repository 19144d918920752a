package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/step"
)

// Purge is a tasklet that removes the messages of a stream up to a sequence. Where earlier steps of the run
// read those subjects, it removes only what they read.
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
		return checkFilter(p.Subject)
	}
	return nil
}

// Call implements a tasklet.
func (p Purge) Call(ctx context.Context, x *step.Execution) (step.Repeat, error) {
	if err := p.Validate(); err != nil || *p.Through == 0 {
		return step.Finished, err
	}
	return step.Finished, Classify(p.purge(ctx, x))
}

// A cut is the messages of a filter up to a sequence.
type cut struct {
	filter  string
	through uint64
}

func (p Purge) purge(ctx context.Context, x *step.Execution) error {
	whole := cut{cmp.Or(p.Subject, ">"), *p.Through}
	in, err := Reader{NATS: p.NATS, Stream: p.Stream, Subject: []string{whole.filter}}.locate(ctx, x)
	if err != nil {
		return err
	}
	// A sequence past the end comes from another stream or another life of this one, and would remove what
	// nobody has read.
	if last := in.info.State.LastSeq; whole.through > last {
		return fmt.Errorf("through is %d, but stream %s ends at sequence %d: nothing was removed. "+
			"Check that the sequence is one of this stream", whole.through, in.name, last)
	}
	var cuts []cut
	for _, earlier := range x.Steps {
		read, err := in.readBy(ctx, earlier, whole)
		if err != nil {
			return err
		}
		cuts = append(cuts, read...)
	}
	if len(cuts) == 0 {
		return in.remove(ctx, whole)
	}
	for _, c := range cuts {
		if err := in.remove(ctx, c); err != nil {
			return err
		}
	}
	kept, err := in.nextStored(ctx, 0, whole.filter)
	if kept != nil && kept.Sequence <= whole.through {
		x.Notef("stream %s keeps messages from sequence %d on, since no step of this run read them: "+
			"to remove those too, purge in a job of its own", in.name, kept.Sequence)
	}
	return err
}

// readBy returns the parts of whole that a step has read, in this run or in earlier ones.
func (in *input) readBy(ctx context.Context, s step.Summary, whole cut) (cuts []cut, _ error) {
	for _, worker := range append([]step.Summary{s}, s.Partitions...) {
		span, _ := extentKey.Get(step.NewContext(worker.Context))
		for _, filter := range span.Subjects {
			c := cut{commonFilter(filter, whole.filter), min(max(span.After, worker.LastSequence), whole.through)}
			if span.Stream != in.name || c.filter == "" {
				continue
			}
			first, err := in.nextStored(ctx, 0, c.filter)
			if err != nil {
				return nil, err
			}
			// A purge cannot spare what lies before the reader's beginning.
			if !span.Created.Equal(in.info.Created) || first != nil && first.Sequence <= span.Began {
				c.through = 0
			}
			cuts = append(cuts, c)
		}
	}
	return cuts, nil
}

func (in *input) remove(ctx context.Context, c cut) error {
	if c.through <= in.gone() { // To the server, sequence 1 means everything.
		return nil
	}
	if in.takesAll([]string{c.filter}) {
		c.filter = "" // The server then drops whole blocks.
	}
	if err := in.stream.Purge(ctx, jetstream.WithPurgeSubject(c.filter), jetstream.WithPurgeSequence(c.through+1)); err != nil {
		return fmt.Errorf("purge stream %s: %w", in.name, err)
	}
	return nil
}
