package console_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	const markup = "<img id=made src=x>@bit"
	b := startBeacon(t)
	p := logIn(b, "ann", "operator", "/mailboxes/"+url.PathEscape(markup))

	p.see(".page-heading", markup)
	p.see(".notice", markup) // The beacon's error quotes it.
	p.seeNo("#made")

	p.click("Blocks")
	p.click("Block a sender…")
	p.fill("sender", markup+kb.Enter)
	p.see("dialog .notice", markup)
	p.seeNo("#made")
}

func TestAnotherSiteCanNeitherReadNorChange(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(alice, bob)
	logIn(b, "ann", "operator", "/") // In the same browser.
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!doctype html><title>Another site</title><body>")
	}))
	defer site.Close()
	frameRefused := make(chan struct{}, 1)
	other := openTabThatHears(t, func(message chromedp.ConsoleMessage) {
		if strings.Contains(message.Text, "frame-ancestors") && len(frameRefused) == 0 {
			frameRefused <- struct{}{}
		}
	})
	other.visit(site.URL)

	for _, path := range []string{"/", "/api/v1/status", "/api/v1/mailboxes/2@bit"} {
		other.waitFor(`(url) => fetch(url, { credentials: "include" }).then((r) => "read: " + r.status, () => true)`, b.url(path))
	}

	// A browser sends such a request without asking the beacon first, though it hides the answer.
	const post = `(url, body) => fetch(url, { method: "POST", mode: "no-cors", credentials: "include", body }).then(() => true, () => true)`
	other.waitFor(post, b.url("/api/v1/purge"), `{"mailbox":"2@bit","apply":true}`)
	other.waitFor(post, b.url("/api/v1/block"), `{"blocks":[{"sender":"1@bit"}]}`)
	b.tell(alice, bob)
	b.wantTells(bob, 2)

	other.waitFor(`(src) => (document.body.append(Object.assign(document.createElement("iframe"), { src })), true)`, b.url("/"))
	select {
	case <-frameRefused:
	case <-time.After(patience):
		t.Error("the browser did not refuse to show the console in a frame")
	}
}
