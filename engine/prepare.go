package engine

import (
	"slices"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

// Every writer waits for the goroutine that commits. So the reads that can take long are done before a
// write is queued, by whoever submits it: the look-ups of an ack, and the count of a crowded mailbox's
// senders. The commit then checks, from memory, that what was found still holds. Preparing decides
// nothing: whatever is missing or out of date, the commit reads again.

// foundTells is what an ack's GUIDs named when it was prepared.
type foundTells struct {
	asOf  Offset      // All events before it had been applied.
	tells []foundTell // One for each ack, or fewer after an error.
}

type foundTell struct {
	offset  Offset // Zero if the mailbox did not hold the GUID.
	version qmail.Version
	acked   bool // By the ack's device.
}

// prepare drops its errors, since the commit meets them again and reports them.
func (p *projection) prepare(w *Write) {
	w.found.tells = w.found.tells[:0]
	p.reading.RLock()
	defer p.reading.RUnlock()
	if p.index == nil {
		return
	}
	if w.isPublication() {
		_ = p.countSenders(&w.Publication)
	} else {
		_ = p.findTells(&w.Acknowledgement, &w.found)
	}
}

// countSenders brings the index's counts up to date for those recipients that admit will ask about.
func (p *projection) countSenders(publication *Publication) error {
	q := p.opts.quotaFor(publication)
	if q.crowded == q.full {
		return nil
	}
	for _, m := range publication.To {
		if p.index.CountAtMost(m) < q.crowded {
			continue
		}
		horizon := index.Offset(p.horizon())
		var listing index.Listing
		if err := p.list(p.index, index.Query{Mailbox: m, From: horizon}, &listing); err != nil {
			return err
		}
		if listing.Total < q.crowded || listing.Total >= q.full {
			continue
		}
		if _, err := p.index.HoldsAtLeast(m, publication.Record.Sender(), horizon, q.share); err != nil {
			return err
		}
	}
	return nil
}

func (p *projection) findTells(a *Acknowledgement, found *foundTells) error {
	found.asOf = Offset(p.index.Checkpoint().End)
	found.tells = slices.Grow(found.tells, len(a.Acks))
	for _, ack := range a.Acks {
		held, acked, _, err := p.index.Find(a.Mailbox, ack.GUID)
		if err != nil {
			return err
		}
		found.tells = append(found.tells, foundTell{Offset(held.Offset), held.Version, acked.Has(a.Device)})
	}
	return nil
}

// tellOfAck returns what the GUID of a write's i-th ack names now, after the batch so far.
func (d *decider) tellOfAck(b *batch, w *Write, i int) (foundTell, error) {
	a := &w.Acknowledgement
	guid := a.Acks[i].GUID
	stillHolds := i < len(w.found.tells) &&
		d.projection.lastRetirement <= w.found.asOf &&
		b.drafted(a.Mailbox, guid) == nil &&
		!b.index.ChangedSince(a.Mailbox, guid, index.Offset(w.found.asOf))
	if !stillHolds {
		held, _, err := b.lookup(a.Mailbox, guid)
		return foundTell{Offset(held.Offset), held.Version, held.acked.Has(a.Device)}, err
	}
	if w.found.tells[i].offset < b.state.horizon {
		return foundTell{}, nil
	}
	return w.found.tells[i], nil
}
