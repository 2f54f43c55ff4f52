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

var allFromAlice = engine.Purge{AllMailboxes: true, Sender: &Alice}

// victim is one of many mailboxes, of which none is Alice's, Bob's or Carol's.
func victim(i int) qmail.Mailbox { return qmail.Mailbox{Serial: qmail.Serial(100 + i)} }

func TestPurgeOfAllMailboxesTakesOneSendersTellsInFewCommits(t *testing.T) {
	const victims = 3 * engine.PurgedAtOnce
	b := OpenInMemory(t, engine.Options{ManualUpkeep: true})
	b.SendMany(2*victims, func(i int) qmail.Mailbox { return victim(i % victims) })
	kept := b.WantPublish(engine.Delivered, NewRecord(Carol), victim(7))
	b.WantPublish(engine.Delivered, NewRecord(Carol), Bob)
	want := engine.PurgeResult{Tells: 2 * victims, Mailboxes: victims}

	preview := allFromAlice
	preview.Preview = true
	end := b.Stats().End
	Equal(t, "the preview", b.MustPurge(preview), want)
	Equal(t, "the log's end after a preview", b.Stats().End, end)

	visited := map[qmail.Mailbox]int{}
	ends := map[engine.Offset]bool{}
	result, err := b.Purge(t.Context(), allFromAlice, func(tell *engine.HeldTell) error {
		visited[tell.Mailbox]++
		ends[b.Stats().End] = true
		return nil
	})
	Must(t, err)
	Equal(t, "the result", result, want)
	Equal(t, "the mailboxes visited", len(visited), victims)
	Equal(t, "the number of commits", len(ends), 2*victims/engine.PurgedAtOnce)
	for _, then := range []func(){b.WantSound, b.Restart, b.Rebuild} {
		then()
		b.Want(engine.Query{Mailbox: victim(7)}, kept)
		Equal(t, "the count of all Tells", b.Stats().Tells, 2)
	}
}

func TestPurgeOfAllMailboxesCountsOnlyTheSendersTells(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	b.Send(Carol, 1)
	b.Send(Bob, 3)
	b.WantPublish(engine.Delivered, NewRecord(Carol), Bob)
	b.Pass(time.Second)
	b.Send(Bob, 1)
	b.Rot(b.EventsOf(engine.PublicationEvent)[0].Offset)

	p := allFromAlice
	p.Before = b.Opts.Clock.Wall()
	Equal(t, "the result", b.MustPurge(p), engine.PurgeResult{Tells: 3, Mailboxes: 1, Kept: 2, Unreadable: 1})
}

func TestMailboxThatSpansTwoCommitsHasOnePurge(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	b.Send(Bob, engine.PurgedAtOnce+1)
	b.Send(Carol, 1)
	Equal(t, "the mailboxes", b.MustPurge(allFromAlice).Mailboxes, 2)
	var continues []bool
	for _, ev := range b.EventsOf(engine.PurgeEvent) {
		continues = append(continues, ev.ContinuesPurge)
	}
	Equal(t, "which events continue a purge", fmt.Sprint(continues), "[false true false]")
}

// The index keeps only some of a sender's bits.
func TestPurgeOfAllMailboxesSparesASenderWhomTheIndexCannotTellApart(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	twin := qmail.Mailbox{Serial: Alice.Serial + 1<<28}
	kept := b.WantPublish(engine.Delivered, NewRecord(twin), Bob)
	b.Send(Bob, 1)
	Equal(t, "the Tells purged", b.MustPurge(allFromAlice).Tells, 1)
	b.Want(OfBob, kept)
}

func TestChangeToAllMailboxesNeedsAFilter(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	_, err := b.Purge(t.Context(), engine.Purge{AllMailboxes: true, GUID: new(qmail.GUID)}, nil)
	WantErr(t, err, engine.ErrNeedsFilter)
	_, err = b.Unpurge(t.Context(), engine.Unpurge{AllMailboxes: true, Before: time.Now()}, nil)
	WantErr(t, err, engine.ErrNeedsFilter)
}

// A write from within visit would never return if the purge held the commit lock.
func TestPurgeOfAllMailboxesLetsWritesInAndStopsWhenCancelled(t *testing.T) {
	const victims = 2 * engine.PurgedAtOnce
	b := OpenInMemory(t, engine.Options{})
	b.SendMany(victims, victim)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, err := b.Purge(ctx, allFromAlice, func(tell *engine.HeldTell) error {
		if tell.Mailbox == victim(engine.PurgedAtOnce+5) {
			b.WantPublish(engine.Delivered, NewRecord(Carol), tell.Mailbox)
			cancel()
		}
		return nil
	})
	WantErr(t, err, context.Canceled)
	Equal(t, "what it did until then", result, engine.PurgeResult{Tells: engine.PurgedAtOnce, Mailboxes: engine.PurgedAtOnce})
	Equal(t, "the Tells that a second run purges", b.MustPurge(allFromAlice).Tells, victims-engine.PurgedAtOnce)
}

func TestPurgeOfAllMailboxesCountsNoMailboxThatLostNothing(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	bobs := b.Send(Bob, 1)[0]
	b.Send(Carol, 1)
	result, err := b.Purge(t.Context(), allFromAlice, func(tell *engine.HeldTell) error {
		if tell.Mailbox == Bob {
			bobs = b.WantPublish(engine.Edited, EditOf(bobs), Bob)
		}
		return nil
	})
	Must(t, err)
	Equal(t, "the result", result, engine.PurgeResult{Tells: 1, Mailboxes: 1})
	b.Want(OfBob, bobs)
}

// A replay puts both purges in one draft. With the Tell's return damaged, both find the first publication.
func TestPurgesThatShareADraftRemoveATellOnce(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	first := NewRecord(Alice)
	_, err := b.Publish(engine.Publication{Record: first, To: []qmail.Mailbox{Bob, Carol}})
	Must(t, err)
	b.MustPurge(engine.Purge{Mailbox: Bob})
	b.WantPublish(engine.Delivered, first, Bob)
	b.MustPurge(engine.Purge{Mailbox: Bob})
	b.Rot(b.EventsOf(engine.PublicationEvent)[1].Offset)
	b.Rebuild()
	Equal(t, "the count of all Tells", b.Stats().Tells, 1)
}

func TestProgressGrowsAndEndsAtTheTotal(t *testing.T) {
	b := OpenInMemory(t, engine.Options{})
	b.SendMany(50, victim)
	b.Send(Bob, 50)
	var shares []float64
	note := func(done, total int64) { shares = append(shares, float64(done)/float64(total)) }
	check := func(what string) {
		t.Helper()
		if len(shares) < 10 || !slices.IsSorted(shares) || slices.Index(shares, 1) != len(shares)-1 {
			t.Fatalf("the progress of %s is %v", what, shares)
		}
		shares = nil
	}
	b.MustPurge(engine.Purge{Mailbox: Bob, OnProgress: note})
	check("a purge")
	b.MustPurge(engine.Purge{AllMailboxes: true, Sender: &Alice, OnProgress: note})
	check("a purge of all mailboxes")
	b.MustUnpurge(engine.Unpurge{AllMailboxes: true, Sender: &Alice, OnProgress: note})
	check("an unpurge")
}
