package http

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	excerptRunes = 300
	// minHiddenBytes keeps a value such as 1 from being struck out wherever it occurs.
	minHiddenBytes = 4
)

// token finds the parts of a secret that survive any escaping by a server that echoes it.
var token = regexp.MustCompile(`[A-Za-z0-9]{8,}`)

// excerpt returns the beginning of what a server said, on one line, without what it echoes of the request.
func (e *endpoint) excerpt(text string) string {
	var pairs []string
	for _, value := range e.confidential() {
		pairs = append(pairs, value, "***")
	}
	text = strings.NewReplacer(pairs...).Replace(strings.ToValidUTF8(text, ""))
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return fmt.Sprintf("%.*s", excerptRunes, strings.Join(words, " "))
}

// confidential lists the values of the request that an error must not show, longest first.
func (e *endpoint) confidential() []string {
	values := []string{e.url.Path, e.url.EscapedPath(), e.url.RawQuery}
	for pair := range strings.SplitSeq(e.url.RawQuery, "&") {
		_, value, _ := strings.Cut(pair, "=")
		unescaped, _ := url.QueryUnescape(value)
		values = append(values, pair, value, unescaped)
	}
	if user := e.url.User; user != nil {
		password, _ := user.Password()
		values = append(values, user.String(), password, base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	for name, header := range e.header {
		if name != "Content-Type" && name != "Accept" {
			values = append(append(values, header[0]), strings.Fields(header[0])...)
		}
	}
	for _, value := range values[2:] {
		values = append(values, token.FindAllString(value, -1)...)
	}
	values = slices.DeleteFunc(values, func(value string) bool { return len(value) < minHiddenBytes })
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	return values
}
