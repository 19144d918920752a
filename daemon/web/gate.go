package web

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	cookieName   = "batchd_sign_in"
	signInPeriod = 12 * time.Hour

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

// A gate decides who is served.
type gate struct{ token string }

// protect applies the rules that hold for every path.
func (g gate) protect(next http.Handler) http.Handler {
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		switch {
		// A site that points its own name at this machine gets neither the token nor the cookie, which belongs
		// to another name. So with a token any name is safe, and proxies and probes need no list of them.
		case g.token == "" && !isLoopbackName(r.Host):
			refuse(w, http.StatusForbidden, "without a token, batchd answers only to localhost and loopback addresses: set --http-token to use another name")
		case crossOrigin.Check(r) != nil:
			refuse(w, http.StatusForbidden, "requests from other sites are refused")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func isLoopbackName(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && address.IsLoopback()
}

// guard asks for the token.
func (g gate) guard(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if g.admits(r) {
			next(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuse(w, http.StatusUnauthorized, "sign in, or send the token in an Authorization: Bearer header")
	}
}

func (g gate) admits(r *http.Request) bool {
	if g.token == "" {
		return true
	}
	if scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") && g.isToken(given) {
		return true
	}
	for _, cookie := range r.CookiesNamed(cookieName) {
		text, _, _ := strings.Cut(cookie.Value, ".")
		until, err := strconv.ParseInt(text, 10, 64)
		if err == nil && time.Now().Unix() < until && hmac.Equal([]byte(cookie.Value), []byte(g.pass(until))) {
			return true
		}
	}
	return false
}

// isToken compares digests, so that its time tells nothing of the token's length either. It passes over
// the white space that comes with a token from a file or a clipboard.
func (g gate) isToken(given string) bool {
	a, b := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(strings.TrimSpace(g.token)))
	return strings.TrimSpace(given) != "" && hmac.Equal(a[:], b[:])
}

// pass is the value of a cookie. It expires and does not hold the token, because browsers send a host's
// cookies to all of its ports.
func (g gate) pass(until int64) string {
	text := strconv.FormatInt(until, 10)
	mac := hmac.New(sha256.New, []byte(g.token))
	mac.Write([]byte(cookieName + " " + text))
	return text + "." + hex.EncodeToString(mac.Sum(nil))
}

// setCookie signs a browser in for a period, or out if that is negative, and sends it to the page. The
// cookie has no path and the location is relative, so that both hold under a proxy's prefix.
func (g gate) setCookie(w http.ResponseWriter, r *http.Request, period time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName, Value: g.pass(time.Now().Add(period).Unix()), MaxAge: int(period.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: strings.HasPrefix(r.Header.Get("Origin"), "https:"),
	})
	w.Header().Set("Location", "./")
	w.WriteHeader(http.StatusSeeOther)
}
