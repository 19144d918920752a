package item

import (
	"encoding/base64"
	"strconv"
	"time"
)

// AppendText appends a scalar's text with no quotes, a list or an object as JSON, bytes as they are,
// and nothing for null.
func (v Value) AppendText(dst []byte) []byte {
	switch v.form {
	case formNull:
		return dst
	case formText, formPlainText, formDigits, formBytes:
		return append(dst, v.span()...)
	case formEscaped:
		return appendUnescaped(dst, v.span())
	case formBool:
		return strconv.AppendBool(dst, v.Bool())
	case formDecimal:
		return appendDecimal(dst, v.n, int(v.aux))
	case formDuration:
		return append(dst, time.Duration(v.n).String()...)
	case formTime:
		return v.Time().AppendFormat(dst, time.RFC3339Nano)
	case formDate:
		return v.Time().AppendFormat(dst, time.DateOnly)
	}
	return v.AppendJSON(dst)
}

// AppendJSON appends the value as one line of JSON. What was read from JSON keeps its spelling.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.form {
	case formNull:
		return append(dst, "null"...)
	case formDigits:
		return append(dst, v.span()...)
	case formBool, formDecimal:
		return v.AppendText(dst)
	case formText:
		return appendQuoted(dst, v.span())
	case formPlainText, formEscaped:
		return append(append(append(dst, '"'), v.span()...), '"')
	case formBytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.spanBytes()), '"')
	case formDocument, formJSONList, formJSONObject:
		return appendOneLine(dst, v.span(), v.aux)
	case formList:
		return appendList(dst, v.list())
	case formRow:
		return appendRow(dst, v.row().shape, v.row().values)
	}
	return append(v.AppendText(append(dst, '"')), '"')
}

func appendList(dst []byte, values []Value) []byte {
	dst = append(dst, '[')
	for i, v := range values {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = v.AppendJSON(dst)
	}
	return append(dst, ']')
}

func appendRow(dst []byte, shape *Shape, values []Value) []byte {
	dst = append(dst, '{')
	for i, name := range shape.Names {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = values[i].AppendJSON(append(appendQuoted(dst, name), ':'))
	}
	return append(dst, '}')
}
