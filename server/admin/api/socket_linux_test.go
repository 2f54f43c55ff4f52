package api

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

// A hang-up is all that the beacon sees of a backup that was killed.
func TestPinLastsUntilItsClientHangsUp(t *testing.T) {
	b := startBeacon(t)
	b.send(bob, bob, 200)
	source, hangUp, err := b.socket.Pin(t.Context())
	must(t, err)
	pinned := filepath.Join(b.dir, source.Files[0].Path)
	removed := func() bool {
		must(t, b.engine.Upkeep())
		_, err := os.Stat(pinned)
		return err != nil
	}
	b.send(bob, bob, 1)
	eventually(t, "the segment is compressed", func() bool {
		if removed() {
			t.Fatal("a pinned segment was removed")
		}
		return b.engine.Stats().SegmentsCompressed > 0
	})
	hangUp()
	eventually(t, "the raw segment is removed", removed)
}

func TestShutdownDoesNotWaitForClients(t *testing.T) {
	b := startBeacon(t)
	b.send(alice, bob, 4000) // More than a socket buffers.
	_, release, err := b.socket.Pin(t.Context())
	must(t, err)
	defer release()
	silent, err := dialSocket(b.dir)
	must(t, err)
	defer silent.Close()
	feed := Feed{Query: admin.EventQuery{Follow: true}, Visit: func(*admin.Event) error {
		b.api.Close()
		return nil
	}}
	err = feed.ask(t.Context(), b.socket)
	if _, dialErr := Dial(b.dir); !errors.Is(err, ErrNotRunning) || !errors.Is(dialErr, ErrNotRunning) {
		t.Fatalf("following: %v; dialling: %v", err, dialErr)
	}
}

func TestImportLargerThanTheCommitQueueKeepsItsOrder(t *testing.T) {
	b := startBeacon(t)
	sent := b.send(alice, bob, 5000)
	n := 0
	box, err := b.socket.Mailbox(t.Context(), bob, func(held admin.Tell) error {
		if held.GUID != sent[n].Record.GUID() {
			t.Fatalf("Tell %d is %s", n, held.GUID)
		}
		n++
		return nil
	})
	must(t, err)
	if n != len(sent) || box.Tells != n || len(box.Latest) != admin.MaxLatest {
		t.Fatalf("%d of %d Tells were listed, %d counted, and %d are the latest", n, len(sent), box.Tells, len(box.Latest))
	}
}

func TestOnlyMatchingEventsAreSent(t *testing.T) {
	b := startBeacon(t)
	wanted := b.send(alice, bob, 100)[7].Record.GUID()
	filter := admin.Filter{GUID: &wanted, Sender: &alice, Kinds: []admin.Kind{admin.Kind(engine.AckEvent), admin.Kind(engine.PublicationEvent)}}
	var got []qmail.GUID
	feed := Feed{Query: admin.EventQuery{Filter: filter}, Visit: func(ev *admin.Event) error {
		got = append(got, ev.GUID)
		return nil
	}}
	must(t, feed.ReadFrom(t.Context(), b.remote(b.operator)))
	if len(got) != 1 || got[0] != wanted {
		t.Fatalf("got %v, want %v", got, wanted)
	}
}

func TestSuspendedCommandDelaysNoWrite(t *testing.T) {
	b := startBeacon(t)
	b.send(alice, bob, 4000) // More than a socket buffers.
	write := func(admin.Tell) error {
		_, err := b.socket.Import(t.Context(), b.newTells(carol, bob, 1), false)
		return cmp.Or(err, io.EOF)
	}
	_, inspecting := b.socket.Mailbox(t.Context(), bob, write)
	dump := Feed{Visit: func(*admin.Event) error { return write(admin.Tell{}) }}
	dumping := dump.Read(t.Context(), b.dir)
	everywhere := admin.PurgeRequest{Selection: admin.Selection{AllMailboxes: true, Sender: &alice}, Apply: true}
	_, purging := b.socket.Purge(t.Context(), everywhere, admin.Watcher{Visit: write})
	if !errors.Is(inspecting, io.EOF) || !errors.Is(dumping, io.EOF) || !errors.Is(purging, io.EOF) {
		t.Fatalf("while inspecting: %v; while dumping: %v; while purging: %v", inspecting, dumping, purging)
	}
}

func TestFollowersLockOutNoBackupBlockOrHealthCheck(t *testing.T) {
	b := startBeacon(t)
	viewer := b.addToken("viewer", tokens.Read)
	var followers []reply
	for _, path := range []string{"/events?follow=true", "/hints"} {
		for range 2 * fullConnections {
			followers = append(followers, b.open(viewer, get, path, ""))
		}
		wantText(t, followers[len(followers)-1].rest(), "the beacon is busy")
	}
	for range 2 * fullConnections {
		body, err := b.socket.send(t.Context(), operation(opEvents), prefix+"/events?follow=true", nil, linesType)
		if err == nil {
			defer body.Close()
		} else if !hasStatus(err, http.StatusTooManyRequests) {
			t.Fatal(err)
		}
	}

	_, release, err := b.socket.Pin(t.Context())
	must(t, err)
	release()
	for _, client := range []*Client{b.socket, b.remote(b.operator)} {
		_, err := client.Block(t.Context(), []engine.Block{{Sender: alice}})
		must(t, err)
	}
	health, err := http.Get(b.url + "/healthz")
	must(t, err)
	must(t, health.Body.Close())

	followers[0].hangUp()
	feed := Feed{Visit: func(*admin.Event) error { return nil }}
	must(t, feed.ReadFrom(t.Context(), b.remote(viewer)))
}

func TestCancelledCallReturns(t *testing.T) {
	b := startBeacon(t)
	b.send(alice, bob, 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	feed := Feed{Query: admin.EventQuery{Follow: true}, Visit: func(*admin.Event) error {
		cancel()
		return nil
	}}
	if err := feed.Read(ctx, b.dir); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}

func TestCallGivesUpOnAPortThatSaysNothing(t *testing.T) {
	frozen, err := net.Listen("tcp", "127.0.0.1:0") // The kernel accepts for it.
	must(t, err)
	defer frozen.Close()
	client, err := Connect(Remote{URL: "http://" + frozen.Addr().String()})
	must(t, err)
	client.silenceLimit = 50 * time.Millisecond
	_, err = client.Block(t.Context(), []engine.Block{{Sender: alice}})
	if !isAway(err) || errors.Is(err, ErrNotBegun) {
		t.Fatalf("got %v", err)
	}
	wantText(t, err.Error(), "it hangs")
}

func TestMalformedImportIsRefused(t *testing.T) {
	b := startBeacon(t)
	for want, record := range map[string]qmail.Record{"malformed record": {1}, "needs a record": nil} {
		_, err := b.socket.Import(t.Context(), []admin.ImportedTell{{Mailbox: bob, Record: record}}, false)
		wantText(t, fmt.Sprint(err), want)
	}
	if got := b.holds(bob); got != 0 {
		t.Fatalf("the mailbox holds %d Tells", got)
	}
}

// The earlier releases took a line of JSON on the socket, and answered with one.
func TestCommandSaysThatTheRunningBeaconIsOlder(t *testing.T) {
	dir := t.TempDir()
	var listener net.Listener
	must(t, withAddress(dir, func(address string) (err error) {
		listener, err = net.Listen("unix", address)
		return err
	}))
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			_, _ = bufio.NewReader(conn).ReadString('\n')
			fmt.Fprintln(conn, `{"Error":"the beacon cannot read the request: invalid character 'G' looking for beginning of value"}`)
			_ = conn.Close()
		}
	}()
	_, err := socketClient(dir).Summary(t.Context())
	wantText(t, fmt.Sprint(err), "is older than this command: restart it")
}
