package engine_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

var (
	purgeBob   = engine.Purge{Mailbox: Bob}
	unpurgeBob = engine.Unpurge{Mailbox: Bob}
)

// countsOf leaves out the times.
func countsOf(r engine.UnpurgeResult) engine.UnpurgeResult {
	r.FirstPurge, r.LastPurge = time.Time{}, time.Time{}
	return r
}

// wantUnpurge checks the counts of a preview, which must log nothing, and then those of the unpurge itself.
func wantUnpurge(b *Beacon, u engine.Unpurge, want engine.UnpurgeResult) {
	b.T.Helper()
	end := b.Stats().End
	u.Preview = true
	Equal(b.T, "the preview", countsOf(b.MustUnpurge(u)), want)
	Equal(b.T, "the log's end after a preview", b.Stats().End, end)
	u.Preview = false
	Equal(b.T, "the result", countsOf(b.MustUnpurge(u)), want)
}

func TestUnpurgePutsTellsBehindLaterMailWhereEveryCursorFindsThem(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	sent := b.Send(Bob, 3)
	sent = append(sent[1:], b.WantPublish(engine.Edited, EditOf(sent[0]), Bob))
	b.WantAck(qmail.Acked, Phone, sent[0], 1)
	b.MustPurge(purgeBob)
	later := b.Send(Bob, 2)
	pastLater := UnackedBy(Phone)
	pastLater.After = b.BobsStatus().Newest

	wantUnpurge(b, unpurgeBob, engine.UnpurgeResult{Tells: 3, Mailboxes: 1})
	for _, then := range []func(){b.WantSound, b.Restart, b.Rebuild} {
		then()
		b.Want(OfBob, slices.Concat(later, sent)...)
		page := b.Want(pastLater, sent...)
		Equal(t, "the cursor has expired", page.CursorExpired, false)
		Equal(t, "the edit's version", page.Tells[2].Version, 2)
	}
	wantUnpurge(b, unpurgeBob, engine.UnpurgeResult{Held: 3})
	b.WantAck(qmail.Acked, Phone, sent[2], 2)
}

func TestUnpurgeTakesOnlyWhatPassesEveryFilter(t *testing.T) {
	for name, c := range map[string]struct {
		filter func(u *engine.Unpurge, sent []qmail.Record, at []time.Time)
		back   []int
	}{
		"none":   {func(*engine.Unpurge, []qmail.Record, []time.Time) {}, []int{0, 1, 2, 3}},
		"sender": {func(u *engine.Unpurge, _ []qmail.Record, _ []time.Time) { u.Sender = &Carol }, []int{1, 3}},
		"guid":   {func(u *engine.Unpurge, sent []qmail.Record, _ []time.Time) { u.GUID = new(sent[2].GUID()) }, []int{2}},
		"before": {func(u *engine.Unpurge, _ []qmail.Record, at []time.Time) { u.Before = at[2] }, []int{0, 1}},
		"since":  {func(u *engine.Unpurge, _ []qmail.Record, at []time.Time) { u.PurgedSince = at[2] }, []int{2, 3}},
		"until":  {func(u *engine.Unpurge, _ []qmail.Record, at []time.Time) { u.PurgedSince, u.PurgedUntil = at[1], at[3] }, []int{1, 2}},
		"two":    {func(u *engine.Unpurge, _ []qmail.Record, at []time.Time) { u.Sender, u.PurgedSince = &Alice, at[1] }, []int{2}},
	} {
		t.Run(name, func(t *testing.T) {
			b := OpenStill(t, engine.Options{})
			sent := []qmail.Record{NewRecord(Alice), NewRecord(Carol), NewRecord(Alice), NewRecord(Carol)}
			var at []time.Time
			for _, r := range sent {
				b.Pass(time.Second)
				at = append(at, b.Opts.Clock.Wall())
				_, err := b.Publish(engine.Publication{Record: r, To: []qmail.Mailbox{Bob, Carol}})
				Must(t, err)
				b.MustPurge(purgeBob)
				b.MustPurge(engine.Purge{Mailbox: Carol})
				b.Send(victim(0), 100) // So that the purges lie in several segments.
			}
			u := unpurgeBob
			c.filter(&u, sent, at)
			result := b.MustUnpurge(u)

			var back []qmail.Record
			for _, i := range c.back {
				back = append(back, sent[i])
			}
			b.Want(OfBob, back...)
			b.Want(engine.Query{Mailbox: Carol})
			Equal(t, "the result", result, engine.UnpurgeResult{Tells: len(back), Mailboxes: 1, FirstPurge: at[c.back[0]], LastPurge: at[c.back[len(back)-1]]})
		})
	}
}

func TestUnpurgeFindsAPurgeByItsTimeAfterTheClockWasSetBack(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	b.Send(Bob, 1)
	b.Pass(time.Hour)
	since := b.Opts.Clock.Wall()
	b.MustPurge(purgeBob)
	b.SetClockBack(30 * time.Minute)
	b.Send(Carol, 200)
	Above(t, "the number of segments", b.Stats().Segments, 1)
	wantUnpurge(b, engine.Unpurge{AllMailboxes: true, PurgedSince: since}, engine.UnpurgeResult{Tells: 1, Mailboxes: 1})
}

func TestUnpurgeOfAllMailboxesLogsARecordOnceForThoseWhoLostIt(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	record := NewRecord(Alice)
	fileTime := time.Unix(1e8, 5)
	_, err := b.Publish(engine.Publication{Record: record, To: []qmail.Mailbox{Bob, Carol, victim(0)}, FileTime: fileTime})
	Must(t, err)
	b.MustPurge(purgeBob)
	b.MustPurge(engine.Purge{Mailbox: Carol})
	untouched := Held(t, b.Engine, victim(0))[0].Offset

	wantUnpurge(b, engine.Unpurge{AllMailboxes: true, Sender: &Alice}, engine.UnpurgeResult{Tells: 2, Mailboxes: 2})
	publications := b.EventsOf(engine.PublicationEvent)
	Equal(t, "the publications", len(publications), 2)
	Equal(t, "the file's time", publications[1].FileTime, fileTime)
	b.Want(OfBob, record)
	b.Want(engine.Query{Mailbox: Carol}, record)
	Equal(t, "the offset in the mailbox that kept it", Held(t, b.Engine, victim(0))[0].Offset, untouched)
}

func TestUnpurgeBringsBackOnlyTheLastOfAGUIDThatWasPurgedTwice(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	first := b.Send(Bob, 1)[0]
	b.MustPurge(purgeBob)
	b.MustUnpurge(unpurgeBob)
	b.Pass(time.Second)
	edit := b.WantPublish(engine.Edited, EditOf(first), Bob)
	b.MustPurge(purgeBob)

	wantUnpurge(b, engine.Unpurge{Mailbox: Bob, Before: b.Opts.Clock.Wall()}, engine.UnpurgeResult{})
	wantUnpurge(b, unpurgeBob, engine.UnpurgeResult{Tells: 1, Mailboxes: 1})
	b.Want(OfBob, edit)
}

func TestUnpurgeLeavesAGUIDToWhoeverHasTakenIt(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	alices := b.Send(Bob, 1)[0]
	b.MustPurge(purgeBob)
	carols := b.WantPublish(engine.Delivered, qmail.SampleRecord(alices.GUID(), Carol, 1), Bob)
	fromAlice := engine.Unpurge{Mailbox: Bob, Sender: &Alice}
	wantUnpurge(b, fromAlice, engine.UnpurgeResult{Held: 1})
	b.Want(OfBob, carols)

	b.MustPurge(purgeBob)
	wantUnpurge(b, fromAlice, engine.UnpurgeResult{Tells: 1, Mailboxes: 1})
	b.Want(OfBob, alices)
}

func TestUnpurgeLeavesOutABlockedSenderUnlessItIsNamed(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	flood := b.Send(Bob, 2)
	wanted := b.WantPublish(engine.Delivered, NewRecord(Carol), Bob)
	b.MustBlock(engine.Block{Sender: Alice, To: &Bob})
	b.MustPurge(purgeBob)
	wantUnpurge(b, unpurgeBob, engine.UnpurgeResult{Tells: 1, Mailboxes: 1, Blocked: 2})
	wantUnpurge(b, engine.Unpurge{Mailbox: Bob, Sender: &Alice}, engine.UnpurgeResult{Tells: 2, Mailboxes: 1})
	b.Want(OfBob, wanted, flood[0], flood[1])
}

func TestUnpurgeKeepsToTheQuotaAndNotToTheShare(t *testing.T) {
	const quota, purged, since = 1000, 400, 700
	b := OpenInMemory(t, engine.Options{MaxTellsPerMailbox: quota})
	b.SendMany(purged, func(int) qmail.Mailbox { return Bob })
	b.MustPurge(purgeBob)
	var writes []*engine.Write
	for i := range since {
		writes = append(writes, TellTo(Bob, NewRecord(victim(i))))
	}
	b.Together(writes...)
	wantUnpurge(b, unpurgeBob, engine.UnpurgeResult{Tells: quota - since, Mailboxes: 1, AtQuota: purged + since - quota})
	Equal(t, "the Tells held", b.BobsStatus().Retained, quota)
}

func TestUnpurgeCountsWhatHasExpiredOrIsDamagedAndRestartsTheRetention(t *testing.T) {
	b := OpenStill(t, engine.Options{Retention: time.Hour})
	b.Send(Bob, 200)
	b.Pass(40 * time.Minute)
	sent := b.Send(Bob, 2)
	damaged := Held(t, b.Engine, Bob)[200].Offset
	b.MustPurge(purgeBob)
	b.Rot(damaged)
	b.Pass(40 * time.Minute)

	wantUnpurge(b, unpurgeBob, engine.UnpurgeResult{Tells: 1, Mailboxes: 1, Expired: 200, Unreadable: 1})
	b.Pass(40 * time.Minute)
	b.Rebuild()
	b.Want(OfBob, sent[1])
}

func TestUnpurgeWakesAParkedPoll(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{})
		sent := b.Send(Bob, 1)
		b.MustPurge(purgeBob)
		time.AfterFunc(time.Second, func() { b.MustUnpurge(unpurgeBob) })
		page, err := b.Wait(t.Context(), UnackedBy(Phone), time.Minute)
		Must(t, err)
		WantRecords(t, page, sent...)
	})
}

// Each of these happens after the unpurge has judged the Tell, and before its commit does.
func TestUnpurgeYieldsToWhatHappensMeanwhile(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(b *Beacon, tell qmail.Record)
		want      engine.UnpurgeResult
	}{
		"a retry": {func(b *Beacon, tell qmail.Record) { b.WantPublish(engine.Delivered, tell, Bob) }, engine.UnpurgeResult{Tells: 1, Mailboxes: 1, Held: 1}},
		"a Tell":  {func(b *Beacon, _ qmail.Record) { b.Send(Bob, 1) }, engine.UnpurgeResult{Tells: 1, Mailboxes: 1, AtQuota: 1}},
		"a block": {func(b *Beacon, _ qmail.Record) { b.MustBlock(engine.Block{Sender: Alice}) }, engine.UnpurgeResult{Blocked: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			b := OpenStill(t, engine.Options{MaxTellsPerMailbox: 2})
			first := b.Send(Bob, 2)[0]
			b.MustPurge(purgeBob)
			result, err := b.Unpurge(t.Context(), unpurgeBob, func(tell *engine.HeldTell) error {
				if tell.Record.GUID() != first.GUID() {
					c.meanwhile(b, first)
				}
				return nil
			})
			Must(t, err)
			Equal(t, "the result", countsOf(result), c.want)
			b.WantSound()
		})
	}
}

func TestUnpurgeThatWasCancelledCanBeRepeated(t *testing.T) {
	const victims = 2 * engine.UnpurgedAtOnce
	b := OpenInMemory(t, engine.Options{})
	b.SendMany(victims, victim)
	b.MustPurge(allFromAlice)
	u := engine.Unpurge{AllMailboxes: true, Sender: &Alice}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, err := b.Unpurge(ctx, u, func(tell *engine.HeldTell) error {
		if tell.Mailbox == victim(engine.UnpurgedAtOnce+5) {
			cancel()
		}
		return nil
	})
	WantErr(t, err, context.Canceled)
	Equal(t, "the Tells back by then", result.Tells, engine.UnpurgedAtOnce)
	wantUnpurge(b, u, engine.UnpurgeResult{Tells: engine.UnpurgedAtOnce, Mailboxes: engine.UnpurgedAtOnce, Held: engine.UnpurgedAtOnce})
}

func TestUnpurgeInManyPagesDoesTheSameAsInOne(t *testing.T) {
	const quota, mailboxes = 12, 4
	for _, perPage := range []int{1, 2, 5, 13, 1000} {
		t.Run(fmt.Sprint(perPage, " a page"), func(t *testing.T) {
			b := OpenStill(t, engine.Options{MaxTellsPerMailbox: quota})
			to := []qmail.Mailbox{victim(2), victim(0), victim(3), victim(1)}
			publish := func(r qmail.Record) qmail.Record {
				_, err := b.Publish(engine.Publication{Record: r, To: to})
				Must(t, err)
				return r
			}
			var sent []qmail.Record
			for range quota {
				sent = append(sent, publish(NewRecord(Alice)))
			}
			b.MustPurge(allFromAlice)
			publish(EditOf(sent[0])) // It outdates the first, and is itself too late for the quota.
			b.MustPurge(allFromAlice)
			later := publish(NewRecord(Carol))

			want := engine.UnpurgeResult{Tells: mailboxes * (quota - 1), Mailboxes: mailboxes, AtQuota: mailboxes}
			for _, preview := range []bool{true, false} {
				result, err := b.UnpurgeInPagesOf(t.Context(), perPage, engine.Unpurge{AllMailboxes: true, Sender: &Alice, Preview: preview})
				Must(t, err)
				Equal(t, "the result", countsOf(result), want)
			}
			for _, m := range to {
				b.Want(engine.Query{Mailbox: m}, append([]qmail.Record{later}, sent[1:]...)...)
			}
		})
	}
}

func TestUnpurgeReadsCompressedSegments(t *testing.T) {
	b := OpenStill(t, engine.Options{CompressAfter: time.Second})
	sent := b.Send(Bob, 300)
	b.MustPurge(purgeBob)
	b.Pass(time.Hour)
	Above(t, "the segments compressed", b.Stats().SegmentsCompressed, 0)
	wantUnpurge(b, unpurgeBob, engine.UnpurgeResult{Tells: len(sent), Mailboxes: 1})
	b.Want(OfBob, sent...)
}

func TestStoreThatIsOnlyReadPreviewsAnUnpurge(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	b.Send(Bob, 300)
	b.MustPurge(purgeBob)
	b.Opts.ReadOnly = true
	b.Restart()
	Equal(t, "the Tells of the preview", b.MustUnpurge(engine.Unpurge{Mailbox: Bob, Preview: true}).Tells, 300)
	_, err := b.Unpurge(t.Context(), unpurgeBob, nil)
	WantErrText(t, err, "reading only")
}
