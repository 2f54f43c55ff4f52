// Package console serves the web console: static files that call the admin API from the browser.
//
// The files hold no secret and no figure, so they are served to anybody. There are no cookies. The
// page keeps its session's secret in localStorage and sends it in a header, which another site can
// neither read nor make the browser send.
//
// Under static/ are plain ES modules, with no build step:
//
//	index.html  the shell, which is the same for every page
//	app.js      shows the login page, or the page that the address names
//	pages/      a module for each page
//	actions/    the dialogs that block, unblock, purge and unpurge
//	lib/        what those share
//	css/        the style sheets
//	uplot/      the chart library, as its makers publish it
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed static
var static embed.FS

// policy lets a page use its own files and call its own beacon, and nothing else. With trusted
// types required and none allowed, the browser refuses to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"frame-ancestors 'none'; form-action 'none'; base-uri 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes does not come from package mime, whose answers depend on the machine.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
	"":      "text/plain; charset=utf-8",
}

// Handler serves the shell at the path of each page, and the shell's files under /static/.
func Handler() http.Handler {
	mux := http.NewServeMux()
	for _, page := range []string{"/{$}", "/mailboxes/{address}", "/senders", "/blocks", "/cluster"} {
		mux.HandleFunc("GET "+page, serveShell)
	}
	mux.HandleFunc("GET /static/", serveStatic)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}

func serveShell(w http.ResponseWriter, r *http.Request) {
	serveFile(w, r, "static/index.html")
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	serveFile(w, r, strings.TrimPrefix(r.URL.Path, "/"))
}

// serveFile has the browser ask again at each use, so that an upgrade shows at once.
func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	content, err := static.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
