package step

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
)

// A Sample is one item before and after the processor.
type Sample struct {
	Where string `json:"where"`
	// Before is the item's JSON, or its bytes as a JSON string if it is unreadable.
	Before   json.RawMessage `json:"before"`
	After    json.RawMessage `json:"after,omitempty"`
	Filtered bool            `json:"filtered,omitempty"`
	Error    string          `json:"error,omitempty"`
}

// Preview reads and processes the next items of a bound step, and writes, saves and acks nothing. It
// returns what it has when ctx reaches its deadline. A tasklet has no items.
func (s Step) Preview(ctx context.Context, x *Execution, start Start, count int) (samples []Sample, err error) {
	chunks, ok := s.work.(chunked)
	if !ok {
		return nil, nil
	}
	e := newEngine(ctx, s, x, start)
	e.x.Preview = true
	err = Guard(func() (err error) { samples, err = chunks.preview(ctx, e, count); return err })
	return samples, err
}

func (w *chunkWork[I, O]) preview(ctx context.Context, e *engine, count int) (samples []Sample, err error) {
	from, err := e.load(ctx)
	if err != nil {
		return nil, err
	}
	f, err := w.openFeed(ctx, e, from)
	if err != nil {
		return nil, err
	}
	defer closeInto(&err, f.reader)
	for last := false; !last && len(samples) < count; {
		b := f.read(ctx, Limit{Items: min(count-len(samples), f.limit.Items), Bytes: f.limit.Bytes, Wait: f.limit.Wait})
		if b.err != nil && !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, b.err
		}
		samples = append(samples, f.sample(ctx, b)...)
		last = b.Last || b.err != nil
	}
	if w.opts.AtEnd != nil {
		w.opts.AtEnd(f.processing)
	}
	return samples[:min(len(samples), count)], nil
}

// sample returns the samples of a batch, with its unreadable items in their places.
func (f *feed[I, O]) sample(ctx context.Context, b fetched[I]) []Sample {
	var samples []Sample
	addUnreadable := func(before uint64) {
		for ; len(b.Bad) > 0 && b.Bad[0].Origin.Sequence < before; b.Bad = b.Bad[1:] {
			bad := b.Bad[0]
			samples = append(samples, Sample{Where: bad.Origin.Where, Before: show(string(bad.Origin.Data)), Error: bad.Err.Error()})
		}
	}
	for i, item := range b.Items {
		addUnreadable(b.sequence(i))
		sample := Sample{Where: b.origin(i).Where, Before: show(item)}
		if f.same != nil {
			sample.After = sample.Before
		} else if result, err := f.process(f.processing.attach(ctx), item); err == nil {
			sample.After = show(result)
		} else if sample.Filtered = isFiltered(err); !sample.Filtered {
			sample.Error = err.Error()
		}
		samples = append(samples, sample)
	}
	addUnreadable(^uint64(0))
	return samples
}

func show[T any](item T) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(item); err != nil {
		return show(err.Error())
	}
	return bytes.TrimSpace(text.Bytes())
}
