package console_test

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/beacon/beacon/qmail"
)

// flood puts 25 Tells into each of the 40 mailboxes from bob's on, which is enough to be called a flood.
func flood(b *beacon) {
	b.t.Helper()
	var victims []qmail.Serial
	for i := range qmail.Serial(40) {
		victims = append(victims, bob+i)
	}
	for range 25 {
		b.tell(flooder, victims...)
	}
}

func TestFloodIsFoundBlockedAndPurgedEverywhere(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(alice, bob)
	flood(b)
	p := logIn(b, "ann", "operator", "/")

	p.see(".notice.warning", "66@bit has put 1,000 Tells into mailboxes")
	p.click("Senders")
	p.see(card("Busiest senders")+" tbody tr:first-child", "66@bit 1,000")

	p.click("Block 66@bit")
	p.see("dialog", "This will refuse new Tells from 66@bit for every recipient.")
	b.tell(flooder, bob) // A preview blocks nobody.
	p.click("Block 66@bit")
	p.see("dialog", "66@bit is blocked for every recipient.")
	b.wantRefused(flooder, bob)

	p.click("Purge its Tells…")
	p.see("dialog", "This will remove 1,001 Tells from 66@bit in 40 mailboxes.")
	b.wantTells(bob, 27)
	p.click("Purge 1,001 Tells")
	p.see("dialog", "Removed 1,001 Tells")
	b.wantTells(bob, 1)
	b.wantTells(carol, 0)

	p.click("Done")
	p.see(card("Most refused senders"), "66@bit blocked")
	p.visit(b.url("/"))
	p.see(card("Recent changes")+" li:first-child", "66@bit")
	p.see(card("Recent changes")+" li:first-child b", "ann")
}

func TestUndoBringsBackOnlyThatPurgeAndKeepsLaterMail(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(flooder, bob)
	b.run("mailbox", "purge", "2@bit", "--apply")
	b.tell(alice, bob)
	b.tell(carol, bob)
	p := logIn(b, "ann", "operator", "/mailboxes/2@bit")

	p.click("Purge…")
	p.see("dialog", "The mailbox will be empty.")
	p.see("dialog table", "3@bit 1")
	p.click("Purge 2 Tells")
	p.see("dialog", "Removed 2 Tells in 2@bit.")
	b.tell(alice, bob)

	p.click("Undo…")
	p.see("dialog", "This will bring back 2 Tells in 2@bit.")
	b.wantTells(bob, 1)
	p.click("Bring back 2 Tells")
	p.see("dialog", "Brought back 2 Tells")
	b.wantTells(bob, 3)
	p.see(card("Senders"), "1@bit 2")
}

func TestRecentChangeUndoesItsPurgeAndNoLaterOne(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(alice, bob)
	b.tell(carol, bob)
	b.run("mailbox", "purge", "2@bit", "--apply")
	b.tell(flooder, bob)
	p := logIn(b, "ann", "operator", "/")
	p.see(card("Recent changes"), "Purged Tells in 2@bit: 2 Tells")

	p.click("Undo…")
	p.see("dialog", "This will bring back 2 Tells in 2@bit.")
	b.run("mailbox", "purge", "2@bit", "--apply")
	p.click("Bring back 2 Tells")
	p.see("dialog", "Brought back 2 Tells")
	b.wantTells(bob, 2)
}

func TestMistakenBlockAndPurgeAreUndoneLater(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(alice, bob, carol)
	b.run("block", "add", "1@bit")
	b.run("mailbox", "purge", "--all-mailboxes", "--sender", "1@bit", "--apply")
	p := logIn(b, "ann", "operator", "/mailboxes/2@bit")

	p.click("Unpurge…")
	p.see("dialog", "1 Tell left out: the sender is blocked.")
	p.click("Cancel")

	p.click("Blocks")
	p.click("Unblock 1@bit")
	p.see("dialog", "This will lift the block of 1@bit for every recipient.")
	b.wantRefused(alice, bob)
	p.click("Unblock 1@bit")
	p.click("Done")
	p.see("main", "Nobody is blocked.")
	b.tell(alice, bob)

	p.click("Senders")
	p.click("Unpurge…")
	p.fill("sender", "1@bit"+kb.Enter)
	p.click("Bring back 2 Tells")
	p.see("dialog", "Brought back 2 Tells from 1@bit in 2 mailboxes.")
	b.wantTells(bob, 2)
	b.wantTells(carol, 1)
}

func TestChangedFieldNeedsANewPreview(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(alice, bob, carol)
	b.tell(alice, carol)
	p := logIn(b, "ann", "operator", "/mailboxes/2@bit")
	p.click("Purge…")
	p.see("dialog .confirm", "Purge 1 Tell")

	p.fill("mailbox", "3@bit")
	p.seeNo("dialog .confirm")
	p.click("Preview")
	p.click("Purge 2 Tells")

	p.see("dialog", "Removed 2 Tells in 3@bit.")
	b.wantTells(bob, 1)
	b.wantTells(carol, 0)
}

func TestPurgeThatGetsNoAnswerIsNotCalledDone(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(alice, bob)
	p := logIn(b, "ann", "operator", "/mailboxes/2@bit")
	p.click("Purge…")
	p.see("dialog .confirm", "Purge 1 Tell")

	// A real purge is over too soon to be cut off, so the page is handed the start of a long one.
	p.waitFor(`() => {
		const realFetch = fetch;
		const body = new ReadableStream({ start: (controller) => (window.answer = controller) });
		window.fetch = async (url, options) => (url.endsWith("/purge") ? new Response(body) : realFetch(url, options));
		for (const part of ['{}\n{"progress":{"do', 'ne":1,"total":4}}\n']) answer.enqueue(new TextEncoder().encode(part));
		return true;
	}`)
	p.click("Purge 1 Tell")
	p.see("dialog", "Working… 25%")
	p.waitFor(`() => (answer.close(), true)`)

	p.see("dialog", "The beacon's answer broke off. Some Tells may be gone.")
}

func TestSenderIsBlockedByKeyboardAlone(t *testing.T) {
	t.Parallel()
	b := startBeacon(t)
	b.tell(flooder, bob)
	p := logIn(b, "ann", "operator", "/")

	p.press("/" + kb.Backspace) // Unlike a keyboard, chromedp types a key that the page has taken as a shortcut.
	p.press("2@bit" + kb.Enter)
	p.see(card("Senders"), "66@bit")
	tabTo(p, "Block 66@bit")

	// A refresh of the page leaves the focus where it is.
	b.tell(flooder, bob)
	p.waitFor(`async () => ((await import("/static/lib/poll.js")).refresh(), true)`)
	p.see(card("Senders"), "66@bit 2")
	p.press(kb.Enter)
	p.see("dialog", "This will refuse new Tells from 66@bit for 2@bit.")

	p.press(kb.Enter + kb.Escape)
	p.seeNo("dialog")
	b.tell(flooder, bob) // That Enter confirmed nothing.

	p.press(kb.Enter)
	p.see("dialog .confirm", "Block 66@bit")
	tabTo(p, "Block 66@bit")
	p.press(kb.Enter)
	p.see("dialog", "66@bit is blocked for 2@bit.")
	b.wantRefused(flooder, bob)
	b.tell(flooder, carol)
}

func tabTo(p *tab, name string) {
	p.t.Helper()
	for range 30 {
		p.press(kb.Tab)
		focused, err := call[string](p, `() => document.activeElement.ariaLabel ?? document.activeElement.innerText`)
		if err != nil {
			p.t.Fatal(err)
		}
		if focused == name {
			return
		}
	}
	p.t.Fatalf("the Tab key does not reach %q", name)
}
