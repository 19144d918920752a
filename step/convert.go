package step

import (
	"context"
	"encoding/json"
	"errors"
)

// ConvertSource gives the items of source another type. An item that convert fails on is unreadable.
func ConvertSource[A, B any](source Source[A], convert func(A) (B, error)) Source[B] {
	return convertedSource[A, B]{source, convert}
}

// ConvertSink lets sink take items of another type. An item that convert fails on is a bad item.
func ConvertSink[A, B any](sink Sink[B], convert func(A) (B, error)) Sink[A] {
	return convertedSink[A, B]{sink, convert}
}

// A wrapper keeps the optional interfaces of the connector inside it.
type wrapper interface{ inner() any }

func capability[C any](connector any) (C, bool) {
	for {
		found, ok := connector.(C)
		outer, wraps := connector.(wrapper)
		if ok || !wraps {
			return found, ok
		}
		connector = outer.inner()
	}
}

func decode[T any](source Source[T], origin Origin) (item T, err error) {
	if decoder, ok := source.(Decoder[T]); ok {
		return decoder.Decode(origin)
	}
	if len(origin.Data) == 0 {
		return item, errors.New("it was unreadable, and its reader kept no bytes to read it from again")
	}
	err = json.Unmarshal(origin.Data, &item)
	return item, err
}

type convertedSource[A, B any] struct {
	source  Source[A]
	convert func(A) (B, error)
}

func (s convertedSource[A, B]) inner() any { return s.source }

func (s convertedSource[A, B]) Open(ctx context.Context, x *Execution, from Checkpoint) (Reader[B], error) {
	reader, err := s.source.Open(ctx, x, from)
	if err != nil {
		return nil, err
	}
	return convertedReader[A, B]{reader, s.convert}, nil
}

func (s convertedSource[A, B]) Decode(origin Origin) (converted B, _ error) {
	item, err := decode(s.source, origin)
	if err != nil {
		return converted, err
	}
	return s.convert(item)
}

type convertedReader[A, B any] struct {
	Reader[A]
	convert func(A) (B, error)
}

func (r convertedReader[A, B]) Read(ctx context.Context, limit Limit) (Batch[B], error) {
	in, err := r.Reader.Read(ctx, limit)
	if err != nil {
		return Batch[B]{}, err
	}
	out := Batch[B]{
		Items: make([]B, 0, len(in.Items)), Bad: in.Bad,
		Bytes: in.Bytes, End: in.End, Last: in.Last, Progress: in.Progress, Ack: in.Ack,
	}
	sequence := func(i int) uint64 {
		if in.Sequences == nil {
			return 0
		}
		return in.Sequences[i]
	}
	kept := make([]int, 0, len(in.Items))
	for i, item := range in.Items {
		converted, err := r.convert(item)
		if err != nil {
			out.Bad = append(out.Bad, Skipped{Origin: in.originOf(i, sequence(i)), Sequence: sequence(i), Err: Bad(err)})
			continue
		}
		out.Items, kept = append(out.Items, converted), append(kept, i)
		if in.Sequences != nil {
			out.Sequences = append(out.Sequences, sequence(i))
		}
	}
	out.Origin = func(i int) Origin { return in.originOf(kept[i], sequence(kept[i])) }
	return out, nil
}

type convertedSink[A, B any] struct {
	sink    Sink[B]
	convert func(A) (B, error)
}

func (s convertedSink[A, B]) Open(ctx context.Context, x *Execution, saved Checkpoint) (Writer[A], Checkpoint, error) {
	writer, cp, err := s.sink.Open(ctx, x, saved)
	if err != nil {
		return nil, cp, err
	}
	return convertedWriter[A, B]{writer, s.convert}, cp, nil
}

type convertedWriter[A, B any] struct {
	Writer[B]
	convert func(A) (B, error)
}

func (w convertedWriter[A, B]) inner() any { return w.Writer }

func (w convertedWriter[A, B]) Encode(items []A, sequences []uint64) (Write, error) {
	converted := make([]B, len(items))
	for i, item := range items {
		var err error
		if converted[i], err = w.convert(item); err != nil {
			return nil, BadAt(i, err)
		}
	}
	return w.Writer.Encode(converted, sequences)
}
