package engine

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

func TestAckThatChangesNothingLogsNothing(t *testing.T) {
	b := openInMemory(t, Options{ManualUpkeep: true})
	sent := b.send(bob, 2)
	b.ack(qmail.Acked, phone, sent[0], 1)
	b.restart()
	logged := func(writes ...*Write) Offset {
		before := b.Stats().End
		b.together(writes...)
		for _, w := range writes {
			equal(t, "the result", w.AckResults[0], qmail.Acked)
		}
		return b.Stats().End - before
	}
	ack := func(d qmail.Device, r qmail.Record) *Write { return &Write{Acknowledgement: acking(d, r, 1)} }

	equal(t, "bytes for a repeat", logged(ack(phone, sent[0])), 0)
	one := logged(ack(phone, sent[1]))
	equal(t, "bytes for an ack and its repeat", logged(ack(laptop, sent[1]), ack(laptop, sent[1])), one)
	b.want(unackedBy(laptop), sent[0])
}

func TestRetryComparesEachRecipientWithItsOwnVersion(t *testing.T) {
	b := openInMemory(t, Options{})
	first := b.publish(Delivered, newRecord(alice), bob)
	b.publish(Delivered, edited(first), carol)
	outcomes, err := b.Publish(Publication{Record: first, To: []qmail.Mailbox{bob, carol}})
	must(t, err)
	equal(t, "the outcomes", [2]Outcome(outcomes), [2]Outcome{Repeated, Edited})
}

func TestStatsCountTheTellsThatAreHeld(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{Retention: time.Hour})
		sent := b.send(bob, 3)
		time.Sleep(40 * time.Minute)
		b.send(carol, 1)
		b.publish(Repeated, sent[0], bob)
		b.restart()
		equal(t, "Tells after a retry and a restart", b.Stats().Tells, 4)
		time.Sleep(40 * time.Minute)
		equal(t, "Tells after an expiry", b.Stats().Tells, 2)
	})
}

func TestIndexOfAnEarlierFormatIsMissingAndNoFault(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
	b := openIn(t, dir, Options{ReadOnly: true})
	v, err := b.Verify(t.Context(), nil)
	must(t, err)
	equal(t, "missing", v.IndexMissing, true)
	equal(t, "sound", v.Sound(), true)
}

func TestReaderOfAStoreWhoseIndexWasLeftUnfinishedBuildsItsOwn(t *testing.T) {
	b := openInMemory(t, Options{IndexRunSize: 16})
	to := make([]qmail.Mailbox, 200)
	for i := range to {
		to[i].Serial = qmail.Serial(i + 1)
	}
	for range 30 {
		_, err := b.Publish(Publication{Record: newRecord(alice), To: to})
		must(t, err)
	}
	must(t, errors.Join(b.Close(), b.opts.FS.RemoveAll("data/index")))
	ctx, interrupt := context.WithCancel(t.Context())
	opts := b.opts
	opts.OnReplay = func(_, _ int64) { interrupt() }
	_, err := Open(ctx, b.dir, opts)
	wantErr(t, err, context.Canceled)

	b.opts.ReadOnly = true
	b.open()
	equal(t, "the Tells held", b.Stats().Tells, 30*200)
	v, err := b.Verify(t.Context(), nil)
	must(t, err)
	equal(t, "missing", v.IndexMissing, true)
	equal(t, "sound", v.Sound(), true)
}
