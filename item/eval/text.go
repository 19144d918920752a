package eval

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/batchd/batchd/item"
)

var errTextTooLong = fmt.Errorf("the result is over the limit of %d MiB", item.MaxBytes>>20)

var textFunctions = map[string]function{
	"upper":      takes(changeText(strings.ToUpper), textType),
	"lower":      takes(changeText(strings.ToLower), textType),
	"sha256":     takes(changeText(digest), textType),
	"trim":       takes(trim, textType, textType).lastOptional(),
	"trimPrefix": takes(cutText(strings.TrimPrefix), textType, textType),
	"trimSuffix": takes(cutText(strings.TrimSuffix), textType, textType),
	"hasPrefix":  takes(testText("startsWith"), anyOrNull, anyOrNull),
	"hasSuffix":  takes(testText("endsWith"), anyOrNull, anyOrNull),
	"indexOf":    takes(indexOf, textType, textType),
	"replace":    takes(replace, textType, textType, textType),
	"split":      takes(split, textType, textType, wholeType).lastOptional(),
	"join":       takes(join, listType, textType).lastOptional(),
	"padLeft":    takes(padLeft, anyType, wholeType, textType),
	"extract":    {params: []paramType{textType, textType}, bind: withSetting(1, parsePattern, extract)},
}

func isText(v item.Value) bool {
	return v.Kind() == item.KindText && !isDuration(v) || v.Kind() == item.KindBytes
}

func asText(v item.Value) (item.Value, error) {
	if !isText(v) {
		return v, refuse("expected text, not %s: convert it with string()", v)
	}
	return v, nil
}

func changeText(change func(string) string) operation {
	return func(args []item.Value) (item.Value, error) { return item.Text(change(args[0].String())), nil }
}

func cutText(cut func(s, part string) string) operation {
	return func(args []item.Value) (item.Value, error) {
		return item.Text(cut(args[0].String(), args[1].String())), nil
	}
}

func testText(name string) operation {
	test := binaryOperators[name]
	return func(args []item.Value) (item.Value, error) { return test(args[0], args[1]) }
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:])
}

func trim(args []item.Value) (item.Value, error) {
	if len(args) == 1 {
		return item.Text(strings.TrimSpace(args[0].String())), nil
	}
	return item.Text(strings.Trim(args[0].String(), args[1].String())), nil
}

func indexOf(args []item.Value) (item.Value, error) {
	before, _, found := strings.Cut(args[0].String(), args[1].String())
	if !found {
		return item.Int(-1), nil
	}
	return item.Int(int64(utf8.RuneCountInString(before))), nil
}

func replace(args []item.Value) (item.Value, error) {
	s, old, with := args[0].String(), args[1].String(), args[2].String()
	if len(with) > len(old) && len(s)+strings.Count(s, old)*(len(with)-len(old)) > item.MaxBytes {
		return item.Value{}, errTextTooLong
	}
	return item.Text(strings.ReplaceAll(s, old, with)), nil
}

func split(args []item.Value) (item.Value, error) {
	most := -1
	if len(args) > 2 {
		most = int(whole(args[2]))
	}
	parts := strings.SplitN(args[0].String(), args[1].String(), most)
	values := make([]item.Value, len(parts))
	for i, part := range parts {
		values[i] = item.Text(part)
	}
	return item.List(values), nil
}

func join(args []item.Value) (item.Value, error) {
	var joined []byte
	var separator item.Value
	for v := range args[0].Elements() {
		if joined = v.AppendText(separator.AppendText(joined)); len(joined) > item.MaxBytes {
			return item.Value{}, errTextTooLong
		}
		separator = optional(args, 1)
	}
	return item.Text(string(joined)), nil
}

func padLeft(args []item.Value) (item.Value, error) {
	s, width, pad := args[0].String(), whole(args[1]), args[2].String()
	if utf8.RuneCountInString(pad) != 1 {
		return item.Value{}, refuse("expected one character to pad with, not %s", args[2])
	}
	if width > int64(item.MaxBytes/len(pad)) {
		return item.Value{}, errTextTooLong
	}
	length := int64(utf8.RuneCountInString(s))
	return item.Text(strings.Repeat(pad, int(max(width, length)-length)) + s), nil
}

// extract returns the first group of the first match, or all of the match if the pattern has no group.
func extract(args []item.Value, pattern *regexp.Regexp) (item.Value, error) {
	groups := pattern.FindStringSubmatch(args[0].String())
	if groups == nil {
		return item.Value{}, nil
	}
	return item.Text(groups[min(1, len(groups)-1)]), nil
}

func parsePattern(v item.Value) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(v.String())
	if mistake, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, refuse("%s is not a regular expression: "+mistake.Code.String(), v)
	}
	return pattern, err
}
