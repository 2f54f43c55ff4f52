package console_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/beacon/beacon/server/admin/console"
)

var pagePaths = []string{"/", "/senders", "/blocks", "/cluster", "/mailboxes/2@bit"}

func serve(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	console.Handler().ServeHTTP(w, r)
	return w
}

func get(path string) *httptest.ResponseRecorder {
	return serve(httptest.NewRequest(http.MethodGet, path, nil))
}

func TestOnlyPagesAndTheirFilesAreServed(t *testing.T) {
	for _, path := range pagePaths {
		if w := get(path); w.Code != http.StatusOK || !strings.Contains(w.Body.String(), "/static/app.js") {
			t.Errorf("%s: status %d with %q, want the shell", path, w.Code, w.Body)
		}
	}
	for _, path := range []string{"/nothing", "/mailboxes/", "/static/", "/static/lib", "/static/nothing.js", "/static/..%2fconsole.go"} {
		if w := get(path); w.Code != http.StatusNotFound {
			t.Errorf("%s: status %d, want 404", path, w.Code)
		}
	}
	if w := serve(httptest.NewRequest(http.MethodPost, "/", nil)); w.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST: status %d, want 405", w.Code)
	}
}

func TestEveryAnswerForbidsForeignScriptsAndFrames(t *testing.T) {
	want := map[string][]string{
		"Content-Security-Policy": {"default-src 'none';", "script-src 'self';", "frame-ancestors 'none';", "trusted-types 'none'"},
		"Referrer-Policy":         {"no-referrer"},
		"X-Content-Type-Options":  {"nosniff"},
	}
	for _, path := range []string{"/", "/static/app.js", "/static/icon.svg", "/nothing"} {
		header := get(path).Header()
		for name, parts := range want {
			for _, part := range parts {
				if !strings.Contains(header.Get(name), part) {
					t.Errorf("%s: %s is %q, which lacks %q", path, name, header.Get(name), part)
				}
			}
		}
	}
}

func TestCachedFileIsSentAgainOnlyIfItDiffers(t *testing.T) {
	statusGiven := func(cachedPath string) int {
		r := httptest.NewRequest(http.MethodGet, "/static/app.js", nil)
		r.Header.Set("If-None-Match", get(cachedPath).Header().Get("ETag"))
		return serve(r).Code
	}
	if status := statusGiven("/static/app.js"); status != http.StatusNotModified {
		t.Errorf("with the same file cached: status %d, want 304", status)
	}
	if status := statusGiven("/static/lib/api.js"); status != http.StatusOK {
		t.Errorf("with other contents cached: status %d, want 200", status)
	}
}
