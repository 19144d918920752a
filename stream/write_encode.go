package stream

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

var writesInputSubject = regexp.MustCompile(`\bmeta\W+subject\b`)

// A writeEncoder turns items into messages. It does not change once the writer is open.
type writeEncoder struct {
	subject *eval.Renderer
	// subjects matches all that subject can give.
	subjects string
	headers  []writeHeader

	limits      destination
	stampPrefix string
	// next is the lowest source sequence that the stream does not have.
	next uint64
}

// refuseLoop fails if a step that follows a stream would read its own messages, and so never rest.
func refuseLoop(x *step.Execution, to *destination, msgs []outgoing) error {
	if !x.Follows || to.Config.SubjectTransform != nil {
		return nil
	}
	span, _ := extentKey.Get(x.Context)
	for i := 0; span.Stream == to.Config.Name && i < len(msgs); i++ {
		if subject := msgs[i].subject; anyFilterCovers(span.Subjects, subject) && to.checkSubject(subject) == nil {
			return fmt.Errorf("the step follows %s, so it would read what it writes to %s, without end: narrow the reader's subject, "+
				"or write to another", strings.Join(span.Subjects, ", "), subject)
		}
	}
	return nil
}

type writeHeader struct {
	name  string
	value *eval.Renderer
}

func (s Writer) compile(x *step.Execution) (*writeEncoder, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	subject, err := s.Subject.Compile(x, eval.AsSubject)
	if err != nil {
		return nil, fmt.Errorf("subject: %w", err)
	}
	e := &writeEncoder{subject: subject}
	const mark = "\x00"
	masked := subject.Mask(mark)
	if err := checkPublishSubject(strings.ReplaceAll(masked, mark, "…")); err != nil {
		return nil, err
	}
	tokens := strings.Split(masked, ".")
	for i, token := range tokens {
		if !strings.Contains(token, mark) {
			continue
		}
		// The subject of the input is the one value from data that may be several tokens.
		if tokens[i] = "*"; writesInputSubject.MatchString(string(s.Subject)) {
			tokens = append(tokens[:i], ">")
			break
		}
	}
	e.subjects = strings.Join(tokens, ".")
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		value, err := s.Headers[name].Compile(x, eval.AsHeader)
		if err != nil {
			return nil, fmt.Errorf("header %s: %w", name, err)
		}
		e.headers = append(e.headers, writeHeader{name, value})
	}
	return e, nil
}

// encode returns a message for each item, and by index why some cannot be sent.
func (e *writeEncoder) encode(items []item.Item, sequences []uint64) ([]outgoing, map[int]error) {
	faults := map[int]error{}
	msgs := make([]outgoing, len(items))
	headers := make([]outgoingHeader, len(items)*len(e.headers))
	var ids strings.Builder
	ids.Grow(len(items) * (len(e.stampPrefix) + len(strconv.FormatUint(sequences[len(items)-1], 10))))
	var bodies, digits []byte
	var checked string
	for i, it := range items {
		m := &msgs[i]
		m.headers, headers = headers[:len(e.headers)], headers[len(e.headers):]
		m.data, bodies = writeBody(it, bodies)
		err := e.address(it, m)
		if err == nil && (m.subject != checked || checked == "") {
			err = e.limits.checkSubject(m.subject)
		}
		if err == nil {
			checked, err = m.subject, e.limits.checkSize(m)
		}
		if err != nil {
			faults[i] = err
		}
		start := ids.Len()
		digits = strconv.AppendUint(digits[:0], sequences[i], 10)
		ids.WriteString(e.stampPrefix)
		ids.Write(digits)
		m.id = ids.String()[start:]
	}
	return msgs, faults
}

// address renders the subject and headers of m.
func (e *writeEncoder) address(it item.Item, m *outgoing) (err error) {
	if m.subject, err = e.subject.Render(it); err != nil {
		return fmt.Errorf("subject: %w", err)
	}
	for i, h := range e.headers {
		m.headers[i].name = h.name
		if m.headers[i].value, err = h.value.Render(it); err != nil {
			return fmt.Errorf("header %s: %w", h.name, err)
		}
	}
	return nil
}

// writeBody returns the bytes of an item's message. Those that it must make go into the spare capacity of buffer.
func writeBody(it item.Item, buffer []byte) (body, rest []byte) {
	if original, ok := it.Original(); ok {
		return original, buffer
	}
	if cap(buffer) < 1<<10 {
		buffer = make([]byte, 0, 64<<10)
	}
	if _, _, isRow := it.Row(); isRow {
		body = it.AppendJSON(buffer)
	} else {
		body = appendBody(buffer, it.Value())
	}
	return body, body[len(body):]
}
