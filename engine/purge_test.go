package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func TestPurgeTakesOnlyWhatPassesEveryFilter(t *testing.T) {
	for name, c := range map[string]struct {
		filter func(p *engine.Purge, sent []qmail.Record, between time.Time)
		kept   []int
	}{
		"none":   {func(*engine.Purge, []qmail.Record, time.Time) {}, nil},
		"sender": {func(p *engine.Purge, _ []qmail.Record, _ time.Time) { p.Sender = &Carol }, []int{0, 2}},
		"guid":   {func(p *engine.Purge, sent []qmail.Record, _ time.Time) { p.GUID = new(sent[2].GUID()) }, []int{0, 1, 3}},
		"before": {func(p *engine.Purge, _ []qmail.Record, at time.Time) { p.Before = at }, []int{2, 3}},
		"two":    {func(p *engine.Purge, _ []qmail.Record, at time.Time) { p.Sender, p.Before = &Alice, at }, []int{1, 2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			b := OpenStill(t, engine.Options{})
			sent := []qmail.Record{NewRecord(Alice), NewRecord(Carol), NewRecord(Alice), NewRecord(Carol)}
			for i, r := range sent {
				if i == 2 {
					b.Pass(time.Second)
				}
				_, err := b.Publish(engine.Publication{Record: r, To: []qmail.Mailbox{Bob, Carol}})
				Must(t, err)
			}
			p, end := engine.Purge{Mailbox: Bob, Preview: true}, b.Stats().End
			c.filter(&p, sent, b.Opts.Clock.Wall())
			want := engine.PurgeResult{Tells: len(sent) - len(c.kept), Mailboxes: 1, Kept: len(c.kept)}
			Equal(t, "the preview", b.MustPurge(p), want)
			Equal(t, "the log's end after a preview", b.Stats().End, end)
			p.Preview = false
			Equal(t, "the result", b.MustPurge(p), want)

			var kept []qmail.Record
			for _, i := range c.kept {
				kept = append(kept, sent[i])
			}
			for _, then := range []func(){b.WantSound, b.Restart, b.Rebuild} {
				then()
				b.Want(engine.Query{Mailbox: Bob}, kept...)
				b.Want(engine.Query{Mailbox: Carol}, sent...)
			}
		})
	}
}

func TestPurgeFreesQuotaAndGUIDAndLeavesCursorsValid(t *testing.T) {
	const quota = 40
	b := OpenStill(t, engine.Options{MaxTellsPerMailbox: quota})
	sent := b.Send(Bob, quota)
	b.WantAck(qmail.Acked, Phone, sent[0], 1)
	b.WantPublish(engine.AtQuota, NewRecord(Carol), Bob)
	cursor := b.BobsStatus().Newest
	b.MustPurge(engine.Purge{Mailbox: Bob})
	Equal(t, "the status", b.BobsStatus(), engine.MailboxStatus{})
	b.WantAck(qmail.NoSuchTell, Phone, sent[1], 1)

	reused := b.WantPublish(engine.Delivered, qmail.SampleRecord(sent[0].GUID(), Carol, 1), Bob)
	q := UnackedBy(Phone)
	q.After = cursor
	Equal(t, "the cursor has expired", b.Want(q, reused).CursorExpired, false)
	b.Send(Bob, quota-1)
	b.WantPublish(engine.AtQuota, NewRecord(Carol), Bob)
}

func TestLargePurgeLetsOtherWritesInAndSparesWhatCameSince(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	sent := b.Send(Bob, 2*engine.PurgedAtOnce+10)
	var since []qmail.Record
	visited := 0
	result, err := b.Purge(t.Context(), engine.Purge{Mailbox: Bob}, func(*engine.HeldTell) error {
		visited++
		if visited == engine.PurgedAtOnce+2 {
			Equal(t, "the Tells held part way", b.BobsStatus().Retained, engine.PurgedAtOnce+10)
			since = append(since, b.WantPublish(engine.Edited, EditOf(sent[engine.PurgedAtOnce]), Bob), b.Send(Bob, 1)[0])
		}
		return nil
	})
	Must(t, err)
	Equal(t, "the Tells purged", result.Tells, len(sent)-1)
	Equal(t, "the purge events", len(b.EventsOf(engine.PurgeEvent)), 3)
	b.Want(engine.Query{Mailbox: Bob}, since...)
	b.WantSound()
}

func TestPurgeReplaysTheSameOnceItsTellsSegmentsAreGone(t *testing.T) {
	b := OpenStill(t, engine.Options{Retention: time.Hour})
	old := b.Send(Bob, 200)
	b.Pass(40 * time.Minute)
	b.WantPublish(engine.Edited, EditOf(old[0]), Bob)
	kept := b.WantPublish(engine.Delivered, NewRecord(Carol), Bob)
	b.MustPurge(engine.Purge{Mailbox: Bob, Sender: &Alice})
	again := b.WantPublish(engine.Delivered, old[1], Bob)
	b.Pass(40 * time.Minute)
	Above(t, "the number of segments removed", b.Stats().SegmentsRemoved, 0)
	for _, then := range []func(){b.WantSound, b.Rebuild} {
		then()
		b.Want(engine.Query{Mailbox: Bob}, kept, again)
		Equal(t, "the Tells held", b.BobsStatus().Retained, 2)
	}
}

func TestPurgedEditDoesNotBringBackItsEarlierVersion(t *testing.T) {
	for _, damagedFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("damaged before the purge: ", damagedFirst), func(t *testing.T) {
			b := OpenStill(t, engine.Options{})
			b.WantPublish(engine.Edited, EditOf(b.Send(Bob, 1)[0]), Bob)
			edit := b.EventsOf(engine.PublicationEvent)[1].Offset
			if damagedFirst {
				b.Rot(edit)
				Equal(t, "a filtered purge", b.MustPurge(engine.Purge{Mailbox: Bob, Sender: &Alice}), engine.PurgeResult{Kept: 1, Unreadable: 1})
			}
			Equal(t, "the result", b.MustPurge(engine.Purge{Mailbox: Bob}), engine.PurgeResult{Tells: 1, Mailboxes: 1})
			later := b.Send(Bob, 1)
			b.Rot(edit)
			b.Rebuild()
			b.Want(engine.Query{Mailbox: Bob}, later...)
			Equal(t, "the Tells held", b.BobsStatus().Retained, 1)
		})
	}
}

// The purge reads so large a mailbox in two parts, and the second has the Tell that came later.
func TestPurgeSparesATellThatCameAfterItBegan(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	b.SendMany(engine.InspectedAtOnce, func(int) qmail.Mailbox { return Bob })
	var later []qmail.Record
	result, err := b.Purge(t.Context(), engine.Purge{Mailbox: Bob}, func(*engine.HeldTell) error {
		if later == nil {
			later = b.Send(Bob, 1)
		}
		return nil
	})
	Must(t, err)
	Equal(t, "the result", result, engine.PurgeResult{Tells: engine.InspectedAtOnce, Mailboxes: 1})
	b.Want(OfBob, later...)
}

// With the Tell's return damaged, the edit's look-up must find nothing, and not the purged Tell.
func TestReplayDoesNotRemoveAPurgedTellASecondTime(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	first := NewRecord(Alice)
	_, err := b.Publish(engine.Publication{Record: first, To: []qmail.Mailbox{Bob, Carol}})
	Must(t, err)
	b.MustPurge(engine.Purge{Mailbox: Bob})
	b.WantPublish(engine.Delivered, first, Bob)
	edit := b.WantPublish(engine.Edited, EditOf(first), Bob)
	b.Rot(b.EventsOf(engine.PublicationEvent)[1].Offset)
	b.Rebuild()
	b.Want(OfBob, edit)
	Equal(t, "the count of all Tells", b.Stats().Tells, 2)
}
