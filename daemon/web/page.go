package web

import (
	"bytes"
	"embed"
	"net/http"
	"path"
	"time"
)

//go:embed page
var files embed.FS

const maxSignInBytes = 16 << 10

func routePage(mux *http.ServeMux, g gate) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		if g.admits(r) {
			serveFile(w, r, "index.html")
		} else {
			askForToken(w, false)
		}
	})
	mux.HandleFunc("POST /{$}", func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxSignInBytes)
		if g.isToken(r.PostFormValue("token")) {
			g.setCookie(w, r, signInPeriod)
		} else {
			askForToken(w, true)
		}
	})
	mux.HandleFunc("POST /sign-out", func(w http.ResponseWriter, r *http.Request) { g.setCookie(w, r, -time.Hour) })

	file := func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, path.Base(r.URL.Path)) }
	mux.HandleFunc("GET /page/{file}", g.guard(file))
	// The sign-in form needs these two.
	mux.HandleFunc("GET /page/style.css", file)
	mux.HandleFunc("GET /page/icon.svg", file)
}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	http.ServeFileFS(w, r, files, "page/"+name)
}

func askForToken(w http.ResponseWriter, refused bool) {
	form, _ := files.ReadFile("page/sign-in.html") // It is embedded.
	if refused {
		form = bytes.Replace(form, []byte(`role="alert" hidden`), []byte(`role="alert"`), 1)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("WWW-Authenticate", "Bearer")
	w.WriteHeader(http.StatusUnauthorized)
	_, _ = w.Write(form)
}
