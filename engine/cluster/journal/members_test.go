package journal_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
)

func (c *cluster) wantMembers(names string) {
	c.t.Helper()
	time.Sleep(3 * journal.NoteInterval)
	_, members, err := journal.ReadFacts(c.t.Context(), c.journal.Link())
	must(c.t, err)
	equal(c.t, "the members", fmt.Sprint(members), names)
}

func TestMemberThatIsDownIsRememberedUntilItIsRemoved(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, first, second *node) {
		c.wantMembers("[node0 node1]")
		second.Stop()
		first.Stop()
		third := c.join()
		c.wantMembers("[node0 node1 node2]")
		equal(t, "the members that a node counts", third.Status().Members, 3)

		wantErrText(t, journal.RemoveMember(t.Context(), c.journal.Link(), "node2"), "is running")
		must(t, journal.RemoveMember(t.Context(), c.journal.Link(), "node0"))
		c.wantMembers("[node1 node2]")
	})
}

func TestListOfMembersOutlivesAPurge(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
		c.wantMembers("[node0 node1]")
		standby.Stop()
		active.commit("one", "two")
		listedAt := c.entry(c.last()).MembersAt
		active.replica.keepFrom(3)
		time.Sleep(time.Minute)
		equal(t, "the first list is purged", c.first() > listedAt, true)

		active.Stop()
		c.join()
		c.wantMembers("[node0 node1 node2]")
	})
}

// foundInFirstFormat founds the journal as the versions did that knew no other.
func (c *cluster) foundInFirstFormat() {
	e := journal.Entry{Facts: journal.Facts{Format: journal.FirstFormat}, Kind: journal.Resigned, Seq: 1}
	must(c.t, c.journal.Link().Append(c.t.Context(), 0, e.Encode()))
}

// hearOldNode sends the note of a node that knows only the first format.
func (c *cluster) hearOldNode(name string) {
	note, err := json.Marshal(journal.Note{ID: 1, Name: name})
	must(c.t, err)
	c.journal.Link().Broadcast(note)
}

func TestJournalKeepsItsFormatUntilEveryMemberIsUpgraded(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.foundInFirstFormat()
		active := c.join()
		c.hearOldNode("node1") // It is then stopped, and stays down for long.
		time.Sleep(time.Hour)
		active.commit("one")
		wantErr(t, active.LogKeys(t.Context(), keysAt(1)), journal.ErrNotUpgraded)
		equal(t, "the format", c.entry(c.last()).Format, journal.FirstFormat)
		equal(t, "the awaited members", fmt.Sprint(active.Status().Awaited), "[node1]")

		c.join()
		c.wantMembers("[node0 node1]")
		active.commit("two")
		equal(t, "the format", c.entry(c.last()).Format, journal.CurrentFormat)
		c.join()
		c.wantLogs("onetwo")
	})
}

func TestOldMemberIsAwaitedAlsoByANodeThatNeverHeardIt(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.foundInFirstFormat()
		first := c.join()
		c.hearOldNode("old")
		second := c.join()
		time.Sleep(time.Second)
		first.Stop()
		time.Sleep(time.Minute)
		c.wantActive(second)
		equal(t, "the format", c.entry(c.last()).Format, journal.FirstFormat)
	})
}

func TestOldMemberThatIsRemovedHoldsNoUpgradeBack(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.foundInFirstFormat()
		c.join()
		c.join()
		c.hearOldNode("gone")
		time.Sleep(time.Minute)
		must(t, journal.RemoveMember(t.Context(), c.journal.Link(), "gone"))
		c.wantMembers("[node0 node1]")
	})
}
