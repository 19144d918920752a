package item

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// The layouts of JSON text.
const (
	oneLine int32 = iota
	manyLines
)

// A validator checks JSON (RFC 8259) in UTF-8. Its methods take the offset of what they check and
// return the offset after it, or failed.
type validator struct {
	doc    string
	layout int32
	err    error
}

const failed = -1

func validate(doc string) (layout int32, err error) {
	v := validator{doc: doc}
	if i := v.value(v.space(0), 0); i != failed {
		if i = v.space(i); i < len(doc) {
			v.want(i, "nothing after the value")
		}
	}
	return v.layout, v.err
}

// byteAt returns 0, which is valid nowhere in JSON, past the end.
func byteAt(s string, i int) byte {
	if uint(i) < uint(len(s)) {
		return s[i]
	}
	return 0
}

func (v *validator) space(i int) int {
	for ; uint(i) < uint(len(v.doc)) && v.doc[i] <= ' '; i++ {
		if c := v.doc[i]; c == '\n' || c == '\r' {
			v.layout = manyLines
		} else if c != ' ' && c != '\t' {
			break
		}
	}
	return i
}

func (v *validator) value(i, depth int) int {
	switch c := byteAt(v.doc, i); c {
	case '"':
		return v.text(i + 1)
	case '{', '[':
		return v.container(i, depth+1)
	case 't':
		return v.word(i, "true")
	case 'f':
		return v.word(i, "false")
	case 'n':
		return v.word(i, "null")
	}
	end, ok := scanNumber(v.doc, i)
	switch {
	case ok:
		return end
	case end == i:
		return v.want(i, "a value")
	}
	return v.want(end, "a digit")
}

func (v *validator) word(i int, word string) int {
	if !strings.HasPrefix(v.doc[i:], word) {
		return v.want(i, "a value")
	}
	return i + len(word)
}

func (v *validator) container(i, depth int) int {
	if depth > MaxDepth {
		v.err = fmt.Errorf("JSON is nested deeper than the limit of %d levels at byte %d", MaxDepth, i+1)
		return failed
	}
	doc := v.doc
	closer := doc[i] + 2 // In ASCII, } and ] each come two after their opener.
	if i = v.space(i + 1); byteAt(doc, i) == closer {
		return i + 1
	}
	for {
		if closer == '}' {
			if byteAt(doc, i) != '"' {
				return v.want(i, "a name in double quotes")
			}
			if i = v.text(i + 1); i == failed {
				return failed
			}
			if i = v.space(i); byteAt(doc, i) != ':' {
				return v.want(i, "a colon")
			}
			i = v.space(i + 1)
		}
		if i = v.value(i, depth); i == failed {
			return failed
		}
		switch i = v.space(i); byteAt(doc, i) {
		case ',':
			i = v.space(i + 1)
		case closer:
			return i + 1
		default:
			return v.want(i, "a comma or "+string(rune(closer)))
		}
	}
}

// text checks a string from just after its opening quote.
func (v *validator) text(i int) int {
	doc := v.doc
	for {
		for i+8 <= len(doc) {
			if found := specialBytes(word(doc, i)); found != 0 {
				i += firstByte(found)
				break
			}
			i += 8
		}
		switch c := byteAt(doc, i); {
		case c == '"':
			return i + 1
		case c == '\\':
			size := escapeSize(doc[i:])
			if size == 0 {
				return v.want(i, `an escape such as \n, \\ or \u00e9`)
			}
			i += size
		case c < ' ':
			return v.want(i, "a closing quote, or an escape for a control character")
		case c < utf8.RuneSelf:
			i++
		default:
			for byteAt(doc, i) >= utf8.RuneSelf {
				_, size := utf8.DecodeRuneInString(doc[i:])
				if size == 1 {
					return v.want(i, "UTF-8")
				}
				i += size
			}
		}
	}
}

// escapeSize returns the length of the escape that s starts with, or 0 if it is not valid.
func escapeSize(s string) int {
	c := byteAt(s, 1)
	if unescaped[c] != 0 {
		return 2
	}
	if c == 'u' && hexRune(s[2:]) >= 0 {
		return 6
	}
	return 0
}

func (v *validator) want(i int, what string) int {
	switch {
	case strings.TrimSpace(v.doc) == "":
		v.err = errors.New("not JSON: it is empty")
	case i >= len(v.doc):
		v.err = fmt.Errorf("not JSON: it ends early, after byte %d", len(v.doc))
	default:
		v.err = fmt.Errorf("not JSON: expected %s at byte %d, found %.12q", what, i+1, v.doc[i:])
	}
	return failed
}

// scanNumber returns the end of the JSON number at i, or where it goes wrong.
func scanNumber(s string, i int) (end int, ok bool) {
	if byteAt(s, i) == '-' {
		i++
	}
	if end = i + 1; byteAt(s, i) != '0' {
		if end = skipDigits(s, i); end == i {
			return end, false
		}
	}
	if byteAt(s, end) == '.' {
		if i, end = end+1, skipDigits(s, end+1); end == i {
			return end, false
		}
	}
	if byteAt(s, end)|0x20 != 'e' {
		return end, true
	}
	if i = end + 1; byteAt(s, i) == '+' || byteAt(s, i) == '-' {
		i++
	}
	end = skipDigits(s, i)
	return end, end > i
}

func skipDigits(s string, i int) int {
	for uint(i) < uint(len(s)) && s[i]-'0' <= 9 {
		i++
	}
	return i
}

// Strings are scanned eight bytes at a time. A test of a word sets the high bit of each byte that it
// finds; only the first such byte is certain.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// word reads s[i:i+8], which the caller has checked to be in range.
func word(s string, i int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData(s)), i))[:])
}

func quotesAndBackslashes(w uint64) uint64 {
	return (((w ^ lowBits*'"') - lowBits) | ((w ^ lowBits*'\\') - lowBits)) &^ w & highBits
}

// specialBytes finds quotes, backslashes, control characters and bytes outside ASCII.
func specialBytes(w uint64) uint64 {
	return (((w ^ lowBits*'"') - lowBits) | ((w ^ lowBits*'\\') - lowBits) | (w - lowBits*' ') | w) & highBits
}

func firstByte(found uint64) int { return bits.TrailingZeros64(found) >> 3 }
