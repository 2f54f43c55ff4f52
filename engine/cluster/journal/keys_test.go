package journal_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
)

var errNoKeys = errors.New("the store of keys does not answer")

// keyCopy is a journal.Keys that only remembers how far it has come.
type keyCopy struct {
	mu      sync.Mutex
	reached journal.KeyState
	err     error
}

func (k *keyCopy) Attach(*journal.Node) {}

func (k *keyCopy) Reach(_ context.Context, state journal.KeyState) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.err == nil && state.Includes(k.reached) {
		k.reached = state
	}
	return k.err
}

func (k *keyCopy) failWith(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.err = err
}

func (k *keyCopy) state() journal.KeyState {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.reached
}

func keysAt(revision journal.KeyRevision) journal.KeyState {
	return journal.KeyState{Revision: revision, Mailboxes: uint64(revision)}
}

// changeKeys does the journal's part of an operator's change.
func (n *node) changeKeys(state journal.KeyState) {
	n.t.Helper()
	must(n.t, n.LogKeys(n.t.Context(), state))
	must(n.t, n.AwaitPeers(n.t.Context()))
}

func TestChangeOfKeysOnAnyNodeEndsAsSoonAsAllHaveIt(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, _, _ *node) {
		c.join()
		time.Sleep(time.Second)
		for i, changer := range c.nodes {
			state := keysAt(journal.KeyRevision(i + 1))
			began := time.Now()
			changer.changeKeys(state)
			equal(t, "it took under 100 ms", time.Since(began) < 100*time.Millisecond, true)
			for _, n := range c.nodes {
				equal(t, "the keys", n.keys.state(), state)
				equal(t, "the generation", n.Generation(), state.Generation())
			}
		}
		equal(t, "the keys of a new node", c.join().keys.state(), keysAt(3))
	})
}

func TestNodeThatMissedAChangeOfKeysIsNotRecentWhenThatEnds(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, _ *cluster, active, standby *node) {
		standby.link.Cut.Store(true)
		equal(t, "it is recent before", standby.IsRecent(), true)
		active.changeKeys(keysAt(1))
		equal(t, "it is recent", standby.IsRecent(), false)

		standby.link.Cut.Store(false)
		time.Sleep(2 * journal.WriteTimeout)
		equal(t, "it is recent again", standby.IsRecent(), true)
		equal(t, "its keys", standby.keys.state(), keysAt(1))
	})
}

func TestNodeThatMissedAChangeOfKeysHasNoLeaseOnceThoseWereAwaited(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, _ *cluster, active, standby *node) {
		standby.link.Cut.Store(true)
		active.changeKeys(keysAt(1))
		equal(t, "it has its lease after AwaitPeers", standby.HasLease(), true)
		must(t, active.AwaitLeases(t.Context()))
		equal(t, "it has its lease after AwaitLeases", standby.HasLease(), false)
	})
}

func TestNodeThatCannotGetTheKeysAppliesNothingAfterThem(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
		active.commit("one")
		c.wantLogs("one")
		standby.keys.failWith(errNoKeys)
		active.changeKeys(keysAt(1))
		active.commit("two")
		time.Sleep(journal.LeaseDuration)
		equal(t, "the standby's log", standby.replica.text(), "one")
		standby.wantLease(false)
		wantErr(t, standby.Status().Trouble, errNoKeys)

		late := c.newNode("")
		late.keys.failWith(errNoKeys)
		wantErr(t, late.download(timeout(t, time.Minute), false), context.DeadlineExceeded)
		equal(t, "the log of a new node", late.replica.text(), "")

		standby.keys.failWith(nil)
		c.wantLogs("onetwo")
	})
}

func TestLoggedKeysNeverGoBackOrShrinkWithoutARefill(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, _ *cluster, active, standby *node) {
		active.changeKeys(keysAt(5))
		standby.changeKeys(keysAt(4))
		wantErrText(t, standby.LogKeys(t.Context(), journal.KeyState{Revision: 6, Mailboxes: 1}), "lost some")
		equal(t, "the logged keys", active.LoggedKeys(), keysAt(5))

		refilled := journal.KeyState{Revision: 6, Mailboxes: 1, Refills: 1}
		standby.changeKeys(refilled)
		wantErrText(t, active.LogKeys(t.Context(), keysAt(7)), "lost some")
		equal(t, "the logged keys", active.LoggedKeys(), refilled)
	})
}
