package commit

import "github.com/beacon/beacon/qmail"

// A full mailbox takes no new GUID. So that no single sender can fill one, the second half of its
// quota is kept for senders who hold less than their share there: a hundredth of the quota.
const (
	sharesPerQuota = 100
	minSharedQuota = 1000 // A smaller quota would leave a sender only a handful of Tells.
)

// quota is the limits that a mailbox sets one publication.
type quota struct {
	full    int // With this many Tells it takes no more.
	crowded int // With this many, it takes none from a sender who has the share.
	share   int
}

// quotaFor exempts imports from the share, since they bring mail that another server has already accepted.
func (p *Parts) quotaFor(publication *Publication) quota {
	full := p.Config.MaxTellsPerMailbox
	if full < minSharedQuota || publication.isImport() {
		return quota{full: full, crowded: full}
	}
	return quota{full: full, crowded: (full + 1) / 2, share: (full + sharesPerQuota - 1) / sharesPerQuota}
}

// admit says whether a mailbox takes a new GUID after the batch so far: Delivered, AtQuota or OverShare.
// Few mailboxes need to be counted for that.
func (b *Batch) admit(w *Write, m qmail.Mailbox) (Outcome, error) {
	p := &w.Publication
	q := b.parts.quotaFor(p)
	if b.heldAtMost(w, m)+len(b.Draft.Tells()) < q.crowded {
		return Delivered, nil
	}
	index := b.Draft.Reader()
	indexed, err := index.Count(m)
	if err != nil {
		return 0, err
	}
	sender := p.Record.Sender()
	drafted, draftedFromSender := b.Draft.NewTells(m, sender)
	held := indexed + drafted
	if held >= q.full {
		return AtQuota, nil
	}
	if held < q.crowded {
		return Delivered, nil
	}
	hasShare, err := index.HoldsAtLeast(m, sender, q.share-draftedFromSender)
	if err != nil {
		return 0, err
	}
	if hasShare {
		return OverShare, nil
	}
	return Delivered, nil
}

// isFull reports whether a mailbox has its whole quota after the batch so far.
func (b *Batch) isFull(m qmail.Mailbox) (bool, error) {
	index := b.Draft.Reader()
	full := b.parts.Config.MaxTellsPerMailbox
	if index.CountAtMost(m)+len(b.Draft.Tells()) < full {
		return false, nil
	}
	indexed, err := index.Count(m)
	drafted, _ := b.Draft.NewTells(m, qmail.Mailbox{})
	return indexed+drafted >= full, err
}
