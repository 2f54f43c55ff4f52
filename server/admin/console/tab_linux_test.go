package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// tab is one user's view of the browser. Each beacon has a port, and so a localStorage, of its own.
//
// Its methods wait for what they need. The pages change under them, so each attempt finds its element anew.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// openTab fails the test if a page throws, logs an error or breaks its Content-Security-Policy.
func openTab(t *testing.T) *tab {
	t.Helper()
	return openTabThatHears(t, func(message chromedp.ConsoleMessage) {
		isFailedCall := message.Source == "network" && strings.Contains(message.URL, "/api/")
		isError := message.IsException() || message.Type == "error"
		if isError && !isFailedCall {
			t.Errorf("the browser reports: %v", message)
		}
	})
}

func openTabThatHears(t *testing.T, hear func(chromedp.ConsoleMessage)) *tab {
	t.Helper()
	// A tab that is behind another in its window is hidden, and does not poll.
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewWindow(true))
	messages := chromedp.Console(ctx)
	heardAll := make(chan struct{})
	go func() {
		defer close(heardAll)
		for message, err := range messages {
			if err != nil {
				return
			}
			hear(message)
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-heardAll
	})
	return &tab{t, ctx}
}

// logIn opens a page of the beacon, by way of the login page, with a new token of this role.
func logIn(b *beacon, name, role, path string) *tab {
	b.t.Helper()
	p := openTab(b.t)
	p.visit(b.url(path))
	p.fill("token", b.addToken(name, role))
	p.click("Log in")
	p.see("footer", "Logged in as "+name)
	return p
}

func (p *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		p.t.Fatal(err)
	}
}

func (p *tab) visit(url string) {
	p.t.Helper()
	p.do(chromedp.Navigate(url))
}

// call runs a JavaScript function in the page.
func call[T any](p *tab, function string, args ...any) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	list, _ := json.Marshal(append([]any{}, args...))
	return chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf("(%s)(...%s)", function, list), chromedp.EvalAwaitPromise))
}

// waitFor waits until a JavaScript function returns true. It may return anything else to say why not.
func (p *tab) waitFor(function string, args ...any) {
	p.t.Helper()
	eventually(p.t, func() error {
		result, err := call[any](p, function, args...)
		if err == nil && result != true {
			return fmt.Errorf("%s\ngiven %q, returns: %v", function, args, result)
		}
		return err
	})
}

// see waits until an element shows the text. All white space counts as one space.
func (p *tab) see(selector, text string) {
	p.t.Helper()
	p.waitFor(`(selector, text) => [...document.querySelectorAll(selector)]
		.some((e) => e.innerText.replace(/\s+/g, " ").includes(text)) || document.body.innerText`, selector, text)
}

func (p *tab) seeNo(selector string) {
	p.t.Helper()
	p.waitFor(`(selector) => document.querySelector(selector)?.outerHTML ?? true`, selector)
}

// card selects a card by its title.
func card(title string) string { return fmt.Sprintf("section[aria-label=%q]", title) }

// click presses the first button or link of this name, in the dialog if one is open. Nothing may cover it.
func (p *tab) click(name string) {
	p.t.Helper()
	p.waitFor(`(name) => {
		const scope = document.querySelector("dialog[open]") ?? document.body;
		const target = [...scope.querySelectorAll("button:enabled, a")].find((e) => (e.ariaLabel ?? e.innerText) === name);
		if (!target) return scope.innerText;
		target.scrollIntoView({ block: "center" });
		const box = target.getClientRects()[0];
		if (!target.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))) return "it is covered";
		target.focus();
		target.click();
		return true;
	}`, name)
}

// fill types over the text of the field with this name.
func (p *tab) fill(name, text string) {
	p.t.Helper()
	p.waitFor(`(name) => {
		const field = document.getElementsByName(name)[0];
		field?.focus();
		field?.select();
		return document.activeElement === field;
	}`, name)
	p.press(text)
}

func (p *tab) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}
