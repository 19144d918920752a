package web_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/batchd/batchd/daemon"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/job"
)

const (
	token  = "a-token-for-tests"
	asForm = "Content-Type: application/x-www-form-urlencoded"
)

func TestAnAddressThatOthersReachNeedsAToken(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		err := daemon.Serve(t.Context(), daemon.Options{HTTP: address})
		if !errors.Is(err, job.ErrInvalid) || !strings.Contains(err.Error(), "needs a token") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestWhileWaitingForNATSItIsHealthyAndOperatesNothing(t *testing.T) {
	server := natstest.Start(t)
	server.Stop()
	s := launch(t, daemon.Options{NATS: connect(t, server), Jobs: []job.Job{tally()}})
	s.ask("GET /healthz", "").expect(http.StatusOK, "ok")
	s.ask("GET /readyz", "").expect(http.StatusServiceUnavailable, "starting")
	s.ask("POST /api/start/tally", "").expect(http.StatusServiceUnavailable, "starting")
	s.awaitMetric("batchd_ready", 0)

	server.Restart()
	s.awaitReady()
	s.ask("POST /api/start/tally", `{"wait": true}`).expect(http.StatusOK, `"status":"COMPLETED"`)
}

func TestHealthFailsWithoutTellingWhy(t *testing.T) {
	var broken atomic.Bool
	s := serve(t, daemon.Options{Health: func() error {
		if broken.Load() {
			return errors.New("the disk is full")
		}
		return nil
	}})
	s.ask("GET /healthz", "").expect(http.StatusOK, "ok")
	broken.Store(true)
	if got := s.ask("GET /healthz", "").expect(http.StatusServiceUnavailable, "unhealthy"); strings.Contains(got.body, "disk") {
		t.Errorf("the open endpoint tells the error: %s", got.body)
	}
}

func TestTheAPIHasTheControlVerbsButBackup(t *testing.T) {
	s := serve(t, daemon.Options{Jobs: []job.Job{tally()}})
	s.ask("POST /api/start/tally", `{"wait": true}`).expect(http.StatusOK, `"by":"http"`)
	s.ask("GET /api/jobs", "").expect(http.StatusOK, `"name":"tally"`)
	s.ask("GET /api/status/tally", "").expect(http.StatusOK, `"written":10`)
	s.ask("POST /api/runs/tally", `{"limit": 1}`).expect(http.StatusOK, `"runs":[{`)
	s.ask("GET /api/status/tolly", "").expect(http.StatusNotFound, `"reason":"not_found"`)
	s.ask("POST /api/stop/tally", `{"rnu": "x"}`).expect(http.StatusBadRequest, "rnu")
	s.ask("POST /api/start/tally", strings.Repeat(" ", 1<<20+1)).expect(http.StatusBadRequest, "1 MiB")
	s.ask("GET /api/start/tally", "").expect(http.StatusMethodNotAllowed, "")
	s.ask("POST /api/backup", "").expect(http.StatusNotFound, "")
	s.ask("POST /api/backup/tally", "").expect(http.StatusNotFound, "")
}

func TestOtherSitesAreRefused(t *testing.T) {
	s := serve(t, daemon.Options{Jobs: []job.Job{tally()}})
	for _, header := range []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: http://other.example"} {
		s.ask("POST /api/start/tally", "", header).expect(http.StatusForbidden, "other sites")
	}
	for _, path := range []string{"/", "/api/jobs", "/metrics"} {
		s.ask("GET "+path, "", "Host: other.example").expect(http.StatusForbidden, "only to localhost")
		s.ask("GET "+path, "", "Host: localhost.other.example:8420").expect(http.StatusForbidden, "only to localhost")
		s.ask("GET "+path, "", "Host: localhost:8420").expect(http.StatusOK, "")
		s.ask("GET "+path, "", "Host: [::1]:8420").expect(http.StatusOK, "")
	}
	s.ask("GET /api/runs/tally", "").expect(http.StatusOK, `"runs":[]`)

	policy := s.ask("GET /", "").header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "frame-ancestors 'none'") || !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
}

func TestATokenGuardsThePageAndTheAPIOnly(t *testing.T) {
	s := serve(t, daemon.Options{Token: token, Jobs: []job.Job{tally()}})
	for _, request := range []string{"GET /", "GET /page/app.js", "GET /api/service", "GET /api/jobs", "GET /api/skipped/tally", "POST /api/start/tally"} {
		s.ask(request, "").expect(http.StatusUnauthorized, "")
		s.ask(request+"?token="+token, "").expect(http.StatusUnauthorized, "")
		s.ask(request, "", "Authorization: Bearer wrong").expect(http.StatusUnauthorized, "")
		s.ask(request, "", "Authorization: Bearer "+token, "Host: batchd.example").expect(http.StatusOK, "")
	}
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		s.ask("GET "+path, "", "Host: batchd.example").expect(http.StatusOK, "")
	}
}

func TestSigningInSetsACookieThatIsNotTheToken(t *testing.T) {
	s := serve(t, daemon.Options{Token: token})
	s.ask("POST /", "token=wrong", asForm).expect(http.StatusUnauthorized, `role="alert">That is not the token`)
	s.ask("POST /?token="+token, "", asForm).expect(http.StatusUnauthorized, "")

	signedIn := s.ask("POST /", "token="+token, asForm, "Host: batchd.example", "Origin: https://batchd.example").expect(http.StatusSeeOther, "")
	cookie, err := http.ParseSetCookie(signedIn.header.Get("Set-Cookie"))
	if err != nil || !cookie.HttpOnly || !cookie.Secure || cookie.SameSite != http.SameSiteStrictMode || strings.Contains(cookie.Value, token) {
		t.Fatalf("the cookie is %v (%v)", cookie, err)
	}
	sent := "Cookie: " + cookie.Name + "=" + cookie.Value
	s.ask("GET /api/jobs", "", sent).expect(http.StatusOK, "")
	s.ask("GET /api/jobs", "", "Cookie: "+cookie.Name+"=9"+cookie.Value).expect(http.StatusUnauthorized, "")
	serve(t, daemon.Options{Token: "a-new-token"}).ask("GET /api/jobs", "", sent).expect(http.StatusUnauthorized, "")

	expired, err := http.ParseSetCookie(s.ask("POST /sign-out", "", sent).header.Get("Set-Cookie"))
	if err != nil || expired.MaxAge >= 0 {
		t.Fatalf("signing out sets %v (%v)", expired, err)
	}
	s.ask("GET /api/jobs", "", "Cookie: "+expired.Name+"="+expired.Value).expect(http.StatusUnauthorized, "")
}
