// Package http sends chunks, or one request, to an HTTP server.
package http

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/batchd/batchd/internal/capture"
	"github.com/batchd/batchd/step"
)

const (
	defaultTimeout = 30 * time.Second
	maxRedirects   = 10
	// maxRetryAfter keeps a mistaken header from stalling a step that retries for ever.
	maxRetryAfter = time.Hour
)

// An endpoint is where requests go, and all that they have in common.
type endpoint struct {
	method  string
	url     *url.URL
	header  http.Header
	timeout time.Duration
	client  *http.Client
}

// newEndpoint does no I/O. Its errors quote neither the URL nor the value of a header.
func newEndpoint(method, address string, headers map[string]string, timeout time.Duration) (*endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	switch {
	case err != nil:
		return nil, errors.New("url is not valid: check its port, and percent-escape the special characters in its password and path")
	case u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("url must begin with http:// or https:// and a host")
	case strings.Contains(u.RawQuery, " "):
		return nil, errors.New("url has a space in its query: write %20")
	case !httpguts.ValidHeaderFieldName(method):
		return nil, fmt.Errorf("method %q is not one such as GET or POST", method)
	case timeout < 0:
		return nil, errors.New("timeout cannot be negative")
	}
	e := &endpoint{method: strings.ToUpper(method), url: u, header: http.Header{}, timeout: cmp.Or(timeout, defaultTimeout)}
	for name, value := range headers {
		switch value = strings.TrimSpace(value); {
		case !httpguts.ValidHeaderFieldName(name):
			return nil, errors.New("headers has a name that is not valid: use letters, digits and -, as in Name: value")
		case !httpguts.ValidHeaderFieldValue(value):
			return nil, fmt.Errorf("headers: the value of %s has a line break or a control character", name)
		case e.header.Values(name) != nil:
			return nil, fmt.Errorf("headers: %s is given twice", http.CanonicalHeaderKey(name))
		}
		e.header.Set(name, value)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 1 << 20}
	e.client = &http.Client{Transport: transport, CheckRedirect: checkRedirect}
	return e, nil
}

func (e *endpoint) close() { e.client.CloseIdleConnections() }

// checkRedirect follows a redirect only if that neither changes the request nor discloses it.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	upgraded := next.URL.Host == first.URL.Host && next.URL.Port() == "" && next.URL.Scheme == "https"
	sameServer := upgraded || next.URL.Scheme == first.URL.Scheme && strings.EqualFold(next.URL.Host, first.URL.Host)
	onlyReads := first.ContentLength == 0 && (first.Method == http.MethodGet || first.Method == http.MethodHead)
	downgraded := via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https"
	if len(via) >= maxRedirects || next.Method != first.Method || next.ContentLength != first.ContentLength || downgraded || !sameServer && !onlyReads {
		return http.ErrUseLastResponse
	}
	if next.Header.Del("Referer"); !sameServer {
		next.Header = http.Header{}
	}
	return nil
}

type reply struct {
	status int
	body   capture.Head
	// cut is what kept the body from being read to its end.
	cut error
}

// send makes one request. defaults are headers that the endpoint's own replace. Any status but 2xx is an
// error, marked with its class.
func (e *endpoint) send(ctx context.Context, body []byte, defaults http.Header) (reply, error) {
	limited, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(limited, e.method, e.url.String(), bytes.NewReader(body))
	if err != nil {
		return reply{}, e.failure(ctx, err)
	}
	req.Header.Set("User-Agent", "batchd")
	for _, header := range []http.Header{defaults, e.header} {
		maps.Copy(req.Header, header)
	}
	req.Host = e.header.Get("Host")
	resp, err := e.client.Do(req)
	if err != nil {
		return reply{}, e.failure(ctx, err)
	}
	defer resp.Body.Close()
	r := reply{status: resp.StatusCode}
	if _, err := io.Copy(&r.body, io.LimitReader(resp.Body, capture.MaxBytes+1)); err != nil {
		r.cut = e.failure(ctx, err)
	}
	if r.status/100 != 2 {
		return r, e.refusal(resp, r.body)
	}
	return r, nil
}

// errorf names the server alone: the path of a webhook is as secret as a password.
func (e *endpoint) errorf(format string, args ...any) error {
	return fmt.Errorf("%s %s://%s: %s", e.method, e.url.Scheme, e.url.Host, fmt.Sprintf(format, args...))
}

// failure classifies a request that got no answer.
func (e *endpoint) failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch op, _ := errors.AsType[*net.OpError](err); {
	case untrusted:
		return e.errorf("%v (to trust a private authority, set SSL_CERT_FILE)", err)
	case notTLS || errors.Is(err, http.ErrSchemeMismatch):
		return e.errorf("the server does not speak TLS: check the port, or use http://")
	case op != nil && op.Op == "dial":
		return step.Unreachable(e.errorf("%v", err))
	case errors.Is(err, context.DeadlineExceeded):
		return step.Outage(e.errorf("no answer within %s: raise timeout if the server needs longer", e.timeout))
	}
	return step.Outage(e.errorf("%s", e.excerpt(err.Error())))
}

// refusal classifies an answer that is not a success.
func (e *endpoint) refusal(resp *http.Response, body []byte) error {
	code := resp.StatusCode
	status := strings.TrimSpace(strconv.Itoa(code) + " " + http.StatusText(code))
	if to, err := resp.Location(); err == nil && code/100 == 3 {
		return e.errorf("%s, to %s://%s, is not followed: put the final address in url", status, to.Scheme, to.Host)
	}
	if excerpt := e.excerpt(string(body)); excerpt != "" {
		status += ": " + excerpt
	}
	err := e.errorf("%s", status)
	wait, asked := retryAfter(resp.Header, time.Now())
	switch {
	case code >= 500, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		return step.RetryAfter(wait, err)
	case code == http.StatusConflict, code == http.StatusRequestEntityTooLarge:
		if asked { // The server says that the same request will do later.
			return step.RetryAfter(wait, err)
		}
		return step.Bad(err)
	case code == http.StatusBadRequest, code == http.StatusUnprocessableEntity:
		return step.Bad(err)
	}
	return err
}

// retryAfter reads seconds or a date. A date is measured by the server's clock, if the answer has that.
func retryAfter(header http.Header, now time.Time) (wait time.Duration, ok bool) {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter), true
	}
	at, err := http.ParseTime(text)
	if err != nil {
		return 0, false
	}
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		now = sent
	}
	return min(max(at.Sub(now), 0), maxRetryAfter), true
}
