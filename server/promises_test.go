//go:build linux

package server

import (
	"os"
	"sync"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func TestFetchOrAckByOneDeviceHidesNothingFromAnother(t *testing.T) {
	b := run(t, Options{})
	sent := b.send(bob, 2)
	b.wantMail(bob, sent...)
	for range 2 {
		equal(t, "the ack's result", b.ack(bob, phone, sent[0], 1), qmail.Acked)
	}
	sameRecords(t, recordsOf(b.page(bob, phone, wire.Wait{HideAcked: true})), sent[1])
	sameRecords(t, recordsOf(b.page(bob, laptop, wire.Wait{HideAcked: true})), sent...)
	b.wantMail(bob, sent...)
}

func TestAckNamesTheExactVersion(t *testing.T) {
	b := run(t, Options{})
	first := b.send(bob, 1)[0]
	edited := qmail.SampleRecord(first.GUID(), alice, 200)
	b.expect(wire.StatusOK, tell(edited, bob))
	equal(t, "the old version's result", b.ack(bob, phone, first, 1), qmail.OtherVersion)
	equal(t, "an unknown Tell's result", b.ack(bob, phone, newRecord(alice), 1), qmail.NoSuchTell)
	sameRecords(t, recordsOf(b.page(bob, phone, wire.Wait{HideAcked: true})), edited)
	equal(t, "the new version's result", b.ack(bob, phone, edited, 2), qmail.Acked)
	sameRecords(t, recordsOf(b.page(bob, phone, wire.Wait{HideAcked: true})))
}

func TestReplyCarriesItsLastRecordsCursorOrTheRequests(t *testing.T) {
	b := run(t, Options{})
	sent := b.send(bob, 3)
	first := b.page(bob, phone, wire.Wait{MaxRecords: 2})
	equal(t, "next_cursor", first.Next, first.Entries[1].Cursor)
	second := b.page(bob, phone, wire.Wait{Cursor: first.Next})
	sameRecords(t, recordsOf(second), sent[2])

	b.ack(bob, phone, sent[2], 1)
	equal(t, "an empty reply's next_cursor", b.page(bob, phone, wire.Wait{Cursor: first.Next, HideAcked: true}).Next, first.Next)
}

func TestCountIsAuthoritativeWhenTheReplyIsFull(t *testing.T) {
	b := run(t, Options{})
	sent := b.fill(bob, 230)
	first := b.page(bob, phone, wire.Wait{})
	equal(t, "total_tells", first.Total, len(sent))
	if !first.Truncated() {
		t.Fatalf("a page of %d of %d Tells is not truncated", len(first.Entries), first.Total)
	}
	sameRecords(t, append(recordsOf(first), recordsOf(b.page(bob, phone, wire.Wait{Cursor: first.Next}))...), sent...)
}

// fill publishes n of the largest records.
func (b *beacon) fill(m qmail.Mailbox, n int) (sent []qmail.Record) {
	for range n {
		sent = append(sent, largestRecord(alice))
		_, err := b.engine.Publish(engine.Publication{Record: sent[len(sent)-1], To: []qmail.Mailbox{m}})
		must(b.t, err)
	}
	return sent
}

func TestExpiredCursorIsAnsweredFromTheOldestNeverRejected(t *testing.T) {
	b, lost := run(t, Options{}), run(t, Options{})
	lost.send(bob, 1)
	cursor := lost.page(bob, phone, wire.Wait{}).Next

	poll := wait(bob, wire.Wait{Cursor: cursor})
	c := b.park(poll)
	sent := b.send(bob, 1)
	page := parsePage(t, c.expect(wire.StatusOK, poll), cursor)
	if !page.CursorExpired {
		t.Fatalf("the page after cursor %v lacks cursor_expired: %+v", cursor, page)
	}
	sameRecords(t, recordsOf(page), sent...)
}

func TestCursorOfAnotherRAIDAOrFormatIsRefused(t *testing.T) {
	b := run(t, Options{})
	b.expect(wire.StatusNotHere, wait(bob, wire.Wait{Cursor: qmail.Cursor{1, 14, 1}}))
	b.expect(wire.StatusBadField, wait(bob, wire.Wait{Cursor: qmail.Cursor{9, testRAIDA}}))
}

func TestPingAndPeekBothFetchTheSameTell(t *testing.T) {
	b := run(t, Options{})
	poll := ping(bob, 0)
	c := b.park(poll)
	sent := b.send(bob, 1)
	sameRecords(t, parseList(t, c.expect(wire.StatusOK, poll)), sent...)
	b.ack(bob, laptop, sent[0], 1)
	sameRecords(t, parseList(t, b.expect(wire.StatusOK, peek(bob))), sent...)
	sameRecords(t, parseList(t, b.expect(wire.StatusOK, ping(bob, 0))), sent...)
}

func TestTellIsReplayableAfterADisconnectAndARestart(t *testing.T) {
	b := run(t, Options{})
	sent := b.send(bob, 1)
	c := b.dial().write(ping(bob, 0).packet)
	_, err := c.Read(make([]byte, 40))
	must(t, err)
	c.Close() // With the reply half read, which is a reset.
	b.wantMail(bob, sent...)

	must(t, b.Close())
	run(t, b.options).wantMail(bob, sent...)
}

func TestAcksByEveryDeviceBringNoEarlyReap(t *testing.T) {
	b := run(t, Options{Engine: EngineOptions{ReapInterval: 5 * time.Millisecond}})
	sent := b.send(bob, 1)
	for device := range 256 {
		b.ack(bob, qmail.Device(device), sent[0], 1)
	}
	runs := b.engine.Stats().ReaperRuns
	eventually(t, "the reaper has run twice", func() bool { return b.engine.Stats().ReaperRuns > runs+1 })
	b.wantMail(bob, sent...)
}

func TestTellIsReapedAfterRetentionHoweverOftenItIsRead(t *testing.T) {
	const retention = 200 * time.Millisecond
	b := run(t, Options{Engine: EngineOptions{Retention: retention, ReapInterval: 10 * time.Millisecond}})
	start := time.Now()
	b.send(bob, 1)
	eventually(t, "the Tell is gone", func() bool { return len(parseList(t, b.expect(wire.StatusOK, peek(bob)))) == 0 })
	if age := time.Since(start); age < retention {
		t.Errorf("reaped after %v", age)
	}
}

func TestTellBetweenScanAndWatchIsNotMissed(t *testing.T) {
	b := run(t, Options{})
	var pairs sync.WaitGroup
	for serial := range qmail.Serial(4) {
		m, listener, sender := box(10+serial), b.dial(), b.dial()
		pairs.Go(func() {
			var page wire.Page
			for range 100 {
				poll, notice := wait(m, wire.Wait{Cursor: page.Next}), tell(newRecord(alice), m)
				_, _ = sender.Write(notice.packet)
				_, _ = listener.Write(poll.packet)
				reply, err := listener.reply(poll)
				if err == nil {
					err = wire.ParsePage(reply.Payload, page.Next, &page)
				}
				_, _ = sender.reply(notice)
				if err != nil || len(page.Entries) != 1 {
					t.Errorf("the poll got %d Tells and %v", len(page.Entries), err)
					return
				}
			}
		})
	}
	pairs.Wait()
}

func TestWakeWithNothingToShowParksAgainUntilItsHoldEnds(t *testing.T) {
	const hold = 300 * time.Millisecond
	b := run(t, Options{MaxHold: hold})
	start, poll := time.Now(), ping(bob, 101)
	c := b.dial().write(poll.packet)
	b.send(bob, 3) // Their timestamp is 100.
	c.expect(wire.StatusHoldEnded, poll)
	if held := time.Since(start); held < hold {
		t.Errorf("held for %v", held)
	}
}

func TestOldestPollMakesRoomAndItsConnectionGoesOn(t *testing.T) {
	b := run(t, Options{Engine: EngineOptions{MaxParkedPerMailbox: 1}})
	poll := wait(bob, wire.Wait{})
	older, newer := b.park(poll), b.dial()
	for range 20 {
		next := wait(bob, wire.Wait{})
		newer.write(next.packet)
		sameRecords(t, recordsOf(parsePage(t, older.expect(wire.StatusOK, poll), qmail.Cursor{})))
		older, newer, poll = newer, older, next
	}
	sent := b.send(bob, 1)
	sameRecords(t, recordsOf(parsePage(t, older.expect(wire.StatusOK, poll), qmail.Cursor{})), sent...)
}

func TestPollParkedUnderAChangedANEndsIn200(t *testing.T) {
	b := run(t, Options{})
	woken, quiet := wait(bob, wire.Wait{}), ping(carol, 0)
	wokenConn, quietConn := b.park(woken), b.park(quiet)
	page, err := os.OpenFile(b.pagePath("0000"), os.O_WRONLY, 0)
	must(t, err)
	defer page.Close()
	for _, m := range []qmail.Mailbox{bob, carol} {
		_, err = page.WriteAt([]byte("a new owner's AN"), int64(m.Serial)*17)
		must(t, err)
	}
	b.expect(wire.StatusNotHere, tell(newRecord(alice), box(0))) // A miss refreshes the page.

	b.send(bob, 1)
	wokenConn.expect(wire.StatusWrongAN, woken)
	quietConn.expect(wire.StatusWrongAN, quiet)
	b.expect(wire.StatusBadChallenge, peek(bob))
}

func TestShutdownAnswersParkedPollsAndKeepsWhatItAccepted(t *testing.T) {
	b := run(t, Options{})
	waiting, pinging := wait(carol, wire.Wait{}), ping(carol, 0)
	waitConn, pingConn := b.park(waiting), b.park(pinging)
	var accepted sync.Map
	var senders sync.WaitGroup
	for range 8 {
		c := b.dial()
		senders.Go(func() {
			for range 400 {
				record := newRecord(alice)
				r := tell(record, bob)
				_, _ = c.Write(r.packet)
				if reply, err := c.reply(r); err != nil || reply.Status != wire.StatusOK {
					return
				}
				accepted.Store(record.GUID(), true)
			}
		})
	}
	eventually(t, "Tells are flowing", func() bool { return b.engine.Stats().Delivered > 50 })
	must(t, b.Close())
	senders.Wait()
	waitConn.expect(wire.StatusOK, waiting)
	pingConn.expect(wire.StatusHoldEnded, pinging)

	again := run(t, b.options)
	for page := again.page(bob, phone, wire.Wait{}); len(page.Entries) > 0; page = again.page(bob, phone, wire.Wait{Cursor: page.Next}) {
		for _, record := range recordsOf(page) {
			if _, answered := accepted.LoadAndDelete(record.GUID()); !answered {
				t.Errorf("%v was committed but not answered", record)
			}
		}
	}
	for guid := range accepted.Range {
		t.Errorf("Tell %v was answered with 250 and lost", guid)
	}
}

func TestNothingIsAnsweredBeforeReplayHasEnded(t *testing.T) {
	b := listen(t, Options{})
	record := newRecord(alice)
	first, second := echo(), tell(record, bob)
	c := b.dial().write(first.packet, second.packet)
	b.atRest(1)
	equal(t, "Echoes answered", b.metric(`beacon_requests_total{command="echo",status="250"}`), 0)
	if _, err := os.Stat(b.options.Data); err == nil {
		t.Error("Listen created the data directory")
	}

	must(t, b.Open(t.Context()))
	c.expect(wire.StatusOK, first)
	c.expect(wire.StatusOK, second)
	b.wantMail(bob, record)
}
