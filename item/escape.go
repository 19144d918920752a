package item

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// unescaped maps the letter after a backslash to the byte that it stands for.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// hexRune reads four hexadecimal digits, or returns -1.
func hexRune(s string) rune {
	var r rune
	for i := range 4 {
		switch c := byteAt(s, i); {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case (c|0x20)-'a' <= 'f'-'a':
			r = r<<4 | rune((c|0x20)-'a'+10)
		default:
			return -1
		}
	}
	return r
}

// appendUnescaped decodes the inside of a valid JSON string. Half a surrogate pair becomes U+FFFD.
func appendUnescaped(dst []byte, s string) []byte {
	for {
		i := strings.IndexByte(s, '\\')
		if i < 0 {
			return append(dst, s...)
		}
		dst = append(dst, s[:i]...)
		if s[i+1] != 'u' {
			dst, s = append(dst, unescaped[s[i+1]]), s[i+2:]
			continue
		}
		r := hexRune(s[i+2:])
		if s = s[i+6:]; utf16.IsSurrogate(r) && strings.HasPrefix(s, `\u`) {
			if r = utf16.DecodeRune(r, hexRune(s[2:])); r != utf8.RuneError {
				s = s[6:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
}

// appendQuoted appends s as a JSON string. A byte that is not UTF-8 becomes U+FFFD.
func appendQuoted(dst []byte, s string) []byte {
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); {
		if i+8 <= len(s) && specialBytes(word(s, i)) == 0 {
			i += 8
			continue
		}
		c := s[i]
		if c >= utf8.RuneSelf {
			if _, size := utf8.DecodeRuneInString(s[i:]); size > 1 {
				i += size
				continue
			}
		} else if c >= ' ' && c != '"' && c != '\\' {
			i++
			continue
		}
		dst = appendEscape(append(dst, s[start:i]...), c)
		i++
		start = i
	}
	return append(append(dst, s[start:]...), '"')
}

func appendEscape(dst []byte, c byte) []byte {
	const hex = "0123456789abcdef"
	if i := strings.IndexByte("\"\\\n\r\t", c); i >= 0 {
		return append(dst, '\\', `"\nrt`[i])
	}
	if c >= utf8.RuneSelf {
		return utf8.AppendRune(dst, utf8.RuneError)
	}
	return append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
}
