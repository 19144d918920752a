package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxErrors bounds the faults that are reported for one file.
const maxErrors = 20

// An Error is a fault in a job file. It quotes no secret.
type Error struct {
	Path string
	// Line and Column count from 1. They are 0 if the file could not be read.
	Line, Column int
	Message      string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Path + ": " + e.Message
	}
	return fmt.Sprintf("%s:%d:%d: %s", e.Path, e.Line, e.Column, e.Message)
}

// findings are what one pass over a file, or over a step, has met.
type findings struct {
	faults, unset []*Error
	// unknown holds the key of each value that only a run can tell, and that a stand-in took the place of.
	unknown []string
}

func inOrder(faults []*Error) []*Error {
	slices.SortStableFunc(faults, func(a, b *Error) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	// An alias repeats the faults of its anchor.
	return slices.CompactFunc(faults, func(a, b *Error) bool { return *a == *b })
}

func joined(faults []*Error) error {
	var errs []error
	faults = inOrder(faults)
	for i, fault := range faults {
		if i == maxErrors {
			errs = append(errs, &Error{Path: fault.Path, Message: "there are more errors"})
			break
		}
		errs = append(errs, fault)
	}
	return errors.Join(errs...)
}

type position struct{ line, column int }

// quoted marks text from the file, for failf to quote.
type quoted string

// failf records a fault. Secrets are taken out of the arguments that are quoted or errors, and not out of
// the whole message, where a password such as "postgres" would also strike out the name of a kind.
func (d decoder) failf(at position, format string, args ...any) {
	for i, arg := range args {
		switch arg := arg.(type) {
		case quoted:
			args[i] = fmt.Sprintf("%.60q", d.conceal(string(arg)))
		case error:
			args[i] = d.conceal(arg.Error())
		}
	}
	d.faults = append(d.faults, d.errorAt(at, fmt.Sprintf(format, args...)))
}

func (d decoder) errorAt(at position, message string) *Error {
	return &Error{Path: d.path, Line: at.line, Column: at.column, Message: message}
}

// failed reports whether a pass has so many faults that looking for more is wasted work.
func (d decoder) failed() bool { return len(d.faults) > 10*maxErrors }

// inside returns the place of a byte of a scalar's text, or of the scalar if YAML folded or unescaped it.
func (s *source) inside(n *node, offset int) position {
	offset = min(offset, len(n.text))
	start := strings.LastIndexByte(n.text[:offset], '\n') + 1
	text, _, _ := strings.Cut(n.text[start:], "\n")
	at := n.position
	if n.block {
		at = position{at.line + 1 + strings.Count(n.text[:start], "\n"), 1}
	}
	before, _, found := strings.Cut(s.from(at, searched), text)
	if !found {
		return n.position
	}
	at.column += utf8.RuneCountInString(before + n.text[start:offset])
	return at
}
