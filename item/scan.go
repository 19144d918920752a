package item

import "strings"

// The functions of this file read JSON that has been validated, so they check nothing.

func documentValue(doc string, layout int32) Value {
	start := skipSpace(doc, 0)
	if c := doc[start]; c != '{' && c != '[' {
		v, _ := readValue(doc, start, layout)
		return v
	}
	end := len(doc)
	for doc[end-1] <= ' ' {
		end--
	}
	return containerValue(doc[start:end], layout)
}

func containerValue(s string, layout int32) Value {
	if s[0] == '{' {
		return spanning(formJSONObject, s, layout)
	}
	return spanning(formJSONList, s, layout)
}

// readValue returns the value that starts at i, and its end.
func readValue(s string, i int, layout int32) (Value, int) {
	switch s[i] {
	case '"':
		end, f := closingQuote(s, i+1)
		return spanning(f, s[i+1:end], 0), end + 1
	case '{', '[':
		end := containerEnd(s, i)
		return containerValue(s[i:end], layout), end
	case 't':
		return Bool(true), i + len("true")
	case 'f':
		return Bool(false), i + len("false")
	case 'n':
		return Value{}, i + len("null")
	}
	end := i + 1
	for end < len(s) && s[end] > ' ' && s[end] != ',' && s[end]|0x20 != '}' { // Up to a space, a comma, ] or }.
		end++
	}
	return spanning(formDigits, s[i:end], 0), end
}

// closingQuote finds the end of a string from just after its opening quote, and the form of its text.
func closingQuote(s string, i int) (int, form) {
	f := formPlainText
	for {
		for i+8 <= len(s) {
			if found := quotesAndBackslashes(word(s, i)); found != 0 {
				i += firstByte(found)
				break
			}
			i += 8
		}
		switch s[i] {
		case '"':
			return i, f
		case '\\':
			f = formEscaped
			i++
		}
		i++
	}
}

func containerEnd(s string, i int) int {
	for depth := 0; ; i++ {
		switch s[i] {
		case '"':
			i, _ = closingQuote(s, i+1)
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
}

func skipSpace(s string, i int) int {
	for s[i] <= ' ' {
		i++
	}
	return i
}

// nextEntry moves from just after an opening bracket or a value to the next name or element. If there
// is none, it moves past the closing bracket.
func nextEntry(s string, i int) (next int, more bool) {
	i = skipSpace(s, i)
	if s[i] == ',' {
		return skipSpace(s, i+1), true
	}
	if s[i]|0x20 == '}' { // Or ].
		return i + 1, false
	}
	return i, true
}

// readName returns the name that starts at i, and the start of its value.
func readName(s string, i int) (string, int) {
	end, f := closingQuote(s, i+1)
	name := s[i+1 : end]
	if f == formEscaped {
		name = string(appendUnescaped(nil, name))
	}
	return name, skipSpace(s, skipSpace(s, end+1)+1)
}

// appendCompact appends JSON without the space between its tokens.
func appendCompact(dst []byte, s string) []byte {
	for i := 0; i < len(s); i++ {
		if c := s[i]; c == '"' {
			end, _ := closingQuote(s, i+1)
			dst, i = append(dst, s[i:end+1]...), end
		} else if c > ' ' {
			dst = append(dst, c)
		}
	}
	return dst
}

func appendOneLine(dst []byte, s string, layout int32) []byte {
	if layout == manyLines {
		if s = strings.Trim(s, " \t\r\n"); strings.ContainsAny(s, "\r\n") {
			return appendCompact(dst, s)
		}
	}
	return append(dst, s...)
}
