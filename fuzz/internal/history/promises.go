package history

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func byGUID(held []wire.Entry) map[qmail.GUID]wire.Entry {
	found := make(map[qmail.GUID]wire.Entry, len(held))
	for _, e := range held {
		found[e.Record.GUID()] = e
	}
	return found
}

// acceptedTellsSurvive lets only a later edit, or one that got no answer, take a Tell's place.
func acceptedTellsSurvive(u *User, held []wire.Entry) error {
	found, numbers := byGUID(held), u.numbers()
	for n, a := range u.attempts {
		e, ok := found[a.record.GUID()]
		if kept := numbers[string(e.Record)]; a.answer == accepted && (!ok || kept < n && u.attempts[kept].answer != unanswered) {
			return fmt.Errorf("accepted Tells survive, but %s has lost Tell %d of %d", u.Mailbox, n, len(u.attempts))
		}
	}
	return nil
}

// onlySentTellsTurnUpAndInOrder lets no Tell that was answered come after a later one that was accepted.
func onlySentTellsTurnUpAndInOrder(u *User, held []wire.Entry) error {
	numbers := u.numbers()
	if len(byGUID(held)) != len(held) {
		return fmt.Errorf("a GUID is held once, but %s lists one twice", u.Mailbox)
	}
	for _, listing := range [][]wire.Entry{held, u.seen} {
		latest := -1
		for _, e := range listing {
			switch n, sent := numbers[string(e.Record)]; {
			case !sent:
				return fmt.Errorf("only what was sent turns up, but %s lists %v", u.Mailbox, e.Record)
			case n <= latest && u.attempts[n].answer != unanswered:
				return fmt.Errorf("the order is kept, but %s lists Tell %d after Tell %d", u.Mailbox, n, latest)
			case u.attempts[n].answer == accepted:
				latest = n
			}
		}
	}
	return nil
}

func acceptedAcksSurvive(u *User, held []wire.Entry) error {
	for _, e := range held {
		if taken, sent := u.acks[ackOf(e)]; taken && !e.Acked || e.Acked && !sent {
			return fmt.Errorf("accepted acks survive and no other turns up, but %s has acked=%t at %s", u.Mailbox, e.Acked, e.Cursor)
		}
	}
	return nil
}

func noCursorExpires(u *User) error {
	if len(u.expired) > 0 {
		return fmt.Errorf("a cursor is good on every node, but %s of %s expired", u.expired[0], u.Mailbox)
	}
	return nil
}

// noReaderSkips also finds a Tell that was shown and then taken back.
func noReaderSkips(u *User, held []wire.Entry) error {
	found, seen := byGUID(held), byGUID(u.seen)
	for guid, e := range found {
		if !sameTell(e, seen[guid]) {
			return fmt.Errorf("no reader skips, but that of %s never got the Tell at %s", u.Mailbox, e.Cursor)
		}
	}
	for guid, e := range seen {
		if _, ok := found[guid]; !ok {
			return fmt.Errorf("what a reader got is committed, but %s has lost the Tell at %s", u.Mailbox, e.Cursor)
		}
	}
	return nil
}

func sameTell(a, b wire.Entry) bool {
	return a.Cursor == b.Cursor && a.Version == b.Version && a.Published.Equal(b.Published) && bytes.Equal(a.Record, b.Record)
}

func nodesListTheSame(u *User, listings [][]wire.Entry) error {
	for i, listing := range listings {
		if !slices.EqualFunc(listing, listings[0], func(a, b wire.Entry) bool { return sameTell(a, b) && a.Acked == b.Acked }) {
			return fmt.Errorf("all nodes list the same, but for %s node 1 has %d Tells and node %d has %d, or others", u.Mailbox, len(listings[0]), i+1, len(listing))
		}
	}
	return nil
}
