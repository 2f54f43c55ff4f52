package commit

import (
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/qmail"
)

// Unpurge publishes purged Tells again, and counts the deliveries. Each becomes an ordinary publication
// at the end of the log, so every cursor finds it, and no replay needs the purge or the first publication.
//
// The outcome of a delivery is Delivered, Blocked, AtQuota, or Superseded if the mailbox holds the GUID.
// The sender's share does not apply, since the mailbox had accepted these Tells.
type Unpurge struct {
	Tells         []ReturningTell
	DespiteBlocks bool
}

// ReturningTell is a publication as it was logged. It carries its record, so that deciding it reads no segment.
type ReturningTell struct {
	Record   qmail.Record
	FileTime time.Time
	To       []Recipient // At most 255, and none twice.
}

// Recipient is a mailbox that had a Tell, with the version that it had.
type Recipient struct {
	Mailbox qmail.Mailbox
	Version qmail.Version
}

func (u Unpurge) decide(b *Batch) (Result, error) {
	if err := b.refusal(); err != nil {
		return Result{}, err
	}
	if err := b.refusalOfTells(); err != nil {
		return Result{}, err
	}
	var result Result
	for _, tell := range u.Tells {
		if err := u.addTell(b, tell, &result); err != nil {
			return Result{}, err
		}
	}
	return result, nil
}

// addTell adds one event for all the recipients that get the Tell back.
func (u Unpurge) addTell(b *Batch, tell ReturningTell, result *Result) error {
	ev := event.Event{Kind: event.Publication, Record: tell.Record, FileTime: tell.FileTime}
	for _, to := range tell.To {
		outcome, err := u.outcome(b, tell.Record, to.Mailbox)
		if err != nil {
			return err
		}
		result.Outcomes = append(result.Outcomes, outcome)
		if outcome == Delivered {
			ev.Deliveries = append(ev.Deliveries, event.Delivery{Mailbox: to.Mailbox, Version: to.Version})
		}
	}
	if len(ev.Deliveries) == 0 {
		return nil
	}
	result.Count += len(ev.Deliveries)
	return b.Add(&ev)
}

func (u Unpurge) outcome(b *Batch, record qmail.Record, m qmail.Mailbox) (Outcome, error) {
	held, err := b.Draft.Lookup(m, record.GUID())
	if err != nil {
		return 0, err
	}
	if held.Exists() {
		return Superseded, nil
	}
	if !u.DespiteBlocks && b.Draft.Blocks().Stops(record, m) {
		return Blocked, nil
	}
	full, err := b.isFull(m)
	if err != nil {
		return 0, err
	}
	if full {
		return AtQuota, nil
	}
	return Delivered, nil
}
