package engine_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func TestAckThatChangesNothingLogsNothing(t *testing.T) {
	b := OpenInMemory(t, engine.Options{ManualUpkeep: true})
	sent := b.Send(Bob, 2)
	b.WantAck(qmail.Acked, Phone, sent[0], 1)
	b.Restart()
	logged := func(writes ...*engine.Write) engine.Offset {
		before := b.Stats().End
		b.Together(writes...)
		for _, w := range writes {
			Equal(t, "the result", w.AckResults[0], qmail.Acked)
		}
		return b.Stats().End - before
	}
	ack := func(d qmail.Device, r qmail.Record) *engine.Write {
		return &engine.Write{Acknowledgement: Acking(d, r, 1)}
	}

	Equal(t, "bytes for a repeat", logged(ack(Phone, sent[0])), 0)
	one := logged(ack(Phone, sent[1]))
	Equal(t, "bytes for an ack and its repeat", logged(ack(Laptop, sent[1]), ack(Laptop, sent[1])), one)
	b.Want(UnackedBy(Laptop), sent[0])
}

func TestRetryComparesEachRecipientWithItsOwnVersion(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	first := b.WantPublish(engine.Delivered, NewRecord(Alice), Bob)
	b.WantPublish(engine.Delivered, EditOf(first), Carol)
	outcomes, err := b.Publish(engine.Publication{Record: first, To: []qmail.Mailbox{Bob, Carol}})
	Must(t, err)
	Equal(t, "the outcomes", [2]engine.Outcome(outcomes), [2]engine.Outcome{engine.Repeated, engine.Edited})
}

func TestStatsCountTheTellsThatAreHeld(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{Retention: time.Hour})
		sent := b.Send(Bob, 3)
		time.Sleep(40 * time.Minute)
		b.Send(Carol, 1)
		b.WantPublish(engine.Repeated, sent[0], Bob)
		b.Restart()
		Equal(t, "Tells after a retry and a restart", b.Stats().Tells, 4)
		time.Sleep(40 * time.Minute)
		Equal(t, "Tells after an expiry", b.Stats().Tells, 2)
	})
}

func TestIndexOfAnEarlierFormatIsMissingAndNoFault(t *testing.T) {
	dir := t.TempDir()
	Must(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
	b := OpenIn(t, dir, engine.Options{ReadOnly: true})
	v, err := b.Verify(t.Context(), nil)
	Must(t, err)
	Equal(t, "missing", v.IndexMissing, true)
	if !v.Sound() {
		t.Fatalf("the verification found %+v", v)
	}
}

func TestReaderOfAStoreWhoseIndexWasLeftUnfinishedBuildsItsOwn(t *testing.T) {
	b := OpenInMemory(t, engine.Options{IndexRunSize: 16})
	to := make([]qmail.Mailbox, 200)
	for i := range to {
		to[i].Serial = qmail.Serial(i + 1)
	}
	for range 30 {
		_, err := b.Publish(engine.Publication{Record: NewRecord(Alice), To: to})
		Must(t, err)
	}
	Must(t, errors.Join(b.Close(), b.Opts.FS.RemoveAll("data/index")))
	ctx, interrupt := context.WithCancel(t.Context())
	opts := b.Opts
	opts.OnReplay = func(_, _ int64) { interrupt() }
	_, err := engine.Open(ctx, b.Dir, opts)
	WantErr(t, err, context.Canceled)

	b.Opts.ReadOnly = true
	b.Open()
	Equal(t, "the Tells held", b.Stats().Tells, 30*200)
	v, err := b.Verify(t.Context(), nil)
	Must(t, err)
	Equal(t, "missing", v.IndexMissing, true)
	if !v.Sound() {
		t.Fatalf("the verification found %+v", v)
	}
}
