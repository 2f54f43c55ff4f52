package engine

import (
	"context"
	"encoding/binary"
	"time"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
)

// cursorWait is how long the entry behind a cursor from another node is given to arrive by itself.
const cursorWait = 25 * time.Millisecond

// Behind reports whether a cursor lies past the end of a member's log, so that Read would wait for
// the cluster. A caller that must not wait has CatchUp called elsewhere, and sets Query.CaughtUp.
// A single beacon is never behind.
func (e *Engine) Behind(c qmail.Cursor) bool {
	return e.member != nil && c[0] == cursorFormat && qmail.RAIDA(c[1]) == e.dir.raida && offsetOf(c) >= e.events.End()
}

func offsetOf(c qmail.Cursor) Offset { return Offset(binary.BigEndian.Uint64(c[8:])) }

// CatchUp returns once the engine has all that any node had when the cursor was handed out. If it is
// Behind even then, the cursor is from a lost history.
func (e *Engine) CatchUp(c qmail.Cursor) error {
	if !e.Behind(c) {
		return nil
	}
	return e.catchUpTo(offsetOf(c))
}

func (e *Engine) catchUpTo(at Offset) error {
	ctx, cancel := context.WithTimeout(context.Background(), cursorWait)
	defer cancel()
	if e.member.node.AwaitEnd(ctx, replicated.Offset(at)) {
		return nil
	}
	return e.commitAndWait(&Write{barrier: true})
}

// vouch turns the result of a read into an error if a member cannot stand by it. Tells that it found
// are committed however late it is, but "no mail" takes recent knowledge. A nil member stands by all.
func (m *member) vouch(err error, found bool) error {
	switch {
	case m == nil || err != nil:
		return err
	case !found && !m.node.HasLease():
		return errOutOfTouch
	}
	return m.damage()
}
