package api

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/server/admin"
)

func TestEveryOperationAdmitsOnlyItsRoles(t *testing.T) {
	b := startBeacon(t)
	rising := []tokens.Role{"", tokens.Hints, tokens.Read, tokens.Operator}
	secrets := []string{"", b.addToken("gateway", tokens.Hints), b.addToken("viewer", tokens.Read), b.operator}
	covered := map[string]bool{}
	for _, e := range examples {
		covered[e.method+cmp.Or(e.described, e.path)] = true
		for i, secret := range secrets {
			r := b.open(secret, e.method, e.path, strings.ReplaceAll(e.body, "SECRET", b.operator))
			r.hangUp()
			wasAdmitted := r.status != http.StatusUnauthorized && r.status != http.StatusForbidden
			if want := i >= slices.Index(rising, e.role); wasAdmitted != want {
				t.Errorf("%s %s with the role %q: status %d", e.method, e.path, rising[i], r.status)
			}
		}
		if e.role != "" {
			b.want(http.StatusUnauthorized, tokens.NewSecret().Reveal(), e.method, e.path, e.body)
			b.want(http.StatusUnauthorized, "password", e.method, e.path, e.body)
		}
	}
	for _, op := range b.api.served {
		if !covered[op.method+op.path] {
			wantText(t, b.want(http.StatusForbidden, b.operator, op.method, op.path, ""), "on the beacon's machine")
		}
	}
}

func TestNoKeyOrLockerCodeLeavesByThePort(t *testing.T) {
	b := startBeacon(t)
	an := qmail.AN([]byte("the secret of it"))
	must(t, coins.IssueRange(engine.CoinsDir(b.dir), bob, 1, func(qmail.Mailbox) qmail.AN { return an }))
	record := b.send(alice, bob, 1)[0].Record
	locker := record.Locker()

	var all strings.Builder
	b.eachExample(func(_, _, _ string, r reply) { all.WriteString(r.rest()) })
	all.WriteString(b.want(http.StatusForbidden, b.operator, get, "/events?secrets=true", ""))
	all.WriteString(b.log.String())
	wantText(t, all.String(), record.GUID().String())
	for _, secret := range [][]byte{an[:], locker[:], []byte(b.operator)} {
		numbers := strings.ReplaceAll(strings.Trim(fmt.Sprintf("%d", secret), "[]"), " ", ",")
		for _, form := range []string{string(secret), hex.EncodeToString(secret), base64.RawStdEncoding.EncodeToString(secret[:15]), numbers} {
			if strings.Contains(all.String(), form) {
				t.Errorf("a reply or the log has %q", form)
			}
		}
	}

	feed := Feed{Query: admin.EventQuery{Secrets: true}, Visit: func(ev *admin.Event) error {
		all.WriteString(ev.Locker)
		return nil
	}}
	must(t, feed.Read(t.Context(), b.dir))
	wantText(t, all.String(), hex.EncodeToString(locker[:]))
}

func TestRemovedTokenGetsNothingMoreOnItsOpenStreams(t *testing.T) {
	b := startBeacon(t)
	secret := b.addToken("leaked", tokens.Read)
	inConsole := decode[session](t, b.want(http.StatusOK, "", post, "/sessions", `{"secret":"`+secret+`"}`)).Secret
	login := decode[Login](t, b.want(http.StatusOK, secret, post, "/logins", ""))
	streams := []reply{
		b.open(secret, get, "/hints", ""),
		b.open(secret, get, "/events?follow=true", ""),
		b.open(inConsole, get, "/events?follow=true", ""),
	}
	quiet := b.open(secret, get, "/events?follow=true&mailbox=9@bit&offset=99999999", "")

	must(t, b.socket.RemoveToken(t.Context(), "leaked"))
	b.send(alice, carol, 1)
	for _, stream := range append(streams, quiet) {
		text := stream.rest()
		wantText(t, text, "it was removed")
		if strings.Contains(text, carol.String()) {
			t.Errorf("after the removal came:\n%s", text)
		}
	}
	b.want(http.StatusUnauthorized, secret, get, "/status", "")
	b.want(http.StatusUnauthorized, inConsole, get, "/status", "")
	b.want(http.StatusUnauthorized, "", post, "/sessions", `{"secret":"`+login.Code+`"}`)
}

func TestLoginWorksOnceAndItsSessionHasTheRightsOfItsMaker(t *testing.T) {
	b := startBeacon(t)
	for name, maker := range map[string]*Client{"viewer": b.remote(b.addToken("viewer", tokens.Read)), "(console link)": b.socket} {
		login, err := maker.NewLogin(t.Context())
		must(t, err)
		wantText(t, login.Link, b.url+"/#login="+login.Code)
		b.want(http.StatusUnauthorized, login.Code, get, "/status", "")
		trade := `{"secret":"` + login.Code + `"}`
		started := decode[session](t, b.want(http.StatusOK, "", post, "/sessions", trade))
		b.want(http.StatusUnauthorized, "", post, "/sessions", trade)
		if started.Name != name || (started.Role == tokens.Operator) != (maker == b.socket) {
			t.Errorf("the login of %s became %+v", name, started.identity)
		}

		b.want(http.StatusOK, started.Secret, get, "/status", "")
		b.want(http.StatusForbidden, started.Secret, post, "/logins", "")
		b.want(http.StatusUnauthorized, "", post, "/sessions", `{"secret":"`+started.Secret+`"}`)
		b.want(http.StatusOK, started.Secret, drop, "/session", "")
		b.want(http.StatusUnauthorized, started.Secret, get, "/status", "")
	}
	b.want(http.StatusForbidden, "", post, "/sessions", `{"secret":"`+b.addToken("gateway", tokens.Hints)+`"}`)
}

func TestSessionsExpireAndOneNameCannotEndAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sessions
		isLive := func(secret tokens.Secret) bool {
			_, found := s.find(secret.Hash())
			return found
		}
		others, _ := s.add(grant{caller: caller{name: "other"}}, sessionLifetime)
		oldest, _ := s.add(grant{caller: caller{name: "busy"}}, sessionLifetime)
		for range 2 * maxGrantsPerName {
			s.add(grant{caller: caller{name: "busy"}}, sessionLifetime)
		}
		if !isLive(others) || isLive(oldest) || len(s.grants) != maxGrantsPerName+1 {
			t.Errorf("another's lives: %v; the oldest lives: %v; %d in all", isLive(others), isLive(oldest), len(s.grants))
		}
		time.Sleep(sessionLifetime + time.Second)
		if isLive(others) {
			t.Error("a session outlasts its time")
		}
	})
}

func TestEachChangeIsRecordedUnderItsTokensNameAndNoPreviewIs(t *testing.T) {
	b := startBeacon(t)
	b.send(alice, bob, 2)
	b.want(http.StatusOK, b.operator, post, "/purge", `{"mailbox":"2@bit"}`)
	b.want(http.StatusOK, b.operator, post, "/retention", `{"retention_seconds":1}`)
	b.eachExample(func(_, _, _ string, r reply) { r.rest() })

	var got []string
	for _, c := range slices.Backward(decode[admin.Changes](t, b.want(http.StatusOK, b.operator, get, "/changes", "")).Changes) {
		got = append(got, c.By+": "+c.Text)
		wantText(t, b.log.String(), fmt.Sprintf("by=%s change=%q", c.By, c.Text))
	}
	want := []string{
		"(socket): added the token root with the role operator",
		"(socket): imported 2 files",
		"(socket): added the token spare with the role read",
		"root: blocked 9@bit for every recipient and 9@bit for 2@bit",
		"root: unblocked 9@bit for every recipient",
		"root: purged Tells in 2@bit: 2 Tells",
		"root: unpurged Tells from 1@bit in all mailboxes: 2 Tells",
		"root: retired device 3 of 2@bit",
		"root: set the retention to 1d500ms",
		"root: removed the token spare",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestTokenCrossesNoNetworkUnencryptedUnlessThatIsChosen(t *testing.T) {
	for url, want := range map[string]string{
		"http://192.0.2.1:51011":           "unencrypted",
		"http://localhost.example:51011":   "unencrypted",
		"192.0.2.1:51011":                  "with its scheme",
		"https://me:secret@192.0.2.1":      "cannot hold a name",
		"http://localhost:51011":           "",
		"http://[::1]:51011/":              "",
		" https://192.0.2.1:51011/api/v1/": "",
	} {
		client, err := Connect(Remote{URL: url})
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", url, err, want)
		}
		if err == nil && !strings.HasSuffix(client.base, ":51011") {
			t.Errorf("%q is taken for %q", url, client.base)
		}
	}
	_, err := Connect(Remote{URL: "http://192.0.2.1:51011", AllowPlain: true})
	must(t, err)
}
