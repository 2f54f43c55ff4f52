package member

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/internal/commit"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func manyBlocks(count int) (blocks []engine.Block) {
	for i := range qmail.Serial(count) {
		blocks = append(blocks, engine.Block{Sender: qmail.Mailbox{Serial: 100 + i}, To: &Bob})
	}
	return blocks
}

// restartBehind starts a node again, with something between it and the journal.
func (c *testCluster) restartBehind(n *node, wrap func(journal.Stream) journal.Stream) {
	Must(c.t, n.Close())
	config := n.member.config
	config.Stream = wrap(config.Stream)
	n.Opts.Journal = func(parts *commit.Parts) commit.Journal {
		n.member = Journal(config)(parts).(*member)
		return n.member
	}
	n.Open()
}

func TestStandbyMakesTheOperatorsChangesAndShowsThemAtOnce(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		sent := a.Send(Bob, 300) // More than one event of a purge holds.
		a.WantAck(qmail.Acked, Phone, sent[0], 1)
		a.WantAck(qmail.Acked, Phone, sent[1], 1)
		acks, err := b.Retire(Bob, Phone)
		Must(t, err)
		Equal(t, "the acks forgotten", acks, 2)
		b.Want(UnackedBy(Phone), sent...)

		forBob := engine.Block{Sender: Carol, To: &Bob}
		Equal(t, "the blocks added", b.MustBlock(forBob, forBob, engine.Block{Sender: Carol}), 2)
		Equal(t, "the blocks removed", b.MustUnblock(engine.Block{Sender: Carol}, engine.Block{Sender: Alice}), 1)
		b.WantBlocks(forBob)
		_, err = b.Block(manyBlocks(engine.MaxBlocks)...)
		WantErr(t, err, engine.ErrTooManyBlocks)
		_, err = b.Unblock(manyBlocks(100_000)...)
		WantErr(t, err, errLargeChange)

		Equal(t, "the purge", b.MustPurge(engine.Purge{Mailbox: Bob}), engine.PurgeResult{Tells: 300, Mailboxes: 1})
		b.Want(OfBob)
		Equal(t, "the node that was asked is active", b.active(), false)
		c.wantEverywhere()
	})
}

func TestPurgeOnAStandbyTakesTheTellsThatHaveYetToReachIt(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		b.link.Cut.Store(true)
		a.Send(Bob, 3)
		_, err := b.Purge(t.Context(), engine.Purge{Mailbox: Bob}, nil)
		WantErr(t, err, commit.ErrCluster)

		b.link.Cut.Store(false)
		Equal(t, "the Tells purged", b.MustPurge(engine.Purge{Mailbox: Bob}).Tells, 3)
		c.wantEverywhere()
	})
}

func TestChangeWaitsForTheNextActiveNode(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, d *node) {
		Must(t, errors.Join(d.Close(), a.Close()))
		Equal(t, "the blocks added", b.MustBlock(engine.Block{Sender: Carol}), 1)
	})
}

// losesReplies delivers requests, and then fails while its flag is set.
type losesReplies struct {
	journal.Stream
	losing *atomic.Bool
}

func (s losesReplies) Ask(ctx context.Context, to journal.NodeID, request []byte) ([]byte, error) {
	reply, err := s.Stream.Ask(ctx, to, request)
	if s.losing.Load() {
		return nil, errors.New("the reply was lost")
	}
	return reply, err
}

func TestChangeWhoseReplyIsLostIsDecidedOnce(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		var losing atomic.Bool
		c.restartBehind(b, func(s journal.Stream) journal.Stream { return losesReplies{s, &losing} })
		losing.Store(true)
		_, err := b.Retire(Bob, Phone)
		WantErr(t, err, commit.ErrCluster)
		Equal(t, "the retirements", len(a.EventsOf(engine.RetirementEvent)), 1)
	})
}

func TestNodeThatWasReplacedRefusesNoChangeByItsOldState(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, _, _ *node) {
		a.link.Cut.Store(true)
		_, err := a.Block(manyBlocks(engine.MaxBlocks + 1)...)
		WantErr(t, err, commit.ErrCluster)
	})
}

// olderNotes hides from the other nodes that this one takes the operator's changes.
type olderNotes struct{ journal.Stream }

func (s olderNotes) Broadcast(note []byte) {
	s.Stream.Broadcast(bytes.Replace(note, []byte(`"format"`), []byte(`"unknown"`), 1))
}

func TestStandbyOfAnOlderActiveNodeNamesItAtOnce(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, d *node) {
		Must(t, errors.Join(b.Close(), d.Close()))
		c.restartBehind(a, func(s journal.Stream) journal.Stream { return olderNotes{s} })
		b.Open()
		time.Sleep(time.Second)

		began := time.Now()
		_, err := b.Block(engine.Block{Sender: Carol})
		WantErr(t, err, commit.ErrOlderActive)
		WantErr(t, b.SetRetention(time.Hour), commit.ErrOlderActive)
		Equal(t, "the error names the node", strings.Contains(err.Error(), a.member.config.Node), true)
		Below(t, "the wait", time.Since(began), time.Second)
	})
}
