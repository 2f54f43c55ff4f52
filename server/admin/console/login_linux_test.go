package console_test

import (
	"strings"
	"testing"
)

func TestLinkLogsInOnceAndLeavesTheAddressBar(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	_, code, _ := strings.Cut(b.loginLink(), "#")
	p := openTab(t)

	p.visit(b.url("/senders?seconds=300#" + code))
	p.see("h1", "Senders")
	p.see(".picker [aria-current]", "5 min")
	p.waitFor(`(want) => location.href === want || location.href`, b.url("/senders?seconds=300"))

	p.visit(b.url("/blocks"))
	p.see("main", "Nobody is blocked.")

	p.click("Log out")
	p.see("h1", "Log in")
	p.waitFor(`() => localStorage.length === 0`)
	p.waitFor(`(code) => ((location.hash = code), true)`, code) // As when it is pasted, which loads no page.
	p.see("main", "This link has been used, or has expired.")
	p.waitFor(`() => location.hash === ""`)
}

func TestOnlyATokenThatMayReadLogsIn(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	for _, refused := range []string{"not-a-token", b.addToken("gateway", "hints")} {
		p := openTab(t)
		p.visit(b.url("/"))
		p.fill("token", refused)
		p.click("Log in")
		p.see(".login .notice.critical", ".")
		p.waitFor(`() => localStorage.length === 0`)
	}
}

func TestBrowserKeepsNeitherTheTokenNorACookie(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	token := b.addToken("ann", "operator")
	p := openTab(t)
	p.visit(b.url("/"))
	p.fill("token", token)
	p.click("Log in")

	p.see("h1", "Overview")
	p.waitFor(`(token) => !JSON.stringify([localStorage, sessionStorage, location.href]).includes(token)`, token)
	p.waitFor(`async () => (await fetch("/api/v1/status", { credentials: "include" })).status === 401`)
}

func TestRemovedTokenEndsItsSession(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(alice, bob)
	p := logIn(b, "ann", "operator", "/mailboxes/2@bit")
	p.see(card("Senders"), "1@bit")

	b.run("token", "remove", "ann")

	p.see(".login", "Log in again.")
	p.seeNo(".address")
}

func TestReadRoleSeesNoActions(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(flooder, bob)
	b.run("block", "add", "66@bit", "--to", "2@bit")
	p := logIn(b, "rita", "read", "/")

	for _, path := range []string{"/", "/senders", "/blocks", "/mailboxes/2@bit"} {
		p.visit(b.url(path))
		p.see("main table", "66@bit")
		p.seeNo("main button")
	}
}
