package member

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/internal/commit"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

var (
	purgeAlice   = engine.Purge{AllMailboxes: true, Sender: &Alice}
	unpurgeAlice = engine.Unpurge{AllMailboxes: true, Sender: &Alice}
)

// flood sends a record to Bob and to 254 other mailboxes.
func (n *node) flood(r qmail.Record) qmail.Record {
	p := ToBob(r)
	for i := range qmail.Serial(254) {
		p.To = append(p.To, qmail.Mailbox{Serial: 100 + i})
	}
	_, err := n.Publish(p)
	Must(n.T, err)
	return r
}

func TestStandbysPurgeAllMailboxesAndUnpurgeThem(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
		flood := []qmail.Record{a.flood(NewRecord(Alice)), a.flood(NewRecord(Alice)), a.flood(NewRecord(Alice))}
		kept := []qmail.Record{a.WantPublish(engine.Delivered, NewRecord(Carol), Bob)}
		Equal(t, "the purge", b.MustPurge(purgeAlice), engine.PurgeResult{Tells: 3 * 255, Mailboxes: 255})
		Equal(t, "the requests that it took", b.Stats().Cluster.Forwards, 3)
		c.wantEverywhere(kept...)

		kept = append(kept, a.WantPublish(engine.Delivered, flood[1], Bob))
		a.MustBlock(engine.Block{Sender: Alice})
		got := d.MustUnpurge(unpurgeAlice)
		Equal(t, "the unpurge's Tells, mailboxes and held ones", [3]int{got.Tells, got.Mailboxes, got.Held}, [3]int{3*255 - 1, 255, 1})
		all := slices.Concat(kept, flood[:1], flood[2:])
		d.Want(OfBob, all...)

		Must(t, a.Close())
		c.nodes = c.nodes[1:]
		c.join(newDisk())
		b.Restart()
		c.wantEverywhere(all...)
		for _, n := range c.nodes {
			n.WantSound()
			Equal(t, "the count of all Tells", n.Stats().Tells, 3*255+1)
		}
	})
}

func TestUnpurgeOnAStandbySeesAPurgeThatHasYetToReachIt(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		sent := a.Send(Bob, 3)
		b.link.Cut.Store(true)
		a.MustPurge(purgeAlice)
		_, err := b.Unpurge(t.Context(), unpurgeAlice, nil)
		WantErr(t, err, commit.ErrCluster)

		b.link.Cut.Store(false)
		Equal(t, "the Tells brought back", b.MustUnpurge(unpurgeAlice).Tells, 3)
		c.wantEverywhere(sent...)
	})
}

func TestFullDiskStopsAnUnpurgeAndNoPurge(t *testing.T) {
	inCluster(t, engine.Options{ManualUpkeep: true, MinFreeDisk: 1 << 30}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		a.flood(NewRecord(Alice))
		for _, n := range c.nodes {
			n.Opts.FS.(*sizedDisk).free.Store(1 << 29)
			n.member.parts.Dir.Space.Check()
		}
		time.Sleep(2 * time.Second)
		Equal(t, "the Tells purged", b.MustPurge(purgeAlice).Tells, 255)
		_, err := b.Unpurge(t.Context(), unpurgeAlice, nil)
		WantErr(t, err, engine.ErrDisk)
	})
}

func TestUnpurgeOfLargeRecordsFitsTheRequestsToTheActiveNode(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		const tells = 300
		for range tells {
			a.WantPublish(engine.Delivered, largest(NewRecord(Alice)), Bob)
		}
		a.MustPurge(purgeAlice)
		Equal(t, "the Tells brought back", b.MustUnpurge(unpurgeAlice).Tells, tells)
	})
}

// largest gives a sample record as many files as its manifest can have.
func largest(r qmail.Record) qmail.Record {
	const fileCountAt, manifestLengthAt = 52, 54
	const length = qmail.MaxFiles * qmail.FileEntrySize
	start := len(r) - r.ManifestLength()
	r = append(r[:start:start], bytes.Repeat(r[start:start+qmail.FileEntrySize], qmail.MaxFiles)...)
	r[fileCountAt] = qmail.MaxFiles
	r[manifestLengthAt], r[manifestLengthAt+1] = length>>8, length&0xff
	return r
}

// withoutBulkChanges has a node's notes look like those of a version that takes no change of many mailboxes.
type withoutBulkChanges struct{ journal.Stream }

func (s withoutBulkChanges) Broadcast(note []byte) {
	s.Stream.Broadcast(bytes.Replace(note, []byte(`"bulk_changes"`), []byte(`"unknown"`), 1))
}

func TestPurgesShareNoCommitWhileAnOlderStandbyRuns(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
		c.restartBehind(d, func(s journal.Stream) journal.Stream { return withoutBulkChanges{s} })
		time.Sleep(time.Second)
		a.flood(NewRecord(Alice))
		Equal(t, "the purge", b.MustPurge(purgeAlice), engine.PurgeResult{Tells: 255, Mailboxes: 255})
		Equal(t, "the requests that it took", b.Stats().Cluster.Forwards, 255)
		c.wantEverywhere()
	})
}

func TestOlderActiveNodeIsNamedForAChangeThatItCannotTake(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
		Must(t, errors.Join(b.Close(), d.Close()))
		c.restartBehind(a, func(s journal.Stream) journal.Stream { return withoutBulkChanges{s} })
		b.Open()
		time.Sleep(time.Second)
		a.flood(NewRecord(Alice))

		_, err := b.Purge(t.Context(), purgeAlice, nil)
		WantErr(t, err, commit.ErrOlderActive)
		Equal(t, "the Tells purged from one mailbox", b.MustPurge(engine.Purge{Mailbox: Bob}).Tells, 1)
		_, err = b.Unpurge(t.Context(), unpurgeAlice, nil)
		WantErr(t, err, commit.ErrOlderActive)
	})
}
