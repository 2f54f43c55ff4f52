package engine_test

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func TestReplyCarriesItsLastCursorOrTheRequestsUnchanged(t *testing.T) {
	b := OpenInMemory(t, engine.Options{IndexRunSize: 4})
	sent := b.Send(Bob, 10)
	q := engine.Query{Mailbox: Bob, Limit: engine.Limit{Tells: 5}}
	for i := 0; i < 10; i += 5 {
		p := b.Want(q, sent[i:i+5]...)
		Equal(t, "total", p.Total, 10-i)
		Equal(t, "next", p.Next, p.Tells[4].Cursor)
		q.After = p.Next
	}
	Equal(t, "next of an empty page", b.Want(q).Next, q.After)
	Equal(t, "newest", b.BobsStatus().Newest, q.After)
}

func TestPageStopsAtItsBytesButAlwaysMovesOn(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	sent := b.Send(Bob, 4)
	two := 2 * (len(sent[0]) + 32)
	b.Want(engine.Query{Mailbox: Bob, Limit: engine.Limit{Bytes: two, BytesPerTell: 32}}, sent[:2]...)
	b.Want(engine.Query{Mailbox: Bob, Limit: engine.Limit{Bytes: two - 1, BytesPerTell: 32}}, sent[0])
	Equal(t, "total", b.Want(engine.Query{Mailbox: Bob, Limit: engine.Limit{Bytes: 1}}, sent[0]).Total, 4)
}

func TestSendersClockOrdersOnlyReadSince(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	var sent []qmail.Record
	for i, at := range []qmail.Timestamp{math.MaxUint32, 9, 8, 7, 7, 6, 9, 9, 9, 9, 1} {
		sent = append(sent, b.WantPublish(engine.Delivered, qmail.SampleRecord(qmail.GUID{byte(i)}, Alice, at), Bob))
	}
	b.WantAck(qmail.Acked, Phone, sent[3], 1)
	b.Want(engine.Query{Mailbox: Bob}, sent...)
	var p engine.Page
	Must(t, b.ReadSince(Bob, 7, engine.Limit{Tells: 2}, &p))
	WantRecords(t, p, sent[3], sent[4])
	Equal(t, "total", p.Total, 9)
}

func TestCursorOutlivesRestartsAndItsTellsReplacement(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	sent := b.Send(Bob, 2)
	first := b.Want(engine.Query{Mailbox: Bob}, sent...).Tells[0].Cursor
	edit := b.WantPublish(engine.Edited, EditOf(sent[0]), Bob)
	b.Restart()
	Must(t, b.Opts.FS.RemoveAll("data/index"))
	b.Restart()
	Equal(t, "expired", b.Want(engine.Query{Mailbox: Bob, After: first}, sent[1], edit).CursorExpired, false)
}

func TestCursorFromBeforeARebuildOrFromAnotherStoreStartsOver(t *testing.T) {
	b, other := OpenInMemory(t, engine.Options{}), OpenInMemory(t, engine.Options{})
	other.Send(Bob, 1)
	sent := b.Send(Bob, 2)
	b.WantAck(qmail.Acked, Phone, sent[0], 1)
	before := b.BobsStatus().Newest
	Must(t, b.Close())
	Must(t, engine.Rebuild(t.Context(), b.Dir, b.Opts, false))
	b.Open()
	for _, stale := range []qmail.Cursor{before, other.BobsStatus().Newest} {
		p := b.Want(engine.Query{Mailbox: Bob, After: stale}, sent...)
		Equal(t, "expired", p.CursorExpired, true)
		Equal(t, "the new cursor expired", b.Want(engine.Query{Mailbox: Bob, After: p.Next}).CursorExpired, false)
	}
	b.Want(UnackedBy(Phone), sent[1])
}

func TestInterruptedRebuildLeavesAUsableStore(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	sent := b.Send(Bob, 3)
	b.WantAck(qmail.Acked, Phone, sent[0], 1)
	Must(t, b.Close())
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	opts := b.Opts
	opts.IndexRunSize, opts.OnReplay = 1, func(int64, int64) { interrupt() }
	if err := engine.Rebuild(ctx, b.Dir, opts, false); !errors.Is(err, context.Canceled) {
		t.Fatalf("the interrupted rebuild returned %v", err)
	}
	b.Open()
	b.Want(UnackedBy(Phone), sent[1:]...)
}

func TestCursorOfAnotherFormatOrRAIDAIsRefused(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	Equal(t, "format", b.Read(engine.Query{After: qmail.Cursor{2, 11}}, &engine.Page{}), engine.ErrCursorFormat)
	Equal(t, "RAIDA", b.Read(engine.Query{After: qmail.Cursor{1, 14}}, &engine.Page{}), engine.ErrForeignCursor)
}

func TestInspectionListsEachTellOfALargeMailboxOnceWhileWritesGoOn(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	const tells = engine.InspectedAtOnce + 10
	b.SendMany(tells, func(int) qmail.Mailbox { return Bob })
	var want engine.Page
	Must(t, b.Read(engine.Query{Mailbox: Bob, Limit: engine.Limit{Tells: tells, Bytes: math.MaxInt}}, &want))
	seen := 0
	Must(t, b.InspectEach(t.Context(), Bob, func(got *engine.HeldTell) error {
		if seen == 0 {
			b.Send(Carol, 1)
		}
		Equal(t, "the cursor", got.Cursor, want.Tells[seen].Cursor)
		Equal(t, "the record", string(got.Record), string(want.Tells[seen].Record))
		seen++
		return nil
	}))
	Equal(t, "the Tells visited", seen, tells)
}
