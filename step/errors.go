package step

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"
)

var (
	// ErrFilter is returned by a processor to drop an item. It is counted, and is not a failure.
	ErrFilter = errors.New("item filtered")
	// ErrFenced is returned by a sink or a state store that has a newer owner. It ends the attempt.
	ErrFenced = errors.New("another process has taken over this step")
)

// A Class says what the engine does about an error.
type Class int

// The classes of errors. One that nothing classifies is fatal.
const (
	Unclassified Class = iota
	ClassBad           // The item is at fault: it is skipped within the limit.
	ClassOutage        // Something is down: the work is retried, and never skipped.
	ClassFatal         // The step fails.
)

type classified struct {
	error
	class       Class
	index       int // Of the item at fault, or -1.
	retryAfter  time.Duration
	unreachable bool
}

func (c *classified) Unwrap() error { return c.error }

func mark(err error, c classified) error {
	if err == nil {
		return nil
	}
	marked := c // Taking the address of c would allocate for nil too.
	marked.error = err
	return &marked
}

// Bad blames err on an item. Like the other marks, it keeps the message, returns nil for nil, and
// overrides any mark inside err.
func Bad(err error) error { return BadAt(-1, err) }

// BadAt blames err on the item at an index of the slice that a writer was given.
func BadAt(index int, err error) error { return mark(err, classified{class: ClassBad, index: index}) }

// Outage marks err as one that passes with time.
func Outage(err error) error { return RetryAfter(0, err) }

// RetryAfter marks err as an outage that is not worth retrying sooner than wait.
func RetryAfter(wait time.Duration, err error) error {
	return mark(err, classified{class: ClassOutage, index: -1, retryAfter: wait})
}

// Unreachable marks err as an outage in which no connection could be made. A foreground run gives up
// early on a server that it has never reached.
func Unreachable(err error) error {
	return mark(err, classified{class: ClassOutage, index: -1, unreachable: true})
}

// Fatal marks err as one that is never skipped or retried, whatever a classifier or policy says.
func Fatal(err error) error { return mark(err, classified{class: ClassFatal, index: -1}) }

// ClassOf returns the class that err is marked with.
func ClassOf(err error) Class { return markOf(err).class }

func markOf(err error) classified {
	if c, ok := errors.AsType[*classified](err); ok {
		return *c
	}
	return classified{index: -1}
}

// shiftBlame turns the index in err from one into items[offset:] to one into items.
func shiftBlame(err error, offset int) error {
	if at := markOf(err).index; at >= 0 {
		return BadAt(offset+at, err)
	}
	return err
}

// A Matcher recognises errors.
type Matcher func(error) bool

// Is matches errors by [errors.Is].
func Is(target error) Matcher {
	return func(err error) bool { return errors.Is(err, target) }
}

// As matches errors by [errors.As].
func As[E error]() Matcher {
	return func(err error) bool {
		_, ok := errors.AsType[E](err)
		return ok
	}
}

// Rules classify errors that their authors did not mark. Their Classify method fits [Options.Classify].
type Rules struct {
	Bad, Outage []Matcher
	// Except lists errors that are fatal although another list matches them.
	Except []Matcher
}

// Classify returns the class of the first list that matches: Except, then Outage, then Bad.
func (r Rules) Classify(err error) Class {
	matches := func(m Matcher) bool { return m(err) }
	switch {
	case slices.ContainsFunc(r.Except, matches):
		return ClassFatal
	case slices.ContainsFunc(r.Outage, matches):
		return ClassOutage
	case slices.ContainsFunc(r.Bad, matches):
		return ClassBad
	}
	return Unclassified
}

// A PanicError is a panic in user code, which fails its step and not the process.
type PanicError struct {
	Value string
	Stack []byte
}

func (p *PanicError) Error() string { return "panic: " + p.Value }

// Guard calls f, and turns a panic into a fatal [PanicError].
func Guard(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = Fatal(&PanicError{Value: fmt.Sprint(value), Stack: debug.Stack()})
		}
	}()
	return f()
}
