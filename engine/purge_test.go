package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/qmail"
)

// stillClock moves only when a test moves it.
type stillClock struct{ elapsed time.Duration }

func (c *stillClock) Wall() time.Time          { return time.Unix(1e9, 0).Add(c.elapsed) }
func (c *stillClock) Monotonic() time.Duration { return c.elapsed }

// openStill returns an engine whose time and upkeep go on only in pass.
func openStill(t testing.TB, opts Options) *beacon {
	opts.Clock, opts.ManualUpkeep, opts.SegmentSize = &stillClock{}, true, MinSegmentSize
	return openInMemory(t, opts)
}

func (b *beacon) pass(d time.Duration) {
	b.t.Helper()
	b.opts.Clock.(*stillClock).elapsed += d
	must(b.t, b.Upkeep())
}

func (b *beacon) purge(p Purge) PurgeResult {
	b.t.Helper()
	result, err := b.Purge(b.t.Context(), p, nil)
	must(b.t, err)
	return result
}

func (b *beacon) rebuild() {
	b.t.Helper()
	must(b.t, b.Close())
	must(b.t, Rebuild(b.t.Context(), b.dir, b.opts, true))
	b.open()
}

func (b *beacon) wantSound() {
	b.t.Helper()
	v, err := b.Verify(b.t.Context(), nil)
	if must(b.t, err); !v.Sound() {
		b.t.Fatalf("the index differs from a replay: %+v", v)
	}
}

func (b *beacon) eventsOf(kinds ...EventKind) (events []Event) {
	b.t.Helper()
	must(b.t, b.Feed(b.t.Context(), Feed{}, func(ev *Event) error {
		if slices.Contains(kinds, ev.Kind) {
			events = append(events, *ev)
		}
		return nil
	}))
	return events
}

// rot flips a byte of the event at each offset, while the engine is stopped.
func (b *beacon) rot(offsets ...Offset) {
	b.t.Helper()
	segments := b.events.Segments()
	must(b.t, b.Close())
	for _, at := range offsets {
		for _, s := range segments {
			if s.Base <= at && at < s.End {
				f, err := b.opts.FS.OpenReadWrite(b.dir+"/log/"+s.Name, vfs.WriteCategoryUnspecified)
				must(b.t, err)
				_, err = f.WriteAt([]byte{0xff}, int64(at-s.Base)+12)
				must(b.t, err)
				must(b.t, f.Close())
			}
		}
	}
	b.open()
}

func TestPurgeTakesOnlyWhatPassesEveryFilter(t *testing.T) {
	for name, c := range map[string]struct {
		filter func(p *Purge, sent []qmail.Record, between time.Time)
		kept   []int
	}{
		"none":   {func(*Purge, []qmail.Record, time.Time) {}, nil},
		"sender": {func(p *Purge, _ []qmail.Record, _ time.Time) { p.Sender = &carol }, []int{0, 2}},
		"guid":   {func(p *Purge, sent []qmail.Record, _ time.Time) { p.GUID = new(sent[2].GUID()) }, []int{0, 1, 3}},
		"before": {func(p *Purge, _ []qmail.Record, at time.Time) { p.Before = at }, []int{2, 3}},
		"two":    {func(p *Purge, _ []qmail.Record, at time.Time) { p.Sender, p.Before = &alice, at }, []int{1, 2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			b := openStill(t, Options{})
			sent := []qmail.Record{newRecord(alice), newRecord(carol), newRecord(alice), newRecord(carol)}
			for i, r := range sent {
				if i == 2 {
					b.pass(time.Second)
				}
				_, err := b.Publish(Publication{Record: r, To: []qmail.Mailbox{bob, carol}})
				must(t, err)
			}
			p, end := Purge{Mailbox: bob, Preview: true}, b.Stats().End
			c.filter(&p, sent, b.opts.Clock.Wall())
			want := PurgeResult{Tells: len(sent) - len(c.kept), Kept: len(c.kept)}
			equal(t, "the preview", b.purge(p), want)
			equal(t, "the log's end after a preview", b.Stats().End, end)
			p.Preview = false
			equal(t, "the result", b.purge(p), want)

			var kept []qmail.Record
			for _, i := range c.kept {
				kept = append(kept, sent[i])
			}
			for _, then := range []func(){b.wantSound, b.restart, b.rebuild} {
				then()
				b.want(Query{Mailbox: bob}, kept...)
				b.want(Query{Mailbox: carol}, sent...)
			}
		})
	}
}

func TestPurgeFreesQuotaAndGUIDAndLeavesCursorsValid(t *testing.T) {
	const quota = 40
	b := openStill(t, Options{MaxTellsPerMailbox: quota})
	sent := b.send(bob, quota)
	b.ack(qmail.Acked, phone, sent[0], 1)
	b.publish(AtQuota, newRecord(carol), bob)
	cursor := b.status().Newest
	b.purge(Purge{Mailbox: bob})
	equal(t, "the status", b.status(), MailboxStatus{})
	b.ack(qmail.NoSuchTell, phone, sent[1], 1)

	reused := b.publish(Delivered, qmail.SampleRecord(sent[0].GUID(), carol, 1), bob)
	q := unackedBy(phone)
	q.After = cursor
	equal(t, "the cursor has expired", b.want(q, reused).CursorExpired, false)
	b.send(bob, quota-1)
	b.publish(AtQuota, newRecord(carol), bob)
}

func TestLargePurgeLetsOtherWritesInAndSparesWhatCameSince(t *testing.T) {
	b := openStill(t, Options{})
	sent := b.send(bob, 2*purgedAtOnce+10)
	var since []qmail.Record
	visited := 0
	result, err := b.Purge(t.Context(), Purge{Mailbox: bob}, func(*HeldTell) error {
		if visited++; visited == purgedAtOnce+2 {
			equal(t, "the Tells held part way", b.status().Retained, purgedAtOnce+10)
			since = append(since, b.publish(Edited, edited(sent[purgedAtOnce]), bob), b.send(bob, 1)[0])
		}
		return nil
	})
	must(t, err)
	equal(t, "the Tells purged", result.Tells, len(sent)-1)
	equal(t, "the purge events", len(b.eventsOf(PurgeEvent)), 3)
	b.want(Query{Mailbox: bob}, since...)
	b.wantSound()
}

func TestPurgeReplaysTheSameOnceItsTellsSegmentsAreGone(t *testing.T) {
	b := openStill(t, Options{Retention: time.Hour})
	old := b.send(bob, 200)
	b.pass(40 * time.Minute)
	b.publish(Edited, edited(old[0]), bob)
	kept := b.publish(Delivered, newRecord(carol), bob)
	b.purge(Purge{Mailbox: bob, Sender: &alice})
	again := b.publish(Delivered, old[1], bob)
	b.pass(40 * time.Minute)
	equal(t, "segments were removed", b.Stats().SegmentsRemoved > 0, true)
	for _, then := range []func(){b.wantSound, b.rebuild} {
		then()
		b.want(Query{Mailbox: bob}, kept, again)
		equal(t, "the Tells held", b.status().Retained, 2)
	}
}

func TestPurgedEditDoesNotBringBackItsEarlierVersion(t *testing.T) {
	for _, damagedFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("damaged before the purge: ", damagedFirst), func(t *testing.T) {
			b := openStill(t, Options{})
			b.publish(Edited, edited(b.send(bob, 1)[0]), bob)
			edit := b.eventsOf(PublicationEvent)[1].Offset
			if damagedFirst {
				b.rot(edit)
				equal(t, "a filtered purge", b.purge(Purge{Mailbox: bob, Sender: &alice}), PurgeResult{Kept: 1, Unreadable: 1})
			}
			equal(t, "the result", b.purge(Purge{Mailbox: bob}), PurgeResult{Tells: 1})
			later := b.send(bob, 1)
			b.rot(edit)
			b.rebuild()
			b.want(Query{Mailbox: bob}, later...)
			equal(t, "the Tells held", b.status().Retained, 1)
		})
	}
}

func TestMailboxesAreListedWithTheirCountsAndTheFullestFirst(t *testing.T) {
	b := openStill(t, Options{})
	for serial, n := range []int{1, 4, 2, 5, 4, 1, 9} {
		b.send(qmail.Mailbox{Serial: qmail.Serial(10 + serial)}, n)
	}
	b.purge(Purge{Mailbox: qmail.Mailbox{Serial: 16}})
	var all []MailboxCount
	must(t, b.Mailboxes(t.Context(), func(c MailboxCount) error { all = append(all, c); return nil }))
	equal(t, "the list", fmt.Sprint(all), "[{10@bit 1} {11@bit 4} {12@bit 2} {13@bit 5} {14@bit 4} {15@bit 1}]")
	fullest, err := b.FullestMailboxes(t.Context(), 2)
	must(t, err)
	equal(t, "the fullest", fmt.Sprint(fullest), "[{13@bit 5} {11@bit 4}]")
	_, err = b.FullestMailboxes(t.Context(), MaxFullest+1)
	equal(t, "too many are refused", err != nil, true)
}
