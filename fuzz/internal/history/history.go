// Package history is users of a cluster who remember all that they were told, and the promises
// that this must keep. It serves for engines in a simulation as for binaries on a network.
package history

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// ErrUnanswered is wrapped by the error of a request to a node that died, or was given up on.
// Unlike a write that was refused, such a write may take effect at any time.
var ErrUnanswered = errors.New("the node did not answer")

// Node is one mailbox's way to one node. Reads are by the device that acks.
type Node interface {
	Tell(qmail.Record) error
	Ack(qmail.Ack) (qmail.AckResult, error)
	Read(after qmail.Cursor) (wire.Page, error)
}

type answer uint8

const (
	accepted answer = iota
	refused
	unanswered
)

// attempt is one Tell. No two have the same bytes, and none is sent twice.
type attempt struct {
	record qmail.Record
	answer answer
}

// User sends Tells to their own mailbox, follows it, and acks. One goroutine may call Write while
// another calls Follow.
type User struct {
	Mailbox qmail.Mailbox

	attempts []attempt // Belongs to Write.

	// These belong to Follow.
	cursor  qmail.Cursor
	seen    []wire.Entry
	acks    map[qmail.Ack]bool // All that were sent, and whether each was accepted.
	expired []qmail.Cursor
}

// Write sends a new Tell, or an edit of one of the latest.
func (u *User) Write(n Node, r *rand.Rand) error {
	var guid qmail.GUID
	count := len(u.attempts)
	binary.BigEndian.PutUint64(guid[:], uint64(count))
	binary.BigEndian.PutUint32(guid[8:], uint32(u.Mailbox.Serial))
	if count > 0 && r.IntN(4) == 0 {
		guid = u.attempts[count-1-r.IntN(min(count, 3))].record.GUID()
	}
	a := attempt{record: qmail.SampleRecord(guid, u.Mailbox, 0)}
	err := n.Tell(a.record)
	if errors.Is(err, ErrUnanswered) {
		a.answer = unanswered
	} else if err != nil {
		a.answer = refused
	}
	u.attempts = append(u.attempts, a)
	return err
}

// Follow reads on from the cursor, whichever node gave it, and now and then acks the last Tell.
func (u *User) Follow(n Node, r *rand.Rand) error {
	listed, err := u.readOn(n)
	if listed == 0 || r.IntN(3) != 0 {
		return err
	}
	ack := ackOf(u.seen[len(u.seen)-1])
	result, err := n.Ack(ack)
	if u.acks == nil {
		u.acks = map[qmail.Ack]bool{}
	}
	u.acks[ack] = u.acks[ack] || err == nil && result == qmail.Acked
	return err
}

func (u *User) readOn(n Node) (listed int, err error) {
	p, err := n.Read(u.cursor)
	if err != nil {
		return 0, err
	}
	if p.CursorExpired {
		u.expired = append(u.expired, u.cursor)
	}
	u.cursor, u.seen = p.Next, append(u.seen, p.Entries...)
	return len(p.Entries), nil
}

func ackOf(e wire.Entry) qmail.Ack { return qmail.Ack{GUID: e.Record.GUID(), Version: e.Version} }

// Check holds the user's history to what the nodes have in the end. They must have come to rest,
// and neither Write nor Follow may be running.
func (u *User) Check(nodes ...Node) error {
	var listings [][]wire.Entry
	for _, n := range nodes {
		all := User{Mailbox: u.Mailbox}
		if err := all.readToTheEnd(n); err != nil {
			return err
		}
		listings = append(listings, all.seen)
	}
	if err := u.readToTheEnd(nodes[0]); err != nil {
		return err
	}
	held := listings[0]
	return errors.Join(
		acceptedTellsSurvive(u, held), onlySentTellsTurnUpAndInOrder(u, held), acceptedAcksSurvive(u, held),
		noCursorExpires(u), noReaderSkips(u, held), nodesListTheSame(u, listings),
	)
}

func (u *User) readToTheEnd(n Node) error {
	for {
		if listed, err := u.readOn(n); listed == 0 || len(u.expired) > 0 {
			return err
		}
	}
}

// Tally counts what users went through, so that a test can tell whether it proved anything.
type Tally struct{ Accepted, Refused, Unanswered, FailedButSeen, Edits, Acks int }

// Add counts a user's history, after Check.
func (t *Tally) Add(u *User) {
	for _, a := range u.attempts {
		*[]*int{accepted: &t.Accepted, refused: &t.Refused, unanswered: &t.Unanswered}[a.answer]++
	}
	numbers := u.numbers()
	for _, e := range u.seen {
		if n, sent := numbers[string(e.Record)]; sent && u.attempts[n].answer != accepted {
			t.FailedButSeen++
		}
		if e.Version > 1 {
			t.Edits++
		}
	}
	for _, taken := range u.acks {
		if taken {
			t.Acks++
		}
	}
}

// numbers finds an attempt by its bytes.
func (u *User) numbers() map[string]int {
	numbers := make(map[string]int, len(u.attempts))
	for n, a := range u.attempts {
		numbers[string(a.record)] = n
	}
	return numbers
}
