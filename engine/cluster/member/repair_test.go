package member

import (
	"context"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

var smallSegments = engine.Options{SegmentSize: engine.MinSegmentSize}

// Places in a segment's file.
const (
	inFirstHeader  = 20
	inSecondHeader = 4096 + 20
	inARecord      = 20_000
)

// verifyStopped opens a stopped node's store as the verbs do.
func (n *node) verifyStopped() engine.Verification {
	n.T.Helper()
	stopped := n.stopped()
	defer stopped.Close()
	found, err := stopped.Verify(n.T.Context(), nil)
	Must(n.T, err)
	return found
}

func (n *node) repair() {
	n.T.Helper()
	damage := n.verifyStopped().Damage
	Above(n.T, "the spans of damage", len(damage), 0)
	Must(n.T, engine.Repair(n.T.Context(), "data", engine.Options{FS: n.Opts.FS}, damage))
}

func TestDamageThatCostsNoRecordDisablesNoMemberAndNoFounder(t *testing.T) {
	inCluster(t, smallSegments, func(t *testing.T, c *testCluster, a, _, _ *node) {
		sent := a.Send(Bob, 300)
		a.Overwrite(a.Segments()[1], inFirstHeader, []byte("garbage"))
		a.Rebuild()
		found, err := a.Verify(t.Context(), nil)
		Must(t, err)
		Equal(t, "the spans of damage", len(found.Damage), 1)
		Must(t, a.Stats().Refusal)
		c.wantEverywhere(append(sent, a.Send(Bob, 1)...)...)

		Must(t, a.Close())
		other := &testCluster{t: t}
		other.found(a.Opts.FS)
		Equal(t, "the Tells in the new cluster", other.join(newDisk()).BobsStatus().Retained, 301)
	})
}

func TestMemberWhoseDamageIsGoneServesAllAgainAfterARestart(t *testing.T) {
	inCluster(t, smallSegments, func(t *testing.T, c *testCluster, a, _, _ *node) {
		sent := a.Send(Bob, 300)
		segment := "data/" + a.Segments()[1].Path
		Must(t, a.Close())
		Must(t, a.Opts.FS.Rename(segment, "aside"))
		Must(t, engine.Rebuild(t.Context(), "data", a.Opts, true)) // This index lacks the segment's Tells.
		a.Open()
		WantErr(t, a.Stats().Refusal, errDamaged)

		Must(t, a.Close())
		Must(t, a.Opts.FS.Rename("aside", segment))
		a.Open()
		c.wantEverywhere(sent...)
	})
}

func TestRepairedMemberFetchesItsLogAgainAndKeepsTheCursors(t *testing.T) {
	for name, harm := range map[string]func(*node, []engine.File){
		"a record":  func(n *node, segments []engine.File) { n.Overwrite(segments[1], inARecord, []byte("garbage")) },
		"a segment": func(n *node, segments []engine.File) { Must(n.T, n.Opts.FS.Remove("data/"+segments[1].Path)) },
		"the last segment's headers": func(n *node, segments []engine.File) {
			n.Overwrite(segments[len(segments)-1], inFirstHeader, []byte("garbage"))
			n.Overwrite(segments[len(segments)-1], inSecondHeader, []byte("garbage"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, smallSegments, func(t *testing.T, c *testCluster, a, b, _ *node) {
				sent := b.Send(Bob, 400)
				cursor := b.Want(OfBob, sent...).Next
				segments := b.Segments()
				Must(t, b.Close())
				harm(b, segments)
				b.repair()
				sent = append(sent, a.Send(Bob, 1)...)
				b.Open()
				b.WantSound()
				Equal(t, "the cursor's expiry", hasExpired(b.Beacon, cursor), false)
				Equal(t, "the membership", b.member.parts.Dir.Membership(), a.member.parts.Dir.Membership())
				b.Restart()
				c.wantEverywhere(sent...)
			})
		})
	}
}

func TestRepairKeepsTheLogUnlessTheJournalCanReplaceIt(t *testing.T) {
	for name, harm := range map[string]func([][]byte) [][]byte{
		"a lost end": func(entries [][]byte) [][]byte { return entries[:100] },
		"a gap": func(entries [][]byte) [][]byte {
			entries[5] = nil
			return entries
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, smallSegments, func(t *testing.T, c *testCluster, _, b, _ *node) {
				b.Send(Bob, 300)
				b.Overwrite(b.Segments()[1], inARecord, []byte("garbage"))
				for _, n := range c.nodes {
					Must(t, n.Close())
				}
				b.repair()
				events := b.verifyStopped().Events
				c.journal.Harm(harm)
				ctx, cancel := context.WithTimeout(t.Context(), 2*journal.LeaseDuration)
				defer cancel()
				_, err := engine.Open(ctx, "data", b.Opts)
				Equal(t, "the start failed", err != nil, true)
				Equal(t, "the good events", b.verifyStopped().Events, events)
			})
		})
	}
}

// stopAndRebuild returns the cursor of a Tell that was sent before.
func (n *node) stopAndRebuild() qmail.Cursor {
	cursor := n.Want(OfBob, n.Send(Bob, 1)...).Next
	Must(n.T, n.Close())
	Must(n.T, engine.Rebuild(n.T.Context(), "data", n.Opts, false))
	return cursor
}

func TestRebuildOfAMemberExpiresTheCursorsOnAllNodesOnce(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
		cursor := b.stopAndRebuild()
		woken := make(chan engine.Page)
		go func() {
			page, _ := d.Wait(t.Context(), engine.Query{Mailbox: Bob, After: cursor}, time.Hour)
			woken <- page
		}()
		time.Sleep(time.Second)
		began := time.Now()
		b.Open()
		Equal(t, "the parked poll's next cursor", (<-woken).Next, cursor)
		Below(t, "the poll's wait", time.Since(began), time.Minute)
		for _, n := range c.nodes {
			Equal(t, "the cursor's expiry", hasExpired(n.Beacon, cursor), true)
		}
		b.Restart()
		Equal(t, "the resets", len(a.EventsOf(engine.ResetEvent)), 1)
	})
}

func TestRebuiltMemberTriesAgainToExpireTheCursors(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		cursor := b.Want(OfBob, b.Send(Bob, 1)...).Next
		b.link.Cut.Store(true)
		Must(t, b.member.parts.Dir.ChangeMembership(func(m *Membership) { m.Rebuilt = true })) // As if its start had failed to.
		time.Sleep(2 * engine.DefaultReapInterval)
		Equal(t, "the cursor's expiry", hasExpired(a.Beacon, cursor), false)
		b.link.Cut.Store(false)
		time.Sleep(2 * engine.DefaultReapInterval)
		Equal(t, "the cursor's expiry", hasExpired(a.Beacon, cursor), true)
	})
}

func TestRebuiltMemberThatLeavesExpiresItsCursors(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, _, b, _ *node) {
		cursor := b.stopAndRebuild()
		b.leave()
		Equal(t, "the cursor's expiry", hasExpired(OpenIn(t, "data", engine.Options{FS: b.Opts.FS}), cursor), true)
	})
}
