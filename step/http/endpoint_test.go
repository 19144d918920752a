package http

import (
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"
)

// FuzzAnswer checks that no server can cause an endless wait, or an error that is long, broken or shows the key.
func FuzzAnswer(f *testing.F) {
	const key = "s3cr3tT0k3n"
	f.Add("600", "", "no such key: "+key)
	f.Add("99999999999999999999", "-1", "\xff\r\n\x1b[31m")
	f.Add("Sat, 31 Jan 2026 09:10:00 GMT", "Mon, 01 Jan 0001 00:00:00 GMT", key[:4]+"\xff"+key[4:])
	e, err := newEndpoint(http.MethodPost, "http://localhost", map[string]string{"Authorization": "Bearer " + key}, 0)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, after, date, body string) {
		if wait, _ := retryAfter(http.Header{"Retry-After": {after}, "Date": {date}}, time.Unix(0, 0)); wait < 0 || wait > maxRetryAfter {
			t.Errorf("waits %s", wait)
		}
		shown := e.excerpt(body)
		if strings.Contains(shown, key) || strings.ContainsFunc(shown, unicode.IsControl) || utf8.RuneCountInString(shown) > excerptRunes {
			t.Errorf("shows %q", shown)
		}
	})
}
