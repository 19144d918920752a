package http_test

import (
	"fmt"
	"io"
	"log"
	nethttp "net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/http"
)

// call returns the results as the status and the body's JSON.
func call(t *testing.T, r http.Request) (string, error) {
	x := &step.Execution{Result: step.NewContext(nil)}
	_, err := r.Call(t.Context(), x)
	results := x.Result.Values()
	return string(results["status"]) + " " + string(results["body"]), err
}

func echo(w nethttp.ResponseWriter, req *nethttp.Request) {
	body, _ := io.ReadAll(req.Body)
	fmt.Fprintf(w, "%s|%s|%s%s|%s", req.Method, req.Header.Get("Content-Type"), req.Header.Get("X-Key"), req.Referer(), body)
}

func TestRequestSendsItsBodyAndKeepsTheReply(t *testing.T) {
	url := serve(t, echo)
	numbers := serve(t, func(w nethttp.ResponseWriter, _ *nethttp.Request) {
		w.WriteHeader(nethttp.StatusCreated)
		fmt.Fprint(w, `{"id": 9007199254740993}`)
	})
	for want, r := range map[string]http.Request{
		`200 "GET||k|"`:                          {URL: url, Headers: map[string]string{"x-key": "k"}},
		`200 "POST|application/json||[1]"`:       {URL: url, Body: item.List([]item.Value{item.Int(1)})},
		`200 "PUT|text/csv||a,b"`:                {URL: url, Method: "put", Body: item.Text("a,b"), Headers: map[string]string{"content-type": "text/csv"}},
		`200 "POST|text/plain; charset=utf-8||"`: {URL: url, Body: item.Text("")},
		`201 {"id":9007199254740993}`:            {URL: numbers},
	} {
		if got, err := call(t, r); err != nil || got != want {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
}

func TestEndlessReplyIsCut(t *testing.T) {
	url := serve(t, func(w nethttp.ResponseWriter, _ *nethttp.Request) {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, strings.Repeat("a", 4096))
		}
	})
	if got, err := call(t, http.Request{URL: url}); err != nil || got != `200 "`+strings.Repeat("a", 32<<10)+`"` {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestRedirectsNeitherChangeNorDiscloseARequest(t *testing.T) {
	other := serve(t, echo)
	for _, c := range []struct {
		code         int
		to, method   string
		want, refuse string
	}{
		{code: 307, to: "/new", method: "POST", want: `200 "POST|application/json|k|1"`},
		{code: 302, to: "/new", method: "GET", want: `200 "GET||k|"`},
		{code: 302, to: other, method: "GET", want: `200 "GET|||"`},
		{code: 301, to: "/new", method: "POST", refuse: "301 Moved Permanently"},
		{code: 303, to: "/new", method: "POST", refuse: "303 See Other"},
		{code: 307, to: other, method: "POST", refuse: "is not followed"},
		{code: 307, to: "/loop", method: "GET", refuse: "is not followed"},
	} {
		r := http.Request{Method: c.method, Headers: map[string]string{"X-Key": "k"}}
		if c.method == "POST" {
			r.Body = item.Int(1)
		}
		r.URL = serve(t, func(w nethttp.ResponseWriter, req *nethttp.Request) {
			if req.URL.Path == "/new" {
				echo(w, req)
			} else {
				nethttp.Redirect(w, req, c.to, c.code)
			}
		})
		got, err := call(t, r)
		if c.refuse == "" && got != c.want || c.refuse != "" && (err == nil || !strings.Contains(err.Error(), c.refuse)) {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	for _, value := range []string{"600", "Sat, 31 Jan 2026 09:10:00 GMT"} {
		url := serve(t, func(w nethttp.ResponseWriter, _ *nethttp.Request) {
			w.Header().Set("Date", "Sat, 31 Jan 2026 09:00:00 GMT")
			w.Header().Set("Retry-After", value)
			w.WriteHeader(nethttp.StatusTooManyRequests)
		})
		got := batchtest.New(t).RunStep(step.Tasklet("call", http.Request{URL: url}.Call))
		if !strings.Contains(got.Error, "asked to wait 10m0s") {
			t.Errorf("%s: got %q", value, got.Error)
		}
	}
}

func TestFailuresAreClassifiedAndQuoteNoSecret(t *testing.T) {
	closed := httptest.NewServer(nil)
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	echoing := serve(t, func(w nethttp.ResponseWriter, req *nethttp.Request) {
		dump, _ := httputil.DumpRequest(req, false)
		_, password, _ := req.BasicAuth()
		nethttp.Error(w, fmt.Sprint("no such customer ", password, req.URL.Query(), string(dump)), nethttp.StatusBadRequest)
	})
	silent := serve(t, func(_ nethttp.ResponseWriter, req *nethttp.Request) { <-req.Context().Done() })
	closed.Close()
	for _, c := range []struct {
		url, want string
		class     step.Class
		timeout   time.Duration
	}{
		{url: echoing, want: "400 Bad Request: no such customer", class: step.ClassFatal},
		{url: closed.URL, want: "dial tcp", class: step.ClassOutage},
		{url: silent, want: "no answer within", class: step.ClassOutage, timeout: 200 * time.Millisecond},
		{url: untrusted.URL, want: "certificate"},
		{url: strings.Replace(echoing, "http", "https", 1), want: "does not speak TLS"},
		{url: echoing + "x", want: "url is not valid"},
	} {
		_, err := call(t, http.Request{
			URL:     strings.Replace(c.url, "://", "://user:hush1@", 1) + "/hush2?token=hush%203",
			Headers: map[string]string{"X-Key": "Bearer hush4"}, Timeout: c.timeout,
		})
		if err == nil || !strings.Contains(err.Error(), c.want) || step.ClassOf(err) != c.class ||
			strings.Contains(err.Error(), "hush") || strings.Contains(err.Error(), "dXNlcj") {
			t.Errorf("got %v of class %d, want %q of class %d", err, step.ClassOf(err), c.want, c.class)
		}
	}
}

func TestWriterRefusesSettingsThatCannotWork(t *testing.T) {
	const url = "http://127.0.0.1"
	for want, w := range map[string]http.Writer{
		"must begin with http":  {URL: "127.0.0.1/orders"},
		"carries no items":      {URL: url, Method: "get"},
		"line break":            {URL: url, Headers: map[string]string{"A": "b\r\nC: d"}},
		"given twice":           {URL: url, Headers: map[string]string{"A": "1", "a": "2"}},
		"leave Idempotency-Key": {URL: url, Headers: map[string]string{"idempotency-key": "1"}},
	} {
		if err := w.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
