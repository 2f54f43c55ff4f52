package index

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/beacon/beacon/index/internal/lsm"
	"github.com/beacon/beacon/qmail"
)

const maxRememberedRecipients = 512

// Lookup finds the Tell that a mailbox holds under a GUID. For nearly every GUID that no mailbox
// holds, the answer comes from memory.
func (x *Index) Lookup(m qmail.Mailbox, guid qmail.GUID) (Holding, bool, error) {
	h, _, found, err := x.LookupAcks(m, guid)
	return h, found, err
}

// LookupAcks is Lookup, with the devices that have acked the Tell.
func (x *Index) LookupAcks(m qmail.Mailbox, guid qmail.GUID) (h Holding, acked Devices, found bool, err error) {
	if !x.filters.mayHold(guid) {
		return h, acked, false, nil
	}
	p, placed, err := x.findPlacement(name{boxOf(m), guid})
	if !placed {
		return h, acked, false, err
	}
	err = x.withMailbox(boxOf(m), p.offset, func(m *mailbox) (err error) {
		var e Entry
		if e, acked, found, err = m.find(p.offset); found {
			h = Holding{e.Offset, e.Size, e.Version, p.sender}
		}
		return err
	})
	return h, acked, found, err
}

// CountAtMost returns a number that a mailbox's Tells do not exceed, from memory alone.
func (x *Index) CountAtMost(m qmail.Mailbox) int { return x.tallies.atMost(boxOf(m)) }

// lastGUID is what Pebble has under the GUID that was last sought, so that a Tell's recipients share a seek.
type lastGUID struct {
	guid       qmail.GUID
	generation generation
	recipients []recipient // The first ones, in order.
	complete   bool
	key        []byte
}

type recipient struct {
	box box
	placement
}

// findPlacement finds none that has expired.
func (x *Index) findPlacement(n name) (p placement, found bool, err error) {
	hash, last := n.hash(), &x.lastGUID
	x.mu.RLock()
	horizon, current := x.runs[len(x.runs)-1].checkpoint.Horizon, x.generation
	for _, r := range slices.Backward(x.runs) {
		if id := r.findName(n, hash).id; id != 0 {
			named := r.names[id-1]
			x.mu.RUnlock()
			return named.placement, !named.purged && named.offset >= horizon, nil
		}
	}
	it, err := x.view.Iterator()
	x.mu.RUnlock()
	if err != nil {
		return p, false, err
	}
	defer it.Release()

	last.key = n.appendKey(last.key[:0])
	if last.guid != n.guid || last.generation != current {
		last.guid, last.generation = n.guid, current
		err = x.readRecipients(it, 1) // An ack wants one recipient of perhaps many.
	} else if !last.complete && len(last.recipients) < maxRememberedRecipients {
		err = x.readRecipients(it, maxRememberedRecipients)
	}
	i, found := slices.BinarySearchFunc(last.recipients, n.box, func(r recipient, b box) int { return cmp.Compare(r.box, b) })
	switch {
	case err != nil:
		last.generation = 0
		return p, false, err
	case found:
		p = last.recipients[i].placement
	case last.complete || i < len(last.recipients):
	case it.SeekPrefixGE(last.key) && bytes.Equal(it.Key(), last.key):
		if p, found = decodePlacement(last.key, it.Value()); !found {
			return p, false, x.badKey(it, last.key)
		}
	}
	return p, found && p.offset >= horizon, it.Error()
}

func (x *Index) readRecipients(it *lsm.Iterator, most int) error {
	last := &x.lastGUID
	last.recipients, last.complete = last.recipients[:0], false
	for valid := it.SeekPrefixGE(last.key[:guidPrefixSize]); valid; valid = it.Next() {
		p, ok := decodePlacement(it.Key(), it.Value())
		if !ok {
			return x.badKey(it, it.Key())
		}
		if last.recipients = append(last.recipients, recipient{decodeBox(it.Key()[guidPrefixSize:]), p}); len(last.recipients) == most {
			return nil
		}
	}
	last.complete = true
	return it.Error()
}
