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
	return x.find(name{boxOf(m), guid}, x.seekAfterLast)
}

// Find is LookupAcks for any goroutine. It lacks the writer's filters, so it always asks Pebble about
// an unknown GUID. While the writer changes that Tell it may find nothing: ChangedSince shows that.
func (x *Index) Find(m qmail.Mailbox, guid qmail.GUID) (h Holding, acked Devices, found bool, err error) {
	return x.find(name{boxOf(m), guid}, func(it *lsm.Iterator, n name, _ generation) (placement, bool, error) {
		return x.seekKey(it, n.appendKey(make([]byte, 0, guidKeySize)))
	})
}

// ChangedSince reports whether an event at or after an offset may have delivered or purged a GUID in
// a mailbox. It answers from memory, and errs only towards yes.
func (x *Index) ChangedSince(m qmail.Mailbox, guid qmail.GUID, since Offset) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if since < x.runs[0].start {
		return true
	}
	named, found := x.findInRunsLocked(name{boxOf(m), guid})
	return found && (named.purged || named.offset >= since)
}

// CountAtMost returns a number that a mailbox's Tells do not exceed, from memory alone.
func (x *Index) CountAtMost(m qmail.Mailbox) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.tallies.atMost(boxOf(m))
}

// seeker finds a name in a generation of Pebble's keys.
type seeker func(*lsm.Iterator, name, generation) (placement, bool, error)

func (x *Index) find(n name, seek seeker) (h Holding, acked Devices, found bool, err error) {
	p, placed, err := x.findPlacement(n, seek)
	if !placed {
		return h, acked, false, err
	}
	err = x.withMailbox(n.box, p.offset, func(m *mailbox) (err error) {
		var e Entry
		if e, acked, found, err = m.find(p.offset); found {
			h = Holding{e.Offset, e.Size, e.Version, p.sender}
		}
		return err
	})
	return h, acked, found, err
}

// findPlacement finds none that has expired.
func (x *Index) findPlacement(n name, seek seeker) (placement, bool, error) {
	x.mu.RLock()
	horizon := x.runs[len(x.runs)-1].checkpoint.Horizon
	current := x.generation
	if named, found := x.findInRunsLocked(n); found {
		x.mu.RUnlock()
		return named.placement, !named.purged && named.offset >= horizon, nil
	}
	it, err := x.view.Iterator()
	x.mu.RUnlock()
	if err != nil {
		return placement{}, false, err
	}
	defer it.Release()
	p, found, err := seek(it, n, current)
	return p, found && p.offset >= horizon, err
}

func (x *Index) findInRunsLocked(n name) (naming, bool) {
	hash := n.hash()
	for _, r := range slices.Backward(x.runs) {
		if id := r.findName(n, hash).id; id != 0 {
			return r.names[id-1], true
		}
	}
	return naming{}, false
}

func (x *Index) seekKey(it *lsm.Iterator, key []byte) (placement, bool, error) {
	if !it.SeekPrefixGE(key) || !bytes.Equal(it.Key(), key) {
		return placement{}, false, it.Error()
	}
	p, ok := decodePlacement(key, it.Value())
	if !ok {
		return p, false, x.badKey(it, key)
	}
	return p, true, nil
}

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

// seekAfterLast is the writer's seeker.
func (x *Index) seekAfterLast(it *lsm.Iterator, n name, current generation) (p placement, found bool, err error) {
	last := &x.lastGUID
	last.key = n.appendKey(last.key[:0])
	if last.guid != n.guid || last.generation != current {
		last.guid, last.generation = n.guid, current
		err = x.readRecipients(it, 1) // Most look-ups want one recipient of perhaps many.
	} else if !last.complete && len(last.recipients) < maxRememberedRecipients {
		err = x.readRecipients(it, maxRememberedRecipients)
	}
	i, found := slices.BinarySearchFunc(last.recipients, n.box, func(r recipient, b box) int { return cmp.Compare(r.box, b) })
	switch {
	case err != nil:
		last.generation = 0
		return p, false, err
	case found:
		return last.recipients[i].placement, true, nil
	case last.complete || i < len(last.recipients):
		return p, false, nil
	}
	return x.seekKey(it, last.key)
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
