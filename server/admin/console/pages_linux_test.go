package console_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestOverviewFollowsTheBeacon(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	p := logIn(b, "rita", "read", "/")
	p.see("main", "Holding 0 Tells")
	p.see(card("Store"), "Last backup Never")

	b.tell(alice, bob)
	b.run("backup", "--to", "backup")

	p.see("main", "Holding 1 Tell,")
	p.waitFor(`(selector) => document.querySelector(selector) !== null`, card("Store")+" time")
	p.see(card("Disk")+" .legend", "iB")
	p.waitFor(`(selector) => {
		const canvas = document.querySelector(selector);
		return canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
	}`, card("Disk")+" canvas")
}

func TestMailboxPageSaysWhyMailDidNotArrive(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.wantRefused(alice, unissued)
	b.tell(alice, bob)
	b.run("listen", "--server", "11="+b.listen, "--key", "keys/00060000000002.key", "--inbox", "inbox", "--once", "--device", "7")
	b.tell(carol, bob)
	p := logIn(b, "rita", "read", "/")

	p.fill("find", "0:200"+kb.Enter)
	p.see("h1", "200@bit")
	p.see(".findings", "This address is not issued here")
	p.see(card("Not delivered"), "The recipient's coin is not issued here 1@bit 200@bit")

	p.fill("find", "2@bit"+kb.Enter)
	p.see(card("Devices")+" tbody", "7 1 1")
	p.see(card("Latest Tells")+" tbody tr:first-child", "3@bit")

	p.waitFor(`() => (history.back(), true)`)
	p.see("h1", "200@bit")
}

func TestGoneBeaconIsShownAndItsRestartAsksForALogin(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(alice, bob)
	p := logIn(b, "rita", "read", "/mailboxes/2@bit")
	p.see(card("Senders"), "1@bit")

	b.kill()
	p.see(".stale-warning", "The beacon does not answer. These figures are from")
	p.see(".light", "No answer")
	p.see("main.stale", "1@bit")

	b.start()
	b.waitUntilReady()
	p.see(".login", "the beacon restarted")
	p.fill("token", b.addToken("ann", "read")+kb.Enter)
	p.see("main:not(.stale) "+card("Senders"), "1@bit")
}

func TestPageRecoversFromABrokenLinkByItself(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	var isBroken atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.admin})
	link := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isBroken.Load() {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(link.Close)
	p := openTab(t)
	p.visit(link.URL)
	p.fill("token", b.addToken("rita", "read")+kb.Enter)
	p.see("main", "Holding 0 Tells")

	isBroken.Store(true)
	p.see(".light", "No answer")
	b.tell(alice, bob)
	isBroken.Store(false)

	p.see("main:not(.stale)", "Holding 1 Tell,")
	p.see(".light", "Live")
}

func TestFrozenBeaconMakesTheFiguresStale(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	p := logIn(b, "rita", "read", "/blocks")
	p.see("main", "Nobody is blocked.")

	b.signal(syscall.SIGSTOP)
	p.see(".stale-warning", "These figures are from")

	b.signal(syscall.SIGCONT)
	p.see(".light", "Live")
}

func TestHiddenTabAsksForNothing(t *testing.T) {
	t.Parallel()
	p := logIn(startBeacon(t), "rita", "read", "/")
	p.see("main", "Holding 0 Tells")

	// A change of visibility wakes every poll that is not in a call.
	const countCalls = `async (hidden) => {
		const realFetch = fetch;
		let calls = 0;
		window.fetch = (...args) => (calls++, realFetch(...args));
		Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
		document.dispatchEvent(new Event("visibilitychange"));
		await new Promise((resolve) => setTimeout(resolve));
		window.fetch = realFetch;
		return calls;
	}`
	if calls, err := call[int](p, countCalls, true); err != nil || calls != 0 {
		t.Errorf("the hidden tab made %d calls (%v)", calls, err)
	}
	p.waitFor(`async () => (await (` + countCalls + `)(false)) > 0`)
}

func TestEveryPageFitsAPhone(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(flooder, bob)
	b.run("block", "add", "66@bit", "255.255.255.255@giga", "--to", "2@bit")
	b.wantRefused(flooder, bob)
	p := logIn(b, "a-token-with-a-name-that-is-far-too-long-for-one-line-of-a-phone", "operator", "/")
	p.do(chromedp.EmulateViewport(340, 700))
	const fits = `() => [document.documentElement, ...document.querySelectorAll(".card, .scrolling, dialog")]
		.find((e) => e.scrollWidth > e.clientWidth)?.innerText ?? true`

	for _, path := range pagePaths {
		p.visit(b.url(path))
		p.waitFor(`() => document.querySelector("h1") !== null && !document.body.innerText.includes("Loading…")`)
		p.waitFor(fits)
	}
	p.click("Purge…")
	p.see("dialog .confirm", "Purge 1 Tell")
	p.waitFor(fits)
	p.click("Purge 1 Tell")
	p.see("dialog", "Removed 1 Tell")
}
