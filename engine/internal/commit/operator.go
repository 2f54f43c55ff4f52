package commit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/qmail"
)

// This file decides the operator's changes. Each has a commit to itself, on the node that
// Journal.RouteChange finds.

const (
	// MaxBlocks is the most blocks that a store can have.
	MaxBlocks = 10_000

	maxRetiredAcks = 10_000_000 // They must fit one batch of the index.
)

// ErrTooManyBlocks is wrapped by the refusal of blocks past MaxBlocks.
var ErrTooManyBlocks = errors.New("the block list is full")

// Change is one of the operator's: a Retirement, Purge, Purges, Unpurge, Blocking, Unblocking, CursorReset
// or RetentionRequest.
type Change interface {
	// decide adds the change's events to an empty batch, and counts what they change. It leaves the
	// Change as it is, since an attempt that the journal did not take is repeated.
	decide(*Batch) (Result, error)
}

// Result is what a change did.
type Result struct {
	Count    int       // Each change says what it counts.
	Removed  []int     // Of Purges: the count of each purge that was decided.
	Outcomes []Outcome // Of an Unpurge: one for each delivery.
}

// DecideChange adds a change's events to an empty batch, and returns what they will do.
func (b *Batch) DecideChange(change Change) (Result, error) { return change.decide(b) }

// CommitChange is Commit for a decide that calls DecideChange. A shorter retention may spend the
// ballast, since that is how a full disk is freed. decide is then called a second time.
func (c *Committer) CommitChange(change Change, decide func(*Batch) error) error {
	commit := func() error { return c.Commit(decide) }
	request, isRetention := change.(RetentionRequest)
	if isRetention && request.To < c.parts.Retention.Current() {
		return c.parts.Dir.Space.RetryOnBallast(commit)
	}
	return commit()
}

// Retirement forgets a device's acks in one mailbox, and counts them.
type Retirement struct {
	Mailbox qmail.Mailbox
	Device  qmail.Device
}

func (r Retirement) decide(b *Batch) (Result, error) {
	if err := b.refusal(); err != nil {
		return Result{}, err
	}
	if err := b.Add(&event.Event{Kind: event.Retirement, Mailbox: r.Mailbox, Device: r.Device}); err != nil {
		return Result{}, err
	}
	acks := b.Draft.Rows()
	if acks > maxRetiredAcks {
		return Result{}, fmt.Errorf("device %d has %d acks, and no more than %d can be forgotten at once", r.Device, acks, maxRetiredAcks)
	}
	return Result{Count: acks}, nil
}

// Blocking adds all its blocks or none, and counts those that are new. No block stands in it twice.
type Blocking []event.Block

func (blocks Blocking) decide(b *Batch) (Result, error) {
	if err := b.refusal(); err != nil {
		return Result{}, err
	}
	list := b.Draft.Blocks()
	added := slices.DeleteFunc(slices.Clone(blocks), list.Has)
	if len(added) > 0 && list.Len()+len(added) > MaxBlocks {
		return Result{}, fmt.Errorf("%w: it has %d blocks, and %d more would pass the limit of %d; remove some first",
			ErrTooManyBlocks, list.Len(), len(added), MaxBlocks)
	}
	return Result{Count: len(added)}, b.addBlockChange(event.Blocking, added)
}

// Unblocking removes its blocks, and counts those that there were. No block stands in it twice.
type Unblocking []event.Block

func (blocks Unblocking) decide(b *Batch) (Result, error) {
	if err := b.refusal(); err != nil {
		return Result{}, err
	}
	list := b.Draft.Blocks()
	removed := slices.DeleteFunc(slices.Clone(blocks), func(block event.Block) bool { return !list.Has(block) })
	return Result{Count: len(removed)}, b.addBlockChange(event.Unblocking, removed)
}

// addBlockChange logs an event even if nothing changes. A contrary change that failed just before may
// still turn up after a crash, but not once a later append has succeeded.
func (b *Batch) addBlockChange(kind event.Kind, blocks []event.Block) error {
	if len(blocks) == 0 {
		return b.addState(event.Clock, b.State())
	}
	return b.Draft.Blocks().WriteChange(b, kind, blocks)
}

// CursorReset expires every cursor. It needs no index, and counts nothing.
type CursorReset struct{}

func (CursorReset) decide(b *Batch) (Result, error) {
	after := b.State()
	after.Reset = event.NewResetID()
	return Result{}, b.addState(event.Reset, after)
}

// ResetCursors makes a CursorReset.
func (c *Committer) ResetCursors() error {
	_, err := c.parts.Journal.RouteChange(CursorReset{})
	return err
}
