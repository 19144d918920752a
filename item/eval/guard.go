package eval

import (
	"errors"
	"net/url"
	"strings"
	"unicode"

	"github.com/batchd/batchd/item"
)

// A Use is what a template's text is for. It decides how a value from data (an item, a parameter, the
// context, a step or run.error) is kept from changing the structure around it.
type Use int

// The uses of a template.
const (
	AsText    Use = iota // Nothing is guarded.
	AsPath               // Data holds no separator, .. or glob character, unless it is a path parameter.
	AsSubject            // Data holds no wildcard or space, and no dot unless it is meta.subject.
	AsHeader             // Data holds no line break.
	AsSQL                // Data is refused.
	AsURL                // Data is percent-escaped.
)

// guards reports whether values of an origin are data, to this use.
func (u Use) guards(o origin) bool {
	o &^= fromTime // The slashes and dots of a formatted time are the author's own.
	if u == AsPath {
		o &^= fromPathParam
	}
	return u != AsText && o&untrusted != 0
}

func (u Use) appendValue(dst []byte, v item.Value, o origin) ([]byte, error) {
	if isNull(v) && u != AsText && u != AsHeader {
		return nil, errors.New("the value is null: give it a default with ??")
	}
	if u == AsURL && !u.guards(o) && (o&fromTime != 0 || v.Kind() == item.KindTime) {
		return append(dst, strings.ReplaceAll(escapeURL(v.String()), "%2F", "/")...), nil // An offset has a +.
	}
	if !u.guards(o) {
		return v.AppendText(dst), nil
	}
	text := v.String()
	switch u {
	case AsPath:
		if strings.ContainsAny(text, `/\*?[]{}`) || strings.Contains(text, "..") || strings.ContainsFunc(text, unicode.IsControl) {
			return nil, refuse(`%s cannot be part of a path: only a parameter of type path may hold / \ .. * ? [ ] { } or a control character`, v)
		}
	case AsSubject:
		if strings.ContainsFunc(text, breaksSubject) || o&(fromData|fromPathParam) != 0 && strings.Contains(text, ".") {
			return nil, refuse("%s cannot be part of a subject: data may hold no dot, *, > or space", v)
		}
	case AsHeader:
		if strings.ContainsFunc(text, breaksHeader) {
			return nil, refuse("%s cannot be part of a header: data may hold no line break or control character", v)
		}
	case AsURL:
		text = escapeURL(text)
	}
	return append(dst, text...), nil
}

// escapeURL escapes text for any part of a URL.
func escapeURL(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func breaksSubject(r rune) bool {
	return r == '*' || r == '>' || unicode.IsSpace(r) || unicode.IsControl(r)
}

func breaksHeader(r rune) bool { return r != '\t' && unicode.IsControl(r) }

// checkPlace looks at the segments or tokens that text[start:end] is part of. A harmless value can
// still leave one empty, which would make a path absolute, or join its neighbours to spell "..".
func (u Use) checkPlace(text string, start, end int, o origin) error {
	if u == AsHeader || !u.guards(o) {
		return nil
	}
	separator, what := "/", "segment of the path"
	if u == AsSubject {
		separator, what = ".", "token of the subject"
	}
	if u == AsURL {
		if query := strings.IndexAny(text, "?#"); query >= 0 {
			if text = text[:query]; query < start {
				return nil
			}
		}
	}
	rest, _, _ := strings.Cut(text[end:], separator)
	for part := range strings.SplitSeq(text[strings.LastIndex(text[:start], separator)+1:end+len(rest)], separator) {
		if part == "" {
			return errors.New("the value leaves a " + what + " empty")
		}
		if part == "." || part == ".." {
			return errors.New("the value leaves a " + what + " that is only dots")
		}
	}
	return nil
}
