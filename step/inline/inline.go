// Package inline reads items that the job itself spells out: a range of numbers, or a list.
package inline

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"math"
	"strconv"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// A Range reads whole numbers in rising order. A restart may change To, but not to less than was read.
type Range struct {
	From int64 `yaml:"from" required:"true" doc:"The first number."`
	To   int64 `yaml:"to" required:"true" doc:"The last number. If it is less than from, there are no items."`
}

// Validate refuses a range whose items could not be counted.
func (r Range) Validate() error {
	if r.To >= r.From && uint64(r.To-r.From) >= math.MaxInt64 {
		return errors.New("from and to are too far apart")
	}
	return nil
}

// Open implements [step.Source].
func (r Range) Open(_ context.Context, _ *step.Execution, from step.Checkpoint) (step.Reader[item.Item], error) {
	if err := r.Validate(); err != nil {
		return nil, err
	}
	s := &reader{
		kind: "range", mark: func() string { return "from " + strconv.FormatInt(r.From, 10) },
		at: func(i int64) item.Value { return item.Int(r.From + i) }, note: func(item.Value) int { return 8 },
	}
	if r.To >= r.From {
		s.count = r.To - r.From + 1
	}
	return s.resume(from.Position, func(read int64) { s.next = read })
}

// A List reads the given values. A restart may change those that were not read yet.
type List struct {
	Items []item.Value `yaml:"items" short:"true" required:"true" doc:"The items."`
}

// Open implements [step.Source].
func (l List) Open(_ context.Context, _ *step.Execution, from step.Checkpoint) (step.Reader[item.Item], error) {
	digest := &digest{Hash: sha256.New()}
	s := &reader{
		kind: "list", count: int64(len(l.Items)), mark: digest.String,
		at: func(i int64) item.Value { return l.Items[i] }, note: digest.add,
	}
	return s.resume(from.Position, func(read int64) {
		for ; s.next < read; s.next++ {
			digest.add(l.Items[s.next])
		}
	})
}

// A digest sums up the values that have been read.
type digest struct {
	hash.Hash
	line []byte
}

func (d *digest) add(v item.Value) (bytes int) {
	d.line = append(v.AppendJSON(d.line[:0]), '\n')
	d.Write(d.line)
	return len(d.line)
}

func (d *digest) String() string { return hex.EncodeToString(d.Sum(nil)[:16]) }

// A position counts the items read, and has a mark that differs if they would now be other items.
type position struct {
	Read int64  `json:"read"`
	Mark string `json:"mark"`
}

type reader struct {
	kind        string
	count, next int64
	at          func(i int64) item.Value
	// note is given each value that is read, for the mark, and returns its size.
	note func(item.Value) (bytes int)
	mark func() string
}

// resume has pass move the reader beyond the items that are committed.
func (r *reader) resume(from step.Position, pass func(read int64)) (step.Reader[item.Item], error) {
	if len(from) == 0 {
		return r, nil
	}
	var at position
	if json.Unmarshal(from, &at) != nil || at.Mark == "" {
		return nil, errors.New("the step began with another kind of reader: put it back, or abandon the run")
	}
	pass(min(at.Read, r.count))
	if at.Read > r.count || at.Read > 0 && at.Mark != r.mark() {
		return nil, fmt.Errorf("the %s has changed in its first %d items, which are committed: put it back, or abandon the run", r.kind, at.Read)
	}
	return r, nil
}

func (r *reader) Read(ctx context.Context, limit step.Limit) (b step.Batch[item.Item], err error) {
	if err := ctx.Err(); err != nil {
		return b, err
	}
	first, room := r.next, min(int64(limit.Items), r.count-r.next, 1<<16)
	items, sequences := make([]item.Item, 0, room), make([]uint64, 0, room)
	for r.next < r.count && !limit.Reached(len(items), 0, b.Bytes) {
		v := r.at(r.next)
		r.next++
		items, sequences, b.Bytes = append(items, item.New(v, nil)), append(sequences, uint64(r.next)), b.Bytes+r.note(v)
	}
	b.Items, b.Sequences, b.Last = items, sequences, r.next == r.count
	b.Origin = func(i int) step.Origin {
		n := first + int64(i) + 1
		return step.Origin{Where: fmt.Sprintf("%s item %d", r.kind, n), Sequence: uint64(n), Data: r.at(n - 1).AppendJSON(nil)}
	}
	b.Progress = step.Progress{Lag: r.count - r.next, Fraction: float64(r.next) / float64(max(r.count, 1))}
	b.End, err = json.Marshal(position{Read: r.next, Mark: r.mark()})
	return b, err
}

func (r *reader) Close() error { return nil }
