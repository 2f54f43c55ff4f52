package commit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/qmail"
)

// This file decides the operator's changes. Each has a commit to itself.

const (
	// MaxBlocks is the most blocks that a store can have.
	MaxBlocks = 10_000

	maxRetiredAcks = 10_000_000 // They must fit one batch of the index.
)

// ErrTooManyBlocks is wrapped by the refusal of blocks past MaxBlocks.
var ErrTooManyBlocks = errors.New("the block list is full")

// commitChange is Commit for a change that is refused whenever an ack would be.
func (c *Committer) commitChange(decide func(*Batch) (count int, err error)) (count int, err error) {
	err = c.Commit(func(b *Batch) error {
		if err := b.refusal(); err != nil {
			return err
		}
		count, err = decide(b)
		return err
	})
	if err != nil {
		return 0, err
	}
	return count, nil
}

// Retire forgets a device's acks in one mailbox, and returns how many there were.
func (c *Committer) Retire(m qmail.Mailbox, device qmail.Device) (int, error) {
	return c.commitChange(func(b *Batch) (int, error) {
		if err := b.Add(&event.Event{Kind: event.Retirement, Mailbox: m, Device: device}); err != nil {
			return 0, err
		}
		acks := b.Draft.Rows()
		if acks > maxRetiredAcks {
			return 0, fmt.Errorf("device %d has %d acks, and no more than %d can be forgotten at once", device, acks, maxRetiredAcks)
		}
		return acks, nil
	})
}

// Purge logs the removal of those selected Tells that have not been replaced, purged or expired since
// they were read, and returns how many they are.
func (c *Committer) Purge(selected event.Event) (int, error) {
	return c.commitChange(func(b *Batch) (int, error) {
		purge := selected
		purge.Purged = nil
		for _, tell := range selected.Purged {
			held, err := b.Draft.Lookup(purge.Mailbox, tell.GUID)
			if err != nil {
				return 0, err
			}
			if held.Offset == tell.Publication {
				purge.Purged = append(purge.Purged, tell)
			}
		}
		if len(purge.Purged) == 0 && purge.PurgesUpTo == 0 {
			return 0, nil
		}
		if err := b.Add(&purge); err != nil {
			return 0, err
		}
		return b.Draft.Purged(), nil
	})
}

// Block adds all the blocks or none, and returns how many of them are new.
func (c *Committer) Block(blocks []event.Block) (int, error) {
	blocks = event.DistinctBlocks(blocks)
	return c.commitChange(func(b *Batch) (int, error) {
		list := b.Draft.Blocks()
		added := slices.DeleteFunc(blocks, list.Has)
		if len(added) > 0 && list.Len()+len(added) > MaxBlocks {
			return 0, fmt.Errorf("%w: it has %d blocks, and %d more would pass the limit of %d; remove some first",
				ErrTooManyBlocks, list.Len(), len(added), MaxBlocks)
		}
		return len(added), b.addBlockChange(event.Blocking, added)
	})
}

// Unblock removes blocks, and returns how many of them there were.
func (c *Committer) Unblock(blocks []event.Block) (int, error) {
	blocks = event.DistinctBlocks(blocks)
	return c.commitChange(func(b *Batch) (int, error) {
		list := b.Draft.Blocks()
		removed := slices.DeleteFunc(blocks, func(block event.Block) bool { return !list.Has(block) })
		return len(removed), b.addBlockChange(event.Unblocking, removed)
	})
}

// addBlockChange logs an event even if nothing changes. A contrary change that failed just before may
// still turn up after a crash, but not once a later append has succeeded.
func (b *Batch) addBlockChange(kind event.Kind, blocks []event.Block) error {
	if len(blocks) == 0 {
		return b.addState(event.Clock, b.State())
	}
	return b.Draft.Blocks().WriteChange(b, kind, blocks)
}

// ResetCursors expires every cursor. It needs no index.
func (c *Committer) ResetCursors() error {
	return c.Commit(func(b *Batch) error {
		after := b.State()
		after.Reset = event.NewResetID()
		return b.addState(event.Reset, after)
	})
}
