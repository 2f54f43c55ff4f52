package engine

import (
	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/qmail"
)

// change has the deciding node make a change, and returns what that counts once it is visible here.
func (e *Engine) change(change commit.Change) (int, error) {
	if err := e.calls.enter(); err != nil {
		return 0, err
	}
	defer e.calls.leave()
	result, err := e.parts.Journal.RouteChange(change)
	return result.Count, err
}

// Retire forgets a device's acks in one mailbox, so that its id can go to another device. It
// returns how many there were.
func (e *Engine) Retire(m qmail.Mailbox, d qmail.Device) (int, error) {
	return e.change(commit.Retirement{Mailbox: m, Device: d})
}

// Block adds all the blocks or none, and returns how many of them are new once they are on disk.
func (e *Engine) Block(blocks ...Block) (added int, err error) {
	return e.change(commit.Blocking(event.DistinctBlocks(blocks)))
}

// Unblock removes blocks, and returns how many of them there were. A block for every recipient and
// one for a single recipient are two entries, and neither removes the other.
func (e *Engine) Unblock(blocks ...Block) (removed int, err error) {
	return e.change(commit.Unblocking(event.DistinctBlocks(blocks)))
}

// Blocks lists the blocks in order of sender, and then of recipient.
func (e *Engine) Blocks() []Block { return e.parts.Projection.Blocks().All() }

// settledEnd returns an offset before which this node's log and index have all that any node had
// accepted at the call.
func (e *Engine) settledEnd() (Offset, error) {
	parts := e.parts
	if err := parts.Journal.Barrier(); err != nil {
		return 0, err
	}
	end, _ := parts.Projection.VisibleEnd()
	return end, parts.Journal.CheckFresh()
}
