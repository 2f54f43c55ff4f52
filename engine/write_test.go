package engine

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/beacon/beacon/qmail"
)

func TestAckHidesTellFromThatDeviceOnly(t *testing.T) {
	b := openInMemory(t, Options{})
	sent := b.send(bob, 2)
	for range 2 {
		b.ack(qmail.Acked, phone, sent[0], 1)
		b.ack(qmail.NoSuchTell, phone, newRecord(alice), 1)
		b.want(unackedBy(phone), sent[1])
		b.want(unackedBy(laptop), sent...)
		equal(t, "acked", b.want(Query{Mailbox: bob, Device: phone}, sent...).Tells[0].Acked, true)
		equal(t, "unacked", b.status().Unacked, 1)
		b.restart()
	}
}

func TestEditIsANewVersionThatNobodyHasAcked(t *testing.T) {
	b := openInMemory(t, Options{})
	sent := b.send(bob, 2)
	b.ack(qmail.Acked, phone, sent[0], 1)
	b.restart()
	edit := b.publish(Edited, edited(sent[0]), bob)
	equal(t, "version", b.want(unackedBy(phone), sent[1], edit).Tells[1].Version, 2)
	b.ack(qmail.OtherVersion, phone, edit, 1)
	b.ack(qmail.Acked, phone, edit, 2)
	b.want(unackedBy(phone), sent[1])
}

func TestRetryKeepsVersionAndAcks(t *testing.T) {
	b := openInMemory(t, Options{})
	sent := b.send(bob, 2)
	b.ack(qmail.Acked, laptop, sent[0], 1)
	b.publish(Repeated, sent[0], bob)
	last := b.want(Query{Mailbox: bob, Device: laptop}, sent[1], sent[0]).Tells[1]
	equal(t, "version", last.Version, 1)
	equal(t, "acked", last.Acked, true)
}

func TestNobodyOverwritesAnothersTell(t *testing.T) {
	b := openInMemory(t, Options{})
	sent := b.send(bob, 1)
	b.publish(OtherSender, qmail.SampleRecord(sent[0].GUID(), carol, 1), bob)
	b.want(Query{Mailbox: bob}, sent...)
}

func TestEachRecipientIsDecidedAloneAndOnce(t *testing.T) {
	b := openInMemory(t, Options{MaxTellsPerMailbox: 1})
	b.send(carol, 1)
	r := newRecord(alice)
	outcomes, err := b.Publish(Publication{Record: r, To: []qmail.Mailbox{bob, carol, bob}})
	if must(t, err); !slices.Equal(outcomes, []Outcome{Delivered, AtQuota, Delivered}) {
		t.Fatalf("outcomes %v", outcomes)
	}
	b.want(Query{Mailbox: bob}, r)
}

func TestWritesInOneBatchSeeEachOther(t *testing.T) {
	b := openInMemory(t, Options{MaxTellsPerMailbox: 2})
	first, other := newRecord(alice), newRecord(alice)
	edit := edited(first)
	writes := []*Write{
		tellTo(bob, first), tellTo(bob, edit), tellTo(bob, other), tellTo(bob, newRecord(alice)),
		{Acknowledgement: acking(phone, edit, 2)}, {Acknowledgement: acking(laptop, edit, 1)},
		tellTo(bob, edit), tellTo(bob, edit),
	}
	b.together(writes...)
	var outcomes []Outcome
	for _, w := range writes {
		outcomes = append(outcomes, w.Outcomes...)
	}
	if !slices.Equal(outcomes, []Outcome{Delivered, Edited, Delivered, AtQuota, Repeated, Repeated}) {
		t.Fatalf("outcomes %v", outcomes)
	}
	equal(t, "commits", b.Stats().Commits, 1)
	b.want(unackedBy(phone), other)
	b.want(unackedBy(laptop), other, edit)
}

func TestHugeWritesAreSplitOverBatchesAndStillSeeEachOther(t *testing.T) {
	b := openInMemory(t, Options{})
	to := make([]qmail.Mailbox, maxRecipients)
	for i := range to {
		to[i].Serial = qmail.Serial(i)
	}
	r := newRecord(alice)
	writes := make([]*Write, 100)
	for i := range writes {
		r = edited(r)
		writes[i] = &Write{Publication: Publication{Record: r, To: to}}
	}
	b.together(writes...)
	equal(t, "commits", b.Stats().Commits, 2)
	equal(t, "version", b.want(Query{Mailbox: bob}, r).Tells[0].Version, 100)
}

func TestQuotaOfADeepMailboxFollowsExpiry(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const quota = 64
		b := openInMemory(t, Options{MaxTellsPerMailbox: quota, Retention: time.Hour})
		b.send(bob, 3)
		time.Sleep(30 * time.Minute)
		kept := b.send(bob, quota-3)
		b.publish(AtQuota, newRecord(alice), bob)
		b.publish(Edited, edited(kept[0]), bob)
		time.Sleep(32 * time.Minute)
		b.send(bob, 3)
		b.publish(AtQuota, newRecord(alice), bob)
		b.restart()
		b.publish(AtQuota, newRecord(alice), bob)
	})
}

func TestPreviewWritesNothing(t *testing.T) {
	b := openInMemory(t, Options{})
	end, w := b.Stats().End, tellTo(bob, newRecord(alice))
	w.Publication.Preview = true
	b.together(w)
	equal(t, "the outcome", w.Outcomes[0], Delivered)
	equal(t, "the log's end", b.Stats().End, end)
}

func TestImportReplacesOnlyWhatIsOlderThanItsFile(t *testing.T) {
	b := openInMemory(t, Options{})
	imports := func(want Outcome, r qmail.Record, modified time.Time) {
		t.Helper()
		outcomes, err := b.Publish(Publication{Record: r, To: []qmail.Mailbox{bob}, FileTime: modified})
		must(t, err)
		equal(t, "the outcome", outcomes[0], want)
	}
	old, then := newRecord(alice), time.Now().Add(-day)
	imports(Delivered, old, then)
	live := b.send(bob, 1)[0]
	imports(Repeated, old, then.Add(time.Hour))
	b.want(Query{Mailbox: bob}, old, live)
	imports(Superseded, edited(old), then)
	imports(Edited, edited(old), then.Add(time.Nanosecond))
	imports(Superseded, edited(live), then)
	imports(Edited, edited(live), time.Now().Add(time.Minute))
}

func TestRetiredDeviceStartsAfresh(t *testing.T) {
	b := openInMemory(t, Options{})
	sent := b.send(bob, 2)
	b.ack(qmail.Acked, phone, sent[0], 1)
	b.ack(qmail.Acked, laptop, sent[0], 1)
	forgotten, err := b.Retire(bob, phone)
	must(t, err)
	equal(t, "acks forgotten", forgotten, 1)
	b.ack(qmail.Acked, phone, sent[1], 1)
	for range 2 {
		b.want(unackedBy(phone), sent[0])
		b.want(unackedBy(laptop), sent[1])
		must(t, b.Close())
		must(t, Rebuild(t.Context(), b.dir, b.opts, true))
		b.open()
	}
}

func TestMalformedWritesAreRefused(t *testing.T) {
	b := openInMemory(t, Options{})
	r := newRecord(alice)
	beforeManifests := slices.Clone(r[:qmail.RecordHeaderSize+8*qmail.ServerEntrySize])
	clear(beforeManifests[51:56])
	for name, w := range map[string]*Write{
		"empty":        {},
		"no recipient": {Publication: Publication{Record: r}},
		"short record": tellTo(bob, r[:100]),
		"no manifest":  tellTo(bob, beforeManifests),
	} {
		if w.Done = func(*Write) {}; b.Submit(w) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestFullQueueRefusesAndCloseFinishesTheRest(t *testing.T) {
	b := openInMemory(t, Options{})
	for i := range maxQueuedWrites + 1 {
		w := tellTo(bob, newRecord(alice))
		w.Done = func(w *Write) { must(t, w.Err) }
		equal(t, "ErrBusy", errors.Is(b.Submit(w), ErrBusy), i == maxQueuedWrites)
	}
	must(t, b.Close())
	_, err := b.Publish(tellTo(bob, newRecord(alice)).Publication)
	equal(t, "the error after Close", err, ErrClosed)
	b.open()
	equal(t, "retained", b.status().Retained, maxQueuedWrites)
}

func TestWritesThatArriveDuringACommitShareTheNextSync(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{})
		var publishers sync.WaitGroup
		first := tellTo(bob, newRecord(alice))
		first.Done = func(*Write) {
			for range 256 {
				publishers.Go(func() { b.send(bob, 1) })
			}
			synctest.Wait()
		}
		must(t, b.Submit(first))
		b.Commit()
		publishers.Wait()
		equal(t, "commits", b.Stats().Commits, 2)
		equal(t, "delivered", b.Stats().Delivered, 257)
	})
}
