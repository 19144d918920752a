package format

import (
	"errors"
	"fmt"
	"strings"
)

// jsonState is the place of a decoder in the punctuation of a JSON file.
type jsonState struct {
	// needsComma says that an element of the array has just ended.
	inArray, needsComma bool
}

func (j *jsonState) resume(inArray bool) { j.inArray, j.needsComma = inArray, inArray }

func (d *Decoder) nextJSONLine(r *Record) error {
	for {
		if err := d.nextLine(r); err != nil {
			return err
		}
		text := strings.TrimLeft(r.Data, " \t")
		if text == "" {
			continue
		}
		if d.records > 0 || text[0] != '[' {
			return nil
		}
		if err := d.in.hold(sampleBytes); err != nil {
			return err
		}
		inside := strings.TrimSpace(text[1:])
		if inside == "" || inside[0] == '{' && (!strings.HasSuffix(inside, "]") || strings.TrimSpace(d.in.rest) == "") {
			d.in.line = r.Line
			return errors.New("the file is one JSON array, and not one value a line: set format: json")
		}
		return nil
	}
}

// nextElement takes an element of an array, or an object that stands outside any.
func (d *Decoder) nextElement(r *Record) error {
	j := &d.json
	for {
		if err := d.takeSpace(); err != nil {
			return err
		}
		if d.in.done() && j.inArray {
			return errCutArray
		} else if d.in.done() {
			return ErrEnd
		}
		switch c := d.in.rest[0]; {
		case c == '[' && !j.inArray:
			j.inArray = true
		case c == ']' && j.inArray:
			j.inArray, j.needsComma = false, false
		case c == ',' && j.needsComma:
			j.needsComma = false
		case j.needsComma:
			return d.unexpected(`"," or "]"`)
		case !j.inArray && c != '{':
			return d.unexpected("an array or an object")
		case c == ',' || c == '}' || c == '/':
			return d.unexpected("a value")
		default:
			j.needsComma = j.inArray
			return d.takeValue(r)
		}
		d.in.take(1, 0)
	}
}

var errCutArray = errors.New("the JSON is cut short, or a bracket or quote is never closed: get the whole file")

func (d *Decoder) unexpected(wanted string) error {
	found := d.in.rest[:lineLength(d.in.rest)]
	if strings.HasPrefix(found, "//") || strings.HasPrefix(found, "/*") {
		return errors.New("not JSON, which has no comments: remove this one")
	}
	return fmt.Errorf("not JSON: expected %s, found %.20q", wanted, found)
}

func (d *Decoder) takeSpace() error {
	for {
		if err := d.in.hold(len("\r\n")); err != nil || d.in.done() {
			return err
		}
		switch d.in.rest[0] {
		case ' ', '\t':
			d.in.take(1, 0)
		case '\r', '\n':
			next, _ := pastLineEnd(d.in.rest, 0, true)
			d.in.take(next, 1)
		default:
			return nil
		}
	}
}

func (d *Decoder) takeValue(r *Record) error {
	for {
		if size, ok := valueLength(d.in.rest); ok {
			r.Data, r.Line = d.in.rest[:size], d.in.line
			d.in.take(size, countLineEnds(r.Data))
			return nil
		}
		if d.in.ended {
			return errCutArray
		}
		if err := d.in.more(); errors.Is(err, errTooLarge) && !d.json.inArray {
			return fmt.Errorf("%w: only an array at the top of the file is read an element at a time", err)
		} else if err != nil {
			return err
		}
	}
}

// valueLength finds the end of a value by its brackets and quotes alone, so that an element which is not
// valid JSON can be set aside.
func valueLength(text string) (size int, ok bool) {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth <= 0 {
				return i + 1 + depth, true
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i, true
			}
		}
	}
	return 0, false
}
