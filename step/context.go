package step

import (
	"encoding/json"
	"fmt"
	"maps"
	"sync"
)

// MaxContextBytes is the most that one context may hold, counting its names and its JSON values.
const MaxContextBytes = 256 << 10

// Values are the JSON values of a context, by name.
type Values map[string]json.RawMessage

// With returns v overlaid with more, changing neither.
func (v Values) With(more Values) Values {
	if len(more) == 0 {
		return v
	}
	merged := make(Values, len(v)+len(more))
	maps.Copy(merged, v)
	maps.Copy(merged, more)
	return merged
}

// A Context holds values that are saved with each checkpoint and restored on restart. It is safe for
// concurrent use.
//
// The stages of a chunk step work on different chunks at once. Each has its own handle on the values,
// so that a write is saved with the chunk that made it and never with an earlier one.
type Context struct {
	shared  *sharedValues
	changes Values // Guarded by shared.mu.
}

type sharedValues struct {
	mu     sync.Mutex
	values Values
	bytes  int
}

// NewContext returns a context that starts with the given values.
func NewContext(values Values) *Context {
	c := &Context{shared: &sharedValues{}}
	c.restore(values)
	return c
}

// Values returns a copy of all that the context holds.
func (c *Context) Values() Values {
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	return maps.Clone(c.shared.values)
}

func (c *Context) get(name string) (json.RawMessage, bool) {
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	value, ok := c.shared.values[name]
	return value, ok
}

func (c *Context) set(name string, value json.RawMessage) error {
	s := c.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	size := s.bytes + len(name) + len(value)
	if old, ok := s.values[name]; ok {
		size -= len(name) + len(old)
	}
	if size > MaxContextBytes {
		return fmt.Errorf("context value %q would make the context %d bytes, over its limit of %d: "+
			"keep large data in a file, a table or a stream", name, size, MaxContextBytes)
	}
	if c.changes == nil {
		c.changes = Values{}
	}
	s.values[name], c.changes[name], s.bytes = value, value, size
	return nil
}

// restore replaces the values that all handles see.
func (c *Context) restore(values Values) {
	s := c.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values, s.bytes = make(Values, len(values)), 0
	for name, value := range values {
		s.values[name] = value
		s.bytes += len(name) + len(value)
	}
}

// takeChanges returns what was written through this handle since the last call.
func (c *Context) takeChanges() Values {
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	changes := c.changes
	c.changes = nil
	return changes
}

// A Key names a context value of type T, which must survive a round trip through JSON.
type Key[T any] string

// Get returns the value, and whether the context holds a T under this key.
func (k Key[T]) Get(c *Context) (value T, ok bool) {
	raw, ok := c.get(string(k))
	ok = ok && json.Unmarshal(raw, &value) == nil
	return value, ok
}

// Set stores the value. It fails if that takes the context past [MaxContextBytes].
func (k Key[T]) Set(c *Context, value T) error {
	raw, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("context value %q: %w", string(k), err)
	}
	return c.set(string(k), raw)
}

// contextChanges is what one stage wrote to the three contexts during one chunk.
type contextChanges struct{ step, job, result Values }

func (c contextChanges) applyTo(cp *Checkpoint) {
	cp.Context = cp.Context.With(c.step)
	cp.JobContext = cp.JobContext.With(c.job)
	cp.Result = cp.Result.With(c.result)
}

func (x *Execution) takeChanges() contextChanges {
	return contextChanges{x.Context.takeChanges(), x.JobContext.takeChanges(), x.Result.takeChanges()}
}

// keepContexts returns a function that undoes all writes made through x in the meantime.
func (x *Execution) keepContexts() (undo func()) {
	own, job, result := x.Context.Values(), x.JobContext.Values(), x.Result.Values()
	return func() {
		x.takeChanges()
		x.Context.restore(own)
		x.JobContext.restore(job)
		x.Result.restore(result)
	}
}

// stage returns x with handles of its own on the contexts.
func (x *Execution) stage() *Execution {
	own := *x
	own.Context = &Context{shared: x.Context.shared}
	own.JobContext = &Context{shared: x.JobContext.shared}
	own.Result = &Context{shared: x.Result.shared}
	return &own
}
