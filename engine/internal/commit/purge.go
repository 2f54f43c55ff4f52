package commit

import (
	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/qmail"
)

// Purge removes those of its Tells that have not been replaced, purged or expired since they were
// read, and counts them.
type Purge struct {
	Mailbox   qmail.Mailbox
	Tells     []event.PurgedTell
	UpTo      event.Offset // Unless it is zero, every Tell up to it goes too. A damaged one has no GUID.
	Continues bool         // It is a later part of a large purge.
}

func (p Purge) decide(b *Batch) (Result, error) {
	if err := b.refusal(); err != nil {
		return Result{}, err
	}
	removed, err := b.addPurge(p)
	return Result{Count: removed}, err
}

// Purges share one commit, which spares a sync for each mailbox. While some node could not apply such a
// batch, only the first is decided. Result.Removed shows how many were.
type Purges []Purge

func (purges Purges) decide(b *Batch) (Result, error) {
	if err := b.refusal(); err != nil {
		return Result{}, err
	}
	if !b.parts.Journal.TakesSharedPurges() {
		purges = purges[:min(1, len(purges))]
	}
	var result Result
	for _, p := range purges {
		removed, err := b.addPurge(p)
		if err != nil {
			return Result{}, err
		}
		result.Count += removed
		result.Removed = append(result.Removed, removed)
	}
	return result, nil
}

// addPurge adds an event, unless nothing is left to remove.
func (b *Batch) addPurge(p Purge) (removed int, err error) {
	purge := event.Event{Kind: event.Purge, Mailbox: p.Mailbox, PurgesUpTo: p.UpTo, ContinuesPurge: p.Continues}
	for _, tell := range p.Tells {
		held, err := b.Draft.Lookup(p.Mailbox, tell.GUID)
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
	before := b.Draft.Purged()
	if err := b.Add(&purge); err != nil {
		return 0, err
	}
	return b.Draft.Purged() - before, nil
}
