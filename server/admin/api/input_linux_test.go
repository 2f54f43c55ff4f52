package api

import (
	"net/http"
	"strings"
	"testing"

	"github.com/beacon/beacon/qmail"
)

func TestBadRequestIsRefusedWithItsCauseAndChangesNothing(t *testing.T) {
	b := startBeacon(t)
	b.send(alice, bob, 2)
	b.send(alice, qmail.Mailbox{}, 1) // What a missing address would be taken for.
	end := b.engine.Stats().End
	for _, c := range []struct{ method, path, body, want string }{
		{post, "/purge", `{"apply":true}`, "either mailbox or all_mailboxes"},
		{post, "/purge", `{"mailbox":"2@bit","all_mailboxes":true,"sender":"1@bit","apply":true}`, "either mailbox or all_mailboxes"},
		{post, "/purge", `{"all_mailboxes":true,"apply":true}`, "name the sender"},
		{post, "/purge", `{"mailbox":"2@bit","from":"9@bit","apply":true}`, `unknown field \"from\"`},
		{post, "/purge", `{"mailbox":"2@bit","sender":"","apply":true}`, "not a mailbox address"},
		{post, "/purge", `{"mailbox":"2@bit","before":"yesterday","apply":true}`, "yesterday"},
		{post, "/purge", `{"mailbox":"2@bit","apply":true} {"sender":"9@bit"}`, "more than one"},
		{post, "/purge?sender=9@bit", `{"mailbox":"2@bit","apply":true}`, "none in its query"},
		{post, "/purge", `mailbox=2@bit&apply=true`, "invalid character"},
		{post, "/unpurge", `{"all_mailboxes":true,"apply":true}`, "name the sender"},
		{post, "/block", `{"blocks":[{"to":"2@bit"}]}`, "needs a sender"},
		{post, "/block", ``, "names no block"},
		{post, "/retention", `{"apply":true}`, "more than 0"},
		{post, "/retention", `{"retention_seconds":"30d","apply":true}`, "not a number of seconds"},
		{drop, "/mailboxes/2@bit/devices/256", "", "device: it is malformed"},
		{get, "/mailboxes/bob", "", "not a mailbox address"},
		{get, "/mailboxes?top=100001", "", "up to 100000"},
		{get, "/top?seconds=86401", "", "from 1 to 86400"},
		{get, "/top?limit=0", "", "from 1 to 1000"},
		{get, "/events?recipient=2@bit", "", `no parameter \"recipient\"`},
		{get, "/events?kind=tell", "", "not a kind of event"},
		{get, "/events?after=00", "", "not an event's position"},
		{get, "/hints?after=00", "", `no parameter \"after\"`},
	} {
		wantText(t, b.want(http.StatusBadRequest, b.operator, c.method, c.path, c.body), c.want)
	}
	tooLarge := `{"blocks":[{"sender":"1@bit"}]}` + strings.Repeat(" ", maxPortBody)
	wantText(t, b.want(http.StatusRequestEntityTooLarge, b.operator, post, "/block", tooLarge), "1048576 bytes")
	wantText(t, b.want(http.StatusNotFound, b.operator, get, "/purge", ""), "openapi.json")
	b.want(http.StatusNotFound, b.operator, drop, "/tokens/nobody", "")
	if got := b.engine.Stats().End; got != end {
		t.Errorf("the log has grown from %d to %d", end, got)
	}
}
