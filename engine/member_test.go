package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/journal/model"
	"github.com/beacon/beacon/qmail"
)

// testCluster is members on a model journal. It needs a fake clock.
type testCluster struct {
	t       *testing.T
	journal model.Journal
	opts    Options
	nodes   []*node
}

type node struct {
	*beacon
	link     *model.Link
	failures chan error
}

func (c *testCluster) config(n *node) *replicated.Config {
	n.link, n.failures = c.journal.Link(), make(chan error, 1)
	return &replicated.Config{
		Stream: n.link, Cluster: "test", ID: fmt.Sprintf("%p", c), Node: fmt.Sprint("node", len(c.nodes)),
		OnFailure: func(err error) { n.failures <- err },
	}
}

// inCluster runs a test on three members, of which the first is active.
func inCluster(t *testing.T, opts Options, test func(t *testing.T, c *testCluster, a, b, d *node)) {
	inBubble(t, func(t *testing.T) {
		c := &testCluster{t: t, opts: opts}
		first := c.found(vfs.NewMem())
		test(t, c, first, c.join(vfs.NewMem()), c.join(vfs.NewMem()))
	})
}

func (c *testCluster) found(disk vfs.FS) *node {
	opts := c.opts
	opts.FS, opts.RAIDA, opts.Journal = disk, new(qmail.RAIDA(11)), c.config(new(node))
	must(c.t, Found(c.t.Context(), "data", opts, nil))
	return c.join(disk)
}

func (c *testCluster) join(disk vfs.FS) *node {
	n, opts := new(node), c.opts
	opts.FS, opts.Journal = disk, c.config(n)
	n.beacon = openIn(c.t, "data", opts)
	c.nodes = append(c.nodes, n)
	return n
}

func (n *node) active() bool { return n.Stats().Cluster.Active }

func (n *node) try(r qmail.Record) error {
	_, err := n.Publish(Publication{Record: r, To: []qmail.Mailbox{bob}})
	return err
}

func wantErr(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("the error is %v, want %v", got, want)
	}
}

// failsInTime checks that a write gets an error that is worth a retry, within 5 s.
func (n *node) failsInTime(p Publication) {
	n.t.Helper()
	start := time.Now()
	_, err := n.Publish(p)
	if wantErr(n.t, err, ErrCluster); time.Since(start) >= 5*time.Second {
		n.t.Fatalf("the write failed after %v", time.Since(start))
	}
}

func toBob(r qmail.Record) Publication { return Publication{Record: r, To: []qmail.Mailbox{bob}} }

var ofBob = Query{Mailbox: bob}

// wantEverywhere checks that all nodes come to list the records, under the same cursors.
func (c *testCluster) wantEverywhere(records ...qmail.Record) {
	c.t.Helper()
	time.Sleep(2 * time.Second)
	first := c.nodes[0].want(ofBob, records...)
	for _, n := range c.nodes[1:] {
		equal(c.t, "the last cursor", n.want(ofBob, records...).Next, first.Next)
	}
}

func TestEveryMemberTakesWritesAndServesThemUnderTheSameCursors(t *testing.T) {
	inCluster(t, Options{SegmentSize: MinSegmentSize}, func(t *testing.T, c *testCluster, a, b, d *node) {
		woken := make(chan Page)
		go func() {
			p, _ := d.Wait(t.Context(), ofBob, time.Minute)
			woken <- p
		}()
		time.Sleep(time.Second)
		sent := b.send(bob, 1)
		wantRecords(t, <-woken, sent...)
		sent = slices.Concat(sent, a.send(bob, 150), d.send(bob, 150))
		d.want(ofBob, sent...) // A standby answers a write only once it can list it.
		sent = append(sent[1:], b.publish(Edited, edited(sent[0]), bob))
		d.ack(qmail.Acked, phone, sent[0], 1)
		b.ack(qmail.OtherVersion, phone, sent[1], 7)
		b.restart()
		c.join(vfs.NewMem())
		c.wantEverywhere(sent...)
		for _, n := range c.nodes {
			n.want(unackedBy(phone), sent[1:]...)
		}
		if _, err := b.Retire(bob, phone); err == nil || !strings.Contains(err.Error(), "active node (node0)") {
			t.Fatalf("a standby retires a device: %v", err)
		}
		_, err := a.Retire(bob, phone)
		must(t, err)
		time.Sleep(time.Second)
		d.want(unackedBy(phone), sent...)
	})
}

func TestWritesGoOnWithinASecondOfAStopAndFiveOfALoss(t *testing.T) {
	inCluster(t, Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
		start := time.Now()
		must(t, a.Close())
		sent := append(b.send(bob, 1), d.send(bob, 1)...)
		equal(t, "a handover within a second", time.Since(start) < time.Second, true)
		a.open()
		lost := b
		if d.active() {
			lost = d
		}
		start = time.Now()
		lost.link.Cut.Store(true)
		r := newRecord(alice)
		for a.try(r) != nil {
			time.Sleep(10 * time.Millisecond)
		}
		equal(t, "a failover within 5 s", time.Since(start) < 5*time.Second, true)
		lost.link.Cut.Store(false)
		c.wantEverywhere(append(sent, r)...)
	})
}

func TestCutOffMemberAcceptsNothingAndAfter15SecondsNeverSaysNoMail(t *testing.T) {
	inCluster(t, Options{MaxTellsPerMailbox: 1}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		sent := a.send(bob, 1)
		a.link.Cut.Store(true)
		start, parked := time.Now(), make(chan error)
		go func() {
			_, err := a.Wait(t.Context(), Query{Mailbox: carol}, time.Hour)
			parked <- err
		}()
		// Neither adds an event, and the second is what decides whether the gate is asked.
		a.failsInTime(toBob(newRecord(alice)))
		a.failsInTime(Publication{Record: newRecord(alice), To: []qmail.Mailbox{carol}, Preview: true})
		b.send(carol, 1)
		wantErr(t, <-parked, errOutOfTouch)
		equal(t, "a poll ended after 15 s", time.Since(start).Round(time.Second) <= 16*time.Second, true)
		_, err := a.Status(carol, phone)
		for _, err := range []error{err, a.Stats().Refusal, a.Read(Query{Mailbox: carol}, new(Page)), a.ReadSince(carol, 0, Limit{}, new(Page))} {
			wantErr(t, err, errOutOfTouch)
		}
		a.want(ofBob, sent...)
		a.link.Cut.Store(false)
		time.Sleep(6 * time.Second)
		must(t, a.Stats().Refusal)
		c.wantEverywhere(sent...)
	})
}

func TestWriteOfUnknownOutcomeEndsUpOnAllNodesOrNone(t *testing.T) {
	inCluster(t, Options{}, func(_ *testing.T, c *testCluster, a, _, _ *node) {
		landed := newRecord(alice)
		a.link.Deaf.Store(true)
		a.failsInTime(toBob(landed))
		a.want(ofBob)
		a.link.Deaf.Store(false)
		time.Sleep(2 * time.Second)
		c.wantEverywhere(a.publish(Repeated, landed, bob))
	})
}

func TestLateForwardCannotUndoAnEdit(t *testing.T) {
	inCluster(t, Options{}, func(_ *testing.T, c *testCluster, a, b, _ *node) {
		first := newRecord(alice)
		b.link.Delay.Store(int64(5 * time.Second))
		b.failsInTime(toBob(first))
		c.wantEverywhere(a.publish(Delivered, edited(first), bob))
	})
}

func TestCursorFromAheadWaitsForTheClusterAndOnlyThenExpires(t *testing.T) {
	inCluster(t, Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		b.link.Cut.Store(true)
		sent := a.send(bob, 2)
		after := Query{Mailbox: bob, After: a.want(ofBob, sent...).Tells[0].Cursor}
		wantErr(t, b.Read(after, new(Page)), ErrCluster)
		b.link.Cut.Store(false)
		equal(t, "expired", b.want(after, sent[1]).CursorExpired, false)
		after.After[9]++
		equal(t, "a cursor of a lost future expired", b.want(after, sent...).CursorExpired, true)
	})
}

func TestOutageDoesNotAgeTells(t *testing.T) {
	inCluster(t, Options{Retention: time.Minute, ReapInterval: time.Second}, func(_ *testing.T, c *testCluster, a, _, _ *node) {
		sent := a.send(bob, 1)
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
	inCluster(t, Options{Retention: time.Minute, ReapInterval: time.Second, SegmentSize: MinSegmentSize}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		a.send(bob, 5)
		b.link.Cut.Store(true)
		a.send(bob, 400)
		time.Sleep(2 * time.Minute)
		if first, _ := c.journal.Bounds(); first < 400 {
			t.Fatalf("the journal begins at %d", first)
		}
		sent := a.send(bob, 2)
		b.link.Cut.Store(false)
		wantErr(t, <-b.failures, replicated.ErrPurged)
		b.restart()
		b.restart()
		c.join(vfs.NewMem())
		c.wantEverywhere(sent...)
		equal(t, "segments", b.Stats().Segments, a.Stats().Segments)
	})
}

func TestDamagedMemberSkipsNothingUntilItRejoinsEmpty(t *testing.T) {
	inCluster(t, Options{SegmentSize: MinSegmentSize}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		sent := a.send(bob, 300)
		f, err := a.opts.FS.OpenReadWrite("data/log/"+a.events.Segments()[1].Name, vfs.WriteCategoryUnspecified)
		must(t, err)
		_, err = f.WriteAt([]byte("garbage"), 20_000)
		must(t, errors.Join(err, f.Close()))
		for range 2 {
			wantErr(t, a.Read(ofBob, new(Page)), errMemberDamaged)
			wantErr(t, a.Read(Query{Mailbox: carol}, new(Page)), errMemberDamaged)
			wantErr(t, a.Stats().Refusal, errMemberDamaged)
			time.Sleep(time.Second)
			equal(t, "the damaged node is active", a.active(), false)
			sent = append(sent, b.send(bob, 1)...)
			must(t, errors.Join(a.Close(), a.opts.FS.RemoveAll("data/index")))
			a.open()
			a.restart() // Now its index lacks the Tell, and no read would meet the damage.
		}
		must(t, errors.Join(a.Close(), a.opts.FS.RemoveAll("data")))
		a.open()
		c.wantEverywhere(sent...)
	})
}

func TestJournalThatLostItsEndTakesNoWriteAndTheSurvivorFoundsAnother(t *testing.T) {
	inCluster(t, Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
		sent := a.send(bob, 1)
		must(t, d.Close())
		sent = append(sent, a.send(bob, 5)...)
		cursor := a.want(ofBob, sent...).Next
		c.journal.Harm(func(entries [][]byte) [][]byte { return entries[:len(entries)-3] })
		a.failsInTime(toBob(newRecord(alice)))
		time.Sleep(replicated.LeaseDuration)
		wantErr(t, b.Stats().Refusal, replicated.ErrShorter)
		must(t, errors.Join(a.Close(), b.Close()))
		_, err := Open(t.Context(), "data", b.opts)
		wantErr(t, err, replicated.ErrShorter)

		again := &testCluster{t: c.t}
		later := again.found(a.opts.FS).send(bob, 1)
		equal(t, "expired", again.join(d.opts.FS).want(Query{Mailbox: bob, After: cursor}, later...).CursorExpired, false)
		again.wantEverywhere(append(sent, later...)...)
	})
}

func TestLostEntryIsReportedAndNeverSteppedOver(t *testing.T) {
	inCluster(t, Options{}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		b.link.Cut.Store(true)
		sent := a.send(bob, 3)
		var hidden []byte
		_, last := c.journal.Bounds()
		swap := func(entries [][]byte) [][]byte {
			hidden, entries[last-2] = entries[last-2], hidden
			return entries
		}
		c.journal.Harm(swap)
		b.link.Cut.Store(false)
		time.Sleep(10 * time.Second)
		b.want(ofBob, sent[0])
		equal(t, "a fault is reported", a.Stats().Cluster.JournalFaults > 0, true)
		c.journal.Harm(swap)
		c.wantEverywhere(sent...)
	})
}

func TestMembersStoreAppendsNothingAloneUntilItLeaves(t *testing.T) {
	inCluster(t, Options{}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		sent := b.send(bob, 1)
		must(t, b.Close())
		alone := Options{FS: b.opts.FS}
		_, err := Open(t.Context(), "data", alone)
		for _, err := range []error{err, Rebuild(t.Context(), "data", alone, false), Repair(t.Context(), "data", alone, nil)} {
			wantErr(t, err, ErrMember)
		}
		must(t, Rebuild(t.Context(), "data", alone, true))
		b.open()
		c.wantEverywhere(sent...)
		must(t, b.Close())

		was, err := Leave("data", alone)
		must(t, err)
		equal(t, "the cluster that it left", was.Name, "test")
		single := openIn(c.t, "data", alone)
		single.want(Query{Mailbox: bob, After: a.want(ofBob, sent...).Next}, single.send(bob, 1)...)
		must(t, single.Close())
		a.send(bob, 50)
		_, err = Open(t.Context(), "data", b.opts)
		wantErr(t, err, replicated.ErrDiverged)
		openIn(c.t, "data", alone)
	})
}

func TestInterruptedFoundingIsFinishedByAnotherCall(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		single := openInMemory(t, Options{SegmentSize: MinSegmentSize})
		sent := single.send(bob, 600)
		single.ack(qmail.Acked, phone, sent[0], 1)
		cursor := single.want(ofBob, sent...).Tells[598].Cursor
		must(t, single.Close())

		c, opts := &testCluster{t: t}, single.opts
		ctx, interrupt := context.WithCancel(t.Context())
		opts.Journal, opts.OnReplay = c.config(new(node)), func(done, _ int64) {
			if done > 100_000 {
				interrupt()
			}
		}
		wantErr(t, Found(ctx, "data", opts, nil), context.Canceled)
		opts.FS = vfs.NewMem()
		_, err := Open(t.Context(), "data", opts)
		wantErr(t, err, replicated.ErrUnfinished)

		c.found(single.opts.FS)
		joined := c.join(opts.FS)
		joined.want(unackedBy(phone), sent[1:]...)
		equal(t, "expired", joined.want(Query{Mailbox: bob, After: cursor}, sent[599]).CursorExpired, false)
	})
}

func TestWritesAreSplitToFitRequestsAndEntries(t *testing.T) {
	inCluster(t, Options{}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		var sent []qmail.Record
		for _, n := range []*node{a, b} {
			var writes []*Write
			for range 4000 {
				sent = append(sent, newRecord(alice))
				writes = append(writes, tellTo(bob, sent[len(sent)-1]))
			}
			n.together(writes...)
			time.Sleep(time.Second)
		}
		equal(t, "the Tells held", c.nodes[2].status().Retained, len(sent))
	})
}

func TestPurgesBlocksAndFeedPositionsHoldOnEveryMember(t *testing.T) {
	inCluster(t, Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
		b.link.Cut.Store(true)
		sent := a.send(bob, 3)
		_, err := a.Purge(t.Context(), Purge{Mailbox: bob}, nil)
		must(t, err)
		d.publish(Delivered, sent[1], bob)
		_, err = d.Block(Block{Sender: alice})
		wantErr(t, err, replicated.ErrStandby)
		_, err = a.Block(Block{Sender: alice})
		must(t, err)
		var last Position
		must(t, a.Feed(t.Context(), Feed{}, func(ev *Event) error { last = ev.Position; return nil }))
		resume := func() error { return b.Feed(t.Context(), Feed{After: last}, func(*Event) error { return nil }) }
		wantErr(t, resume(), ErrCluster)
		b.link.Cut.Store(false)
		must(t, resume())
		must(t, a.Close())
		b.publish(Blocked, newRecord(alice), bob)
		a.open()
		c.wantEverywhere(sent[1])
	})
}

// staleOnce is a journal whose first answer about its bounds is from a server that is behind.
type staleOnce struct {
	replicated.Stream
	answered atomic.Bool
	then     func()
}

func (s *staleOnce) Bounds(ctx context.Context) (first, last replicated.Seq, err error) {
	if first, last, err = s.Stream.Bounds(ctx); err == nil && !s.answered.Swap(true) {
		last -= 3
		s.then()
	}
	return first, last, err
}

func TestStaleAnswerNextToAnOutageDoesNotEndAStart(t *testing.T) {
	for _, outageFirst := range []bool{true, false} {
		inCluster(t, Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
			must(t, errors.Join(d.Close(), b.Close()))
			sent := a.send(bob, 5)
			must(t, a.Close())

			opts := a.opts
			opts.Journal = c.config(a)
			stream := &staleOnce{Stream: a.link, then: func() {
				a.link.Cut.Store(true)
				time.AfterFunc(replicated.LeaseDuration+time.Second, func() { a.link.Cut.Store(false) })
			}}
			if opts.Journal.Stream = stream; outageFirst {
				stream.then()
				stream.then = func() {}
			}
			openIn(t, "data", opts).want(ofBob, sent...)
		})
	}
}
