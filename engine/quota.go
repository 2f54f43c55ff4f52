package engine

import (
	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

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

// quotaFor exempts imports, which bring mail that another server has already accepted.
func (o *Options) quotaFor(p *Publication) quota {
	full := o.MaxTellsPerMailbox
	if full < minSharedQuota || !p.FileTime.IsZero() {
		return quota{full: full, crowded: full}
	}
	return quota{full: full, crowded: (full + 1) / 2, share: (full + sharesPerQuota - 1) / sharesPerQuota}
}

// admit says whether a mailbox takes a new GUID after the batch so far: Delivered, AtQuota or OverShare.
// Few mailboxes need to be counted for that.
func (d *decider) admit(b *batch, p *Publication, m qmail.Mailbox) (Outcome, error) {
	q := d.opts.quotaFor(p)
	if b.index.CountAtMost(m)+len(b.tells) < q.crowded {
		return Delivered, nil
	}
	horizon := index.Offset(b.state.horizon)
	var listing index.Listing
	if err := d.projection.list(b.index, index.Query{Mailbox: m, From: horizon}, &listing); err != nil {
		return 0, err
	}
	sender := p.Record.Sender()
	added, addedBySender := b.added(m, sender)
	held := listing.Total + added
	if held >= q.full {
		return AtQuota, nil
	}
	if held < q.crowded {
		return Delivered, nil
	}
	hasShare, err := b.index.HoldsAtLeast(m, sender, horizon, q.share-addedBySender)
	if hasShare {
		return OverShare, err
	}
	return Delivered, err
}
