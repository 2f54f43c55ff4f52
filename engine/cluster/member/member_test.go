package member

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/internal/commit"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func TestEveryMemberTakesWritesAndServesThemUnderTheSameCursors(t *testing.T) {
	inCluster(t, engine.Options{SegmentSize: engine.MinSegmentSize}, func(t *testing.T, c *testCluster, a, b, d *node) {
		woken := make(chan engine.Page)
		go func() {
			p, _ := d.Wait(t.Context(), OfBob, time.Minute)
			woken <- p
		}()
		time.Sleep(time.Second)
		sent := b.Send(Bob, 1)
		WantRecords(t, <-woken, sent...)
		sent = slices.Concat(sent, a.Send(Bob, 150), d.Send(Bob, 150))
		d.Want(OfBob, sent...) // A standby answers a write only once it can list it.
		sent = append(sent[1:], b.WantPublish(engine.Edited, EditOf(sent[0]), Bob))
		d.WantAck(qmail.Acked, Phone, sent[0], 1)
		b.WantAck(qmail.OtherVersion, Phone, sent[1], 7)
		b.Restart()
		c.join(vfs.NewMem())
		c.wantEverywhere(sent...)
		for _, n := range c.nodes {
			n.Want(UnackedBy(Phone), sent[1:]...)
		}
		_, err := b.Retire(Bob, Phone)
		Must(t, err)
		time.Sleep(time.Second)
		d.Want(UnackedBy(Phone), sent...)
	})
}

func TestWritesGoOnWithinASecondOfAStopAndFiveOfALoss(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
		start := time.Now()
		Must(t, a.Close())
		sent := append(b.Send(Bob, 1), d.Send(Bob, 1)...)
		Below(t, "the time of a handover", time.Since(start), time.Second)
		a.Open()
		lost := b
		if d.active() {
			lost = d
		}
		start = time.Now()
		lost.link.Cut.Store(true)
		r := NewRecord(Alice)
		for a.try(r) != nil {
			time.Sleep(10 * time.Millisecond)
		}
		Below(t, "the time of a failover", time.Since(start), 5*time.Second)
		lost.link.Cut.Store(false)
		c.wantEverywhere(append(sent, r)...)
	})
}

func TestCutOffMemberAcceptsNothingAndAfter15SecondsGivesOutNoMail(t *testing.T) {
	inCluster(t, engine.Options{MaxTellsPerMailbox: 1}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		sent := a.Send(Bob, 1)
		a.link.Cut.Store(true)
		start, parked := time.Now(), make(chan error)
		go func() {
			_, err := a.Wait(t.Context(), engine.Query{Mailbox: Carol}, time.Hour)
			parked <- err
		}()
		// Neither adds an event, and the second is what decides whether the gate is asked.
		a.failsInTime(ToBob(NewRecord(Alice)))
		a.failsInTime(engine.Publication{Record: NewRecord(Alice), To: []qmail.Mailbox{Carol}, Preview: true})
		b.Send(Carol, 1)
		WantErr(t, <-parked, errNoLease)
		Below(t, "the time until the poll ended", time.Since(start), 16500*time.Millisecond)
		_, err := a.Status(Carol, Phone)
		for _, err := range []error{err, a.Stats().Refusal, a.Read(engine.Query{Mailbox: Carol}, new(engine.Page)), a.ReadSince(Carol, 0, engine.Limit{}, new(engine.Page))} {
			WantErr(t, err, errNoLease)
		}
		WantErr(t, a.Read(OfBob, new(engine.Page)), errNoLease)
		a.link.Cut.Store(false)
		time.Sleep(6 * time.Second)
		Must(t, a.Stats().Refusal)
		c.wantEverywhere(sent...)
	})
}

// arrivalReader notes what the reads of a commit's arrivals return.
type arrivalReader struct{ errs chan error }

func (arrivalReader) Changed() {}
func (arrivalReader) Ended()   {}
func (r arrivalReader) Arrived(a *engine.Arrivals) {
	r.errs <- a.Read(OfBob, new(engine.Page))
	r.errs <- a.ReadSince(Bob, 0, engine.Limit{}, new(engine.Page))
}

func TestMemberThatCatchesUpWithoutItsLeaseGivesAWatcherNoMail(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		b.link.Cut.Store(true)
		a.Send(Bob, 1)
		time.Sleep(journal.LeaseDuration + 2*time.Second)
		reader := arrivalReader{errs: make(chan error, 2)}
		defer b.Watch(Bob, time.Hour, reader).Cancel()
		b.link.Cut.Store(false)
		WantErr(t, <-reader.errs, errNoLease)
		WantErr(t, <-reader.errs, errNoLease)
	})
}

func TestWriteOfUnknownOutcomeEndsUpOnAllNodesOrNone(t *testing.T) {
	inCluster(t, engine.Options{}, func(_ *testing.T, c *testCluster, a, _, _ *node) {
		landed := NewRecord(Alice)
		a.link.Deaf.Store(true)
		a.failsInTime(ToBob(landed))
		a.Want(OfBob)
		a.link.Deaf.Store(false)
		time.Sleep(2 * time.Second)
		c.wantEverywhere(a.WantPublish(engine.Repeated, landed, Bob))
	})
}

func TestLateForwardCannotUndoAnEdit(t *testing.T) {
	inCluster(t, engine.Options{}, func(_ *testing.T, c *testCluster, a, b, _ *node) {
		first := NewRecord(Alice)
		b.link.Delay.Store(int64(5 * time.Second))
		b.failsInTime(ToBob(first))
		c.wantEverywhere(a.WantPublish(engine.Delivered, EditOf(first), Bob))
	})
}

func TestCursorFromAheadWaitsForTheClusterAndOnlyThenExpires(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		b.link.Cut.Store(true)
		sent := a.Send(Bob, 2)
		after := engine.Query{Mailbox: Bob, After: a.Want(OfBob, sent...).Tells[0].Cursor}
		WantErr(t, b.Read(after, new(engine.Page)), commit.ErrCluster)
		b.link.Cut.Store(false)
		Equal(t, "expired", b.Want(after, sent[1]).CursorExpired, false)
		after.After[9]++
		Equal(t, "a cursor of a lost future expired", b.Want(after, sent...).CursorExpired, true)
	})
}

func TestOutageDoesNotAgeTells(t *testing.T) {
	inCluster(t, engine.Options{Retention: time.Minute, ReapInterval: time.Second}, func(_ *testing.T, c *testCluster, a, _, _ *node) {
		sent := a.Send(Bob, 1)
		for _, cut := range []bool{true, false} {
			for _, n := range c.nodes {
				n.link.Cut.Store(cut)
			}
			time.Sleep(map[bool]time.Duration{true: 2 * time.Minute, false: 30 * time.Second}[cut])
		}
		c.wantEverywhere(sent...)
	})
}

func TestJournalIsPurgedAndANodeBehindThatStartsAfresh(t *testing.T) {
	inCluster(t, engine.Options{Retention: time.Minute, ReapInterval: time.Second, SegmentSize: engine.MinSegmentSize}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		a.Send(Bob, 5)
		b.link.Cut.Store(true)
		a.Send(Bob, 400)
		time.Sleep(2 * time.Minute)
		if first, _ := c.journal.Bounds(); first < 400 {
			t.Fatalf("the journal begins at %d", first)
		}
		sent := a.Send(Bob, 2)
		b.link.Cut.Store(false)
		WantErr(t, <-b.failures, journal.ErrPurged)
		b.Restart()
		b.Restart()
		c.join(vfs.NewMem())
		c.wantEverywhere(sent...)
		Equal(t, "segments", b.Stats().Segments, a.Stats().Segments)
	})
}

func TestDamagedMemberSkipsNothingUntilItRejoinsEmpty(t *testing.T) {
	inCluster(t, engine.Options{SegmentSize: engine.MinSegmentSize}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		sent := a.Send(Bob, 300)
		a.Overwrite(a.Segments()[1], 20_000, []byte("garbage"))
		for range 2 {
			WantErr(t, a.Read(OfBob, new(engine.Page)), errDamaged)
			WantErr(t, a.Read(engine.Query{Mailbox: Carol}, new(engine.Page)), errDamaged)
			WantErr(t, a.Stats().Refusal, errDamaged)
			time.Sleep(time.Second)
			Equal(t, "the damaged node is active", a.active(), false)
			sent = append(sent, b.Send(Bob, 1)...)
			Must(t, errors.Join(a.Close(), a.Opts.FS.RemoveAll("data/index")))
			a.Open()
			a.Restart() // Now its index lacks the Tell, and no read would meet the damage.
		}
		Must(t, errors.Join(a.Close(), a.Opts.FS.RemoveAll("data")))
		a.Open()
		c.wantEverywhere(sent...)
	})
}

func TestJournalThatLostItsEndTakesNoWriteAndTheSurvivorFoundsAnother(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
		sent := a.Send(Bob, 1)
		Must(t, d.Close())
		sent = append(sent, a.Send(Bob, 5)...)
		cursor := a.Want(OfBob, sent...).Next
		c.journal.Harm(func(entries [][]byte) [][]byte { return entries[:len(entries)-3] })
		a.failsInTime(ToBob(NewRecord(Alice)))
		time.Sleep(journal.LeaseDuration)
		WantErr(t, b.Stats().Refusal, journal.ErrShorter)
		Must(t, errors.Join(a.Close(), b.Close()))
		_, err := engine.Open(t.Context(), "data", b.Opts)
		WantErr(t, err, journal.ErrShorter)

		again := &testCluster{t: c.t}
		later := again.found(a.Opts.FS).Send(Bob, 1)
		Equal(t, "expired", again.join(d.Opts.FS).Want(engine.Query{Mailbox: Bob, After: cursor}, later...).CursorExpired, false)
		again.wantEverywhere(append(sent, later...)...)
	})
}

func TestLostEntryIsReportedAndNeverSteppedOver(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		b.link.Cut.Store(true)
		sent := a.Send(Bob, 3)
		var hidden []byte
		_, last := c.journal.Bounds()
		swap := func(entries [][]byte) [][]byte {
			hidden, entries[last-2] = entries[last-2], hidden
			return entries
		}
		c.journal.Harm(swap)
		b.link.Cut.Store(false)
		time.Sleep(10 * time.Second)
		b.Want(OfBob, sent[0])
		Above(t, "the number of faults reported", a.Stats().Cluster.JournalFaults, 0)
		c.journal.Harm(swap)
		c.wantEverywhere(sent...)
	})
}

func TestMembersStoreAppendsNothingAloneUntilItLeaves(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		sent := b.Send(Bob, 1)
		Must(t, b.Close())
		alone := engine.Options{FS: b.Opts.FS}
		_, err := engine.Open(t.Context(), "data", alone)
		WantErr(t, err, ErrMember)
		Must(t, engine.Rebuild(t.Context(), "data", alone, true))
		b.Open()
		c.wantEverywhere(sent...)
		Must(t, b.Close())

		Equal(t, "the cluster that it left", b.leave().Name, "test")
		single := OpenIn(c.t, "data", alone)
		single.Want(engine.Query{Mailbox: Bob, After: a.Want(OfBob, sent...).Next}, single.Send(Bob, 1)...)
		Must(t, single.Close())
		a.Send(Bob, 50)
		_, err = engine.Open(t.Context(), "data", b.Opts)
		WantErr(t, err, journal.ErrDiverged)
		OpenIn(c.t, "data", alone)
	})
}

func TestInterruptedFoundingIsFinishedByAnotherCall(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		single := OpenInMemory(t, engine.Options{SegmentSize: engine.MinSegmentSize})
		sent := single.Send(Bob, 600)
		single.WantAck(qmail.Acked, Phone, sent[0], 1)
		cursor := single.Want(OfBob, sent...).Tells[598].Cursor
		Must(t, single.Close())

		c := &testCluster{t: t}
		ctx, interrupt := context.WithCancel(t.Context())
		progress := func(done, _ int64) {
			if done > 100_000 {
				interrupt()
			}
		}
		WantErr(t, c.tryToFound(ctx, single.Opts.FS, progress), context.Canceled)
		opts := single.Opts
		opts.FS = vfs.NewMem()
		opts.Journal = Journal(c.config(new(node)))
		_, err := engine.Open(t.Context(), "data", opts)
		WantErr(t, err, journal.ErrUnfinished)

		c.found(single.Opts.FS)
		joined := c.join(opts.FS)
		joined.Want(UnackedBy(Phone), sent[1:]...)
		Equal(t, "expired", joined.Want(engine.Query{Mailbox: Bob, After: cursor}, sent[599]).CursorExpired, false)
	})
}

func TestWritesAreSplitToFitRequestsAndEntries(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		var sent []qmail.Record
		for _, n := range []*node{a, b} {
			var writes []*engine.Write
			for range 4000 {
				sent = append(sent, NewRecord(Alice))
				writes = append(writes, TellTo(Bob, sent[len(sent)-1]))
			}
			n.Together(writes...)
			time.Sleep(time.Second)
		}
		Equal(t, "the Tells held", c.nodes[2].BobsStatus().Retained, len(sent))
	})
}

func TestPurgesBlocksAndFeedPositionsHoldOnEveryMember(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
		b.link.Cut.Store(true)
		sent := a.Send(Bob, 3)
		_, err := a.Purge(t.Context(), engine.Purge{Mailbox: Bob}, nil)
		Must(t, err)
		d.WantPublish(engine.Delivered, sent[1], Bob)
		_, err = d.Block(engine.Block{Sender: Alice})
		Must(t, err)
		var last engine.Position
		Must(t, a.Feed(t.Context(), engine.Feed{}, func(ev *engine.Event) error { last = ev.Position; return nil }))
		resume := func() error {
			return b.Feed(t.Context(), engine.Feed{After: last}, func(*engine.Event) error { return nil })
		}
		WantErr(t, resume(), commit.ErrCluster)
		b.link.Cut.Store(false)
		Must(t, resume())
		Must(t, a.Close())
		b.WantPublish(engine.Blocked, NewRecord(Alice), Bob)
		a.Open()
		c.wantEverywhere(sent[1])
	})
}

// staleOnce is a journal whose first answer about its bounds is from a server that is behind.
type staleOnce struct {
	journal.Stream
	answered atomic.Bool
	then     func()
}

func (s *staleOnce) Bounds(ctx context.Context) (first, last journal.Seq, err error) {
	if first, last, err = s.Stream.Bounds(ctx); err == nil && !s.answered.Swap(true) {
		last -= 3
		s.then()
	}
	return first, last, err
}

func TestStaleAnswerNextToAnOutageDoesNotEndAStart(t *testing.T) {
	for _, outageFirst := range []bool{true, false} {
		inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
			Must(t, errors.Join(d.Close(), b.Close()))
			sent := a.Send(Bob, 5)
			Must(t, a.Close())

			config := c.config(a)
			stream := &staleOnce{Stream: a.link, then: func() {
				a.link.Cut.Store(true)
				time.AfterFunc(journal.LeaseDuration+time.Second, func() { a.link.Cut.Store(false) })
			}}
			config.Stream = stream
			opts := a.Opts
			opts.Journal = Journal(config)
			if outageFirst {
				stream.then()
				stream.then = func() {}
			}
			OpenIn(t, "data", opts).Want(OfBob, sent...)
		})
	}
}
