package engine

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/beacon/beacon/qmail"
)

func TestReplyCarriesItsLastCursorOrTheRequestsUnchanged(t *testing.T) {
	b := openInMemory(t, Options{IndexRunSize: 4})
	sent := b.send(bob, 10)
	q := Query{Mailbox: bob, Limit: Limit{Tells: 5}}
	for i := 0; i < 10; i += 5 {
		p := b.want(q, sent[i:i+5]...)
		equal(t, "total", p.Total, 10-i)
		equal(t, "next", p.Next, p.Tells[4].Cursor)
		q.After = p.Next
	}
	equal(t, "next of an empty page", b.want(q).Next, q.After)
	equal(t, "newest", b.status().Newest, q.After)
}

func TestPageStopsAtItsBytesButAlwaysMovesOn(t *testing.T) {
	b := openInMemory(t, Options{})
	sent := b.send(bob, 4)
	two := 2 * (len(sent[0]) + 32)
	b.want(Query{Mailbox: bob, Limit: Limit{Bytes: two, BytesPerTell: 32}}, sent[:2]...)
	b.want(Query{Mailbox: bob, Limit: Limit{Bytes: two - 1, BytesPerTell: 32}}, sent[0])
	equal(t, "total", b.want(Query{Mailbox: bob, Limit: Limit{Bytes: 1}}, sent[0]).Total, 4)
}

func TestSendersClockOrdersOnlyReadSince(t *testing.T) {
	b := openInMemory(t, Options{})
	var sent []qmail.Record
	for i, at := range []qmail.Timestamp{math.MaxUint32, 9, 8, 7, 7, 6, 9, 9, 9, 9, 1} {
		sent = append(sent, b.publish(Delivered, qmail.SampleRecord(qmail.GUID{byte(i)}, alice, at), bob))
	}
	b.ack(qmail.Acked, phone, sent[3], 1)
	b.want(Query{Mailbox: bob}, sent...)
	var p Page
	must(t, b.ReadSince(bob, 7, Limit{Tells: 2}, &p))
	wantRecords(t, p, sent[3], sent[4])
	equal(t, "total", p.Total, 9)
}

func TestCursorOutlivesRestartsAndItsTellsReplacement(t *testing.T) {
	b := openInMemory(t, Options{})
	sent := b.send(bob, 2)
	first := b.want(Query{Mailbox: bob}, sent...).Tells[0].Cursor
	edit := b.publish(Edited, edited(sent[0]), bob)
	b.restart()
	must(t, b.opts.FS.RemoveAll("data/index"))
	b.restart()
	equal(t, "expired", b.want(Query{Mailbox: bob, After: first}, sent[1], edit).CursorExpired, false)
}

func TestCursorFromBeforeARebuildOrFromAnotherStoreStartsOver(t *testing.T) {
	b, other := openInMemory(t, Options{}), openInMemory(t, Options{})
	other.send(bob, 1)
	sent := b.send(bob, 2)
	b.ack(qmail.Acked, phone, sent[0], 1)
	before := b.status().Newest
	must(t, b.Close())
	must(t, Rebuild(t.Context(), b.dir, b.opts, false))
	b.open()
	for _, stale := range []qmail.Cursor{before, other.status().Newest} {
		p := b.want(Query{Mailbox: bob, After: stale}, sent...)
		equal(t, "expired", p.CursorExpired, true)
		equal(t, "the new cursor expired", b.want(Query{Mailbox: bob, After: p.Next}).CursorExpired, false)
	}
	b.want(unackedBy(phone), sent[1])
}

func TestInterruptedRebuildLeavesAUsableStore(t *testing.T) {
	b := openInMemory(t, Options{})
	sent := b.send(bob, 3)
	b.ack(qmail.Acked, phone, sent[0], 1)
	must(t, b.Close())
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	opts := b.opts
	opts.IndexRunSize, opts.OnReplay = 1, func(int64, int64) { interrupt() }
	if err := Rebuild(ctx, b.dir, opts, false); !errors.Is(err, context.Canceled) {
		t.Fatalf("the interrupted rebuild returned %v", err)
	}
	b.open()
	b.want(unackedBy(phone), sent[1:]...)
}

func TestCursorOfAnotherFormatOrRAIDAIsRefused(t *testing.T) {
	b := openInMemory(t, Options{})
	equal(t, "format", b.Read(Query{After: qmail.Cursor{2, 11}}, &Page{}), ErrCursorFormat)
	equal(t, "RAIDA", b.Read(Query{After: qmail.Cursor{1, 14}}, &Page{}), ErrForeignCursor)
}

func TestInspectEachListsWhatInspectDoesWhileWritesGoOn(t *testing.T) {
	b := openInMemory(t, Options{})
	const tells = inspectedAtOnce + 10
	for sent := 0; sent < tells; {
		var writes []*Write
		for ; sent < tells && len(writes) < maxQueuedWrites; sent++ {
			writes = append(writes, tellTo(bob, newRecord(alice)))
		}
		b.together(writes...)
	}
	want, err := b.Inspect(bob)
	must(t, err)
	seen := 0
	must(t, b.InspectEach(t.Context(), bob, func(got *HeldTell) error {
		if seen == 0 {
			b.send(carol, 1)
		}
		equal(t, "the cursor", got.Cursor, want[seen].Cursor)
		equal(t, "the record", string(got.Record), string(want[seen].Record))
		seen++
		return nil
	}))
	equal(t, "the Tells visited", seen, tells)
}
