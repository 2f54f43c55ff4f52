package journal

// Keys
//
// No entry may hold a key, so the keys lie in a store beside the journal, and each node has a copy.
// The journal orders their changes with the log. Once a change is in that store, the active node
// copies it, and appends an entry that names the store's new state. Every later entry repeats that.
//
//   - A node applies an entry only once its copy has the state that the entry names. So it never
//     gives mail that came after a change to a key from before it, and its lease covers its keys.
//   - The state is appended between two commits. A write names the generation under which its keys
//     were checked, and the ServedLog refuses to decide it under a later one. So no write that was
//     checked before a change lands after it, whichever node checked it.
//   - "There is no such mailbox" takes no write. A node says that only while it IsRecent, and
//     AwaitPeers outlasts that for any node which has not said that it has the change.
//   - Nor does admitting an admin token, which lies with the keys. A node does that while it HasLease, so
//     that a failover locks nobody out, and AwaitLeases outlasts that.

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/internal/binread"
	"github.com/beacon/beacon/log"
)

const (
	// recentAge is the age of its lease up to which a node vouches for what it lacks.
	recentAge = 3 * time.Second
	// logKeysTimeout outlasts a failover, and the copying of a change.
	logKeysTimeout   = 30 * time.Second
	peerPollInterval = 2 * time.Millisecond
)

// Keys is a node's copy of the cluster's keys.
type Keys interface {
	// Attach is called by New, and gives the copy its node.
	Attach(*Node)
	// Reach returns once the copy has all changes up to a state. It may have later ones too.
	Reach(context.Context, KeyState) error
}

// KeyRevision numbers the changes in the store of keys. The first is 1.
type KeyRevision uint64

// KeyState describes the store of keys at one moment.
type KeyState struct {
	Revision  KeyRevision `json:"revision"`
	Mailboxes uint64      `json:"mailboxes"` // The removed ones included, so a store with fewer has lost some.
	Refills   uint64      `json:"refills"`   // How often it has been filled again after a loss.
}

// Generation grows with each KeyState that is logged. It is never zero.
type Generation uint64

// Generation is that of the state.
func (k KeyState) Generation() Generation { return Generation(1 + uint64(k.Revision) + k.Refills) }

// Includes reports whether keys in this state have all changes of another.
func (k KeyState) Includes(other KeyState) bool {
	return k.Revision >= other.Revision && k.Refills >= other.Refills
}

// ErrNotUpgraded refuses what a journal in the first format cannot hold.
var ErrNotUpgraded = errors.New("some members of the cluster still run an older version")

// Generation is the latest that the journal has logged and the node's keys have reached. It takes no lock.
func (n *Node) Generation() Generation { return Generation(n.generation.Load()) }

// LoggedKeys is the state of the keys as of the last entry that the node has applied.
func (n *Node) LoggedKeys() KeyState { return n.current().tip.facts.Keys }

// IsRecent reports whether the node has every logged change of keys for which AwaitPeers has returned.
func (n *Node) IsRecent() bool { return n.lease.isYoungerThan(recentAge) }

// Sync returns once the node has all that was committed before the call.
func (n *Node) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, logKeysTimeout)
	defer cancel()
	_, err := n.onActive(ctx, request{subject: aboutLog}, n.Confirm)
	return err
}

// LogKeys returns once the journal has a state of the keys or a later one, and this node has applied it.
func (n *Node) LogKeys(ctx context.Context, state KeyState) error {
	if !n.Upgraded() {
		return ErrNotUpgraded
	}
	ctx, cancel := context.WithTimeout(ctx, logKeysTimeout)
	defer cancel()
	here := func(ctx context.Context) error { return n.appendKeys(ctx, state) }
	reply, err := n.onActive(ctx, request{subject: aboutKeys, body: state.append(nil)}, here)
	if err != nil {
		return err
	}
	return errorIn(reply)
}

// onActive has the active node serve a request that can be repeated. If that is this one, it calls here.
func (n *Node) onActive(ctx context.Context, req request, here func(context.Context) error) ([]byte, error) {
	for {
		reply, err := n.forward(ctx, req)
		if errors.Is(err, ErrActive) {
			err = here(ctx)
			if n.Active() {
				return nil, err
			}
		}
		if err == nil {
			return reply, nil
		}
		if !sleep(ctx, retryPause) {
			return nil, err
		}
	}
}

// AwaitPeers returns once every other member has the keys that this one has, or is no longer recent.
func (n *Node) AwaitPeers(ctx context.Context) error { return n.awaitMembers(ctx, recentAge) }

// AwaitLeases returns once every other member has the keys that this one has, or has no lease.
func (n *Node) AwaitLeases(ctx context.Context) error { return n.awaitMembers(ctx, LeaseDuration) }

func (n *Node) awaitMembers(ctx context.Context, limit time.Duration) error {
	goal := n.Generation()
	began := time.Now()
	for time.Since(began) < limit && !n.allMembersHave(goal) {
		if !sleep(ctx, peerPollInterval) {
			return ctx.Err()
		}
	}
	return nil
}

// allMembersHave reports whether each other member has said that it has a generation, or that it has
// stopped. One that is not heard may be in touch with the active node all the same.
func (n *Node) allMembersHave(goal Generation) bool {
	hasList := n.listedMembers().seq >= n.current().tip.facts.MembersAt
	isSettled := func(p peer) bool { return p.note.Stopped || p.note.Keys >= goal }
	settled := append(namesOf(n.peers.notes(isSettled)), n.config.Node)
	return hasList && !slices.ContainsFunc(n.knownMembers(), func(name string) bool { return !slices.Contains(settled, name) })
}

func (n *Node) reachKeys(ctx context.Context, state KeyState) error {
	if n.config.Keys == nil {
		return nil
	}
	if err := n.config.Keys.Reach(ctx, state); err != nil {
		return fmt.Errorf("this node cannot get the cluster's keys: %w", err)
	}
	return nil
}

func (n *Node) serveKeys(ctx context.Context, body []byte) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(n.running, cancel)
	defer stopWatching()

	r := binread.New(body)
	state := readKeyState(&r)
	if !r.Done() {
		return errors.New("a state of the keys is malformed")
	}
	return n.appendKeys(ctx, state)
}

var errKeysLost = errors.New("the cluster's store of keys lost some of them meanwhile")

// appendKeys is the active node's part of LogKeys.
func (n *Node) appendKeys(ctx context.Context, state KeyState) error {
	if n.LoggedKeys().Includes(state) {
		return nil
	}
	if err := n.reachKeys(ctx, state); err != nil {
		return err
	}
	compose := func(after tip) (Entry, error) {
		e := after.next(Written, n.id, log.Piece{})
		logged := e.Keys
		hasShrunk := state.Refills == logged.Refills && state.Mailboxes < logged.Mailboxes
		switch {
		case logged.Includes(state): // Another change has overtaken this one.
		case !state.Includes(logged), hasShrunk:
			return e, errKeysLost
		default:
			e.Keys = state
		}
		return e, nil
	}
	var err error
	n.served.BetweenCommits(func() {
		err = withGrace(ctx, func(ctx context.Context) error { return n.appendNext(ctx, compose, nil) })
	})
	n.broadcast()
	return err
}

func (k KeyState) append(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(k.Revision))
	b = binary.AppendUvarint(b, k.Mailboxes)
	return binary.AppendUvarint(b, k.Refills)
}

func readKeyState(r *binread.Reader) KeyState {
	var k KeyState
	k.Revision = KeyRevision(r.Uvarint())
	k.Mailboxes = r.Uvarint()
	k.Refills = r.Uvarint()
	return k
}
