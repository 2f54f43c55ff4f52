package engine_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/commit"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func TestAckHidesTellFromThatDeviceOnly(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	sent := b.Send(Bob, 2)
	for range 2 {
		b.WantAck(qmail.Acked, Phone, sent[0], 1)
		b.WantAck(qmail.NoSuchTell, Phone, NewRecord(Alice), 1)
		b.Want(UnackedBy(Phone), sent[1])
		b.Want(UnackedBy(Laptop), sent...)
		Equal(t, "acked", b.Want(engine.Query{Mailbox: Bob, Device: Phone}, sent...).Tells[0].Acked, true)
		Equal(t, "unacked", b.BobsStatus().Unacked, 1)
		b.Restart()
	}
}

func TestEditIsANewVersionThatNobodyHasAcked(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	sent := b.Send(Bob, 2)
	b.WantAck(qmail.Acked, Phone, sent[0], 1)
	b.Restart()
	edit := b.WantPublish(engine.Edited, EditOf(sent[0]), Bob)
	Equal(t, "version", b.Want(UnackedBy(Phone), sent[1], edit).Tells[1].Version, 2)
	b.WantAck(qmail.OtherVersion, Phone, edit, 1)
	b.WantAck(qmail.Acked, Phone, edit, 2)
	b.Want(UnackedBy(Phone), sent[1])
}

func TestRetryKeepsVersionAndAcks(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	sent := b.Send(Bob, 2)
	b.WantAck(qmail.Acked, Laptop, sent[0], 1)
	b.WantPublish(engine.Repeated, sent[0], Bob)
	last := b.Want(engine.Query{Mailbox: Bob, Device: Laptop}, sent[1], sent[0]).Tells[1]
	Equal(t, "version", last.Version, 1)
	Equal(t, "acked", last.Acked, true)
}

func TestNobodyOverwritesAnothersTell(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	sent := b.Send(Bob, 1)
	b.WantPublish(engine.OtherSender, qmail.SampleRecord(sent[0].GUID(), Carol, 1), Bob)
	b.Want(engine.Query{Mailbox: Bob}, sent...)
}

func TestEachRecipientIsDecidedAloneAndOnce(t *testing.T) {
	b := OpenInMemory(t, engine.Options{MaxTellsPerMailbox: 1})
	b.Send(Carol, 1)
	r := NewRecord(Alice)
	outcomes, err := b.Publish(engine.Publication{Record: r, To: []qmail.Mailbox{Bob, Carol, Bob}})
	Must(t, err)
	if !slices.Equal(outcomes, []engine.Outcome{engine.Delivered, engine.AtQuota, engine.Delivered}) {
		t.Fatalf("outcomes %v", outcomes)
	}
	b.Want(engine.Query{Mailbox: Bob}, r)
}

func TestWritesInOneBatchSeeEachOther(t *testing.T) {
	b := OpenInMemory(t, engine.Options{MaxTellsPerMailbox: 2})
	first, other := NewRecord(Alice), NewRecord(Alice)
	edit := EditOf(first)
	writes := []*engine.Write{
		TellTo(Bob, first), TellTo(Bob, edit), TellTo(Bob, other), TellTo(Bob, NewRecord(Alice)),
		{Acknowledgement: Acking(Phone, edit, 2)}, {Acknowledgement: Acking(Laptop, edit, 1)},
		TellTo(Bob, edit), TellTo(Bob, edit),
	}
	b.Together(writes...)
	var outcomes []engine.Outcome
	for _, w := range writes {
		outcomes = append(outcomes, w.Outcomes...)
	}
	if !slices.Equal(outcomes, []engine.Outcome{engine.Delivered, engine.Edited, engine.Delivered, engine.AtQuota, engine.Repeated, engine.Repeated}) {
		t.Fatalf("outcomes %v", outcomes)
	}
	Equal(t, "commits", b.Stats().Commits, 1)
	b.Want(UnackedBy(Phone), other)
	b.Want(UnackedBy(Laptop), other, edit)
}

func TestHugeWritesAreSplitOverBatchesAndStillSeeEachOther(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	to := make([]qmail.Mailbox, 255)
	for i := range to {
		to[i].Serial = qmail.Serial(i)
	}
	r := NewRecord(Alice)
	writes := make([]*engine.Write, 100)
	for i := range writes {
		r = EditOf(r)
		writes[i] = &engine.Write{Publication: engine.Publication{Record: r, To: to}}
	}
	b.Together(writes...)
	Equal(t, "commits", b.Stats().Commits, 2)
	Equal(t, "version", b.Want(engine.Query{Mailbox: Bob}, r).Tells[0].Version, 100)
}

func TestQuotaOfADeepMailboxFollowsExpiry(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		const quota = 64
		b := OpenInMemory(t, engine.Options{MaxTellsPerMailbox: quota, Retention: time.Hour})
		b.Send(Bob, 3)
		time.Sleep(30 * time.Minute)
		kept := b.Send(Bob, quota-3)
		b.WantPublish(engine.AtQuota, NewRecord(Alice), Bob)
		b.WantPublish(engine.Edited, EditOf(kept[0]), Bob)
		time.Sleep(32 * time.Minute)
		b.Send(Bob, 3)
		b.WantPublish(engine.AtQuota, NewRecord(Alice), Bob)
		b.Restart()
		b.WantPublish(engine.AtQuota, NewRecord(Alice), Bob)
	})
}

func TestPreviewWritesNothing(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	end, w := b.Stats().End, TellTo(Bob, NewRecord(Alice))
	w.Publication.Preview = true
	b.Together(w)
	Equal(t, "the outcome", w.Outcomes[0], engine.Delivered)
	Equal(t, "the log's end", b.Stats().End, end)
}

func TestImportReplacesOnlyWhatIsOlderThanItsFile(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	imports := func(want engine.Outcome, r qmail.Record, modified time.Time) {
		t.Helper()
		outcomes, err := b.Publish(engine.Publication{Record: r, To: []qmail.Mailbox{Bob}, FileTime: modified})
		Must(t, err)
		Equal(t, "the outcome", outcomes[0], want)
	}
	old, then := NewRecord(Alice), time.Now().Add(-Day)
	imports(engine.Delivered, old, then)
	live := b.Send(Bob, 1)[0]
	imports(engine.Repeated, old, then.Add(time.Hour))
	b.Want(engine.Query{Mailbox: Bob}, old, live)
	imports(engine.Superseded, EditOf(old), then)
	imports(engine.Edited, EditOf(old), then.Add(time.Nanosecond))
	imports(engine.Superseded, EditOf(live), then)
	imports(engine.Edited, EditOf(live), time.Now().Add(time.Minute))
}

func TestRetiredDeviceStartsAfresh(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	sent := b.Send(Bob, 2)
	b.WantAck(qmail.Acked, Phone, sent[0], 1)
	b.WantAck(qmail.Acked, Laptop, sent[0], 1)
	forgotten, err := b.Retire(Bob, Phone)
	Must(t, err)
	Equal(t, "acks forgotten", forgotten, 1)
	b.WantAck(qmail.Acked, Phone, sent[1], 1)
	for range 2 {
		b.Want(UnackedBy(Phone), sent[0])
		b.Want(UnackedBy(Laptop), sent[1])
		Must(t, b.Close())
		Must(t, engine.Rebuild(t.Context(), b.Dir, b.Opts, true))
		b.Open()
	}
}

func TestMalformedWritesAreRefused(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	r := NewRecord(Alice)
	beforeManifests := slices.Clone(r[:qmail.RecordHeaderSize+8*qmail.ServerEntrySize])
	clear(beforeManifests[51:56])
	for name, w := range map[string]*engine.Write{
		"empty":        {},
		"no recipient": {Publication: engine.Publication{Record: r}},
		"short record": TellTo(Bob, r[:100]),
		"no manifest":  TellTo(Bob, beforeManifests),
	} {
		w.Done = func(*engine.Write) {}
		if b.Submit(w) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestFullQueueRefusesAndCloseFinishesTheRest(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	for i := range commit.MaxQueuedWrites + 1 {
		w := TellTo(Bob, NewRecord(Alice))
		w.Done = func(w *engine.Write) { Must(t, w.Err) }
		Equal(t, "ErrBusy", errors.Is(b.Submit(w), engine.ErrBusy), i == commit.MaxQueuedWrites)
	}
	Must(t, b.Close())
	_, err := b.Publish(TellTo(Bob, NewRecord(Alice)).Publication)
	Equal(t, "the error after Close", err, engine.ErrClosed)
	b.Open()
	Equal(t, "retained", b.BobsStatus().Retained, commit.MaxQueuedWrites)
}

func TestWritesThatArriveDuringACommitShareTheNextSync(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{})
		var publishers sync.WaitGroup
		first := TellTo(Bob, NewRecord(Alice))
		first.Done = func(*engine.Write) {
			for range 256 {
				publishers.Go(func() { b.Send(Bob, 1) })
			}
			synctest.Wait()
		}
		Must(t, b.Submit(first))
		b.Lead()
		publishers.Wait()
		Equal(t, "commits", b.Stats().Commits, 2)
		Equal(t, "delivered", b.Stats().Delivered, 257)
	})
}
