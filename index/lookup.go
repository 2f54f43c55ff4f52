package index

import (
	"slices"

	"github.com/beacon/beacon/index/internal/lsm"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// A look-up has two steps. The GUID's key gives an offset, from the newest run that has the key or else
// from Pebble. Then the mailbox says whether it still has a Tell at that offset, and who has acked it.
// The steps are not of one moment, which matters only to a caller that is not the writer.

// Tell is what a mailbox has under a GUID.
type Tell struct {
	Entry
	Sender qmail.Mailbox // In full. The entry has only the bits that tell issued coins apart.
	Acked  Devices
}

// Lookup finds the Tell that a mailbox has under a GUID. Only the writer may call it. For nearly every
// GUID that no mailbox has, the answer comes from memory.
func (x *Index) Lookup(m qmail.Mailbox, guid qmail.GUID) (tell Tell, found bool, err error) {
	if !x.filters.mayContain(guid) {
		return Tell{}, false, nil
	}
	return x.find(guidKey{box: boxOf(m), guid: guid}, x.seekWithLastGUID)
}

// Find is Lookup for any goroutine. It lacks the writer's filters, so it always asks Pebble about
// an unknown GUID. While the writer changes that Tell it may find nothing: ChangedSince shows that.
func (x *Index) Find(m qmail.Mailbox, guid qmail.GUID) (tell Tell, found bool, err error) {
	seek := func(it *lsm.Iterator, k guidKey, _ generation) (guidValue, bool, error) {
		return x.seekGUIDKey(it, appendGUIDKey(make([]byte, 0, guidKeySize), k))
	}
	return x.find(guidKey{box: boxOf(m), guid: guid}, seek)
}

// ChangedSince reports whether an event at or after an offset may have delivered or purged a GUID in
// a mailbox. It answers from memory, and errs only towards yes.
func (x *Index) ChangedSince(m qmail.Mailbox, guid qmail.GUID, since log.Offset) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if since < x.runs[0].start {
		return true
	}
	row, found := x.findInRunsLocked(guidKey{box: boxOf(m), guid: guid})
	if !found {
		return false
	}
	return row.purged || row.value.offset >= since // A purge's row does not say when it was.
}

// guidSeeker finds a key in Pebble, with an iterator of the given generation.
type guidSeeker func(*lsm.Iterator, guidKey, generation) (guidValue, bool, error)

func (x *Index) find(k guidKey, seek guidSeeker) (Tell, bool, error) {
	v, live, err := x.findGUIDValue(k, seek)
	if err != nil || !live {
		return Tell{}, false, err
	}
	var tell Tell
	found := false
	err = x.withMailbox(k.box, v.offset, func(m *mailbox) error {
		return m.scan(v.offset, v.offset, func(e Entry, acked Devices) bool {
			tell = Tell{Entry: e, Sender: v.sender, Acked: acked}
			found = true
			return false
		})
	})
	return tell, found, err
}

// findGUIDValue returns false for a key that is missing, purged or expired.
func (x *Index) findGUIDValue(k guidKey, seek guidSeeker) (guidValue, bool, error) {
	x.mu.RLock()
	horizon := x.openRunLocked().checkpoint.Horizon
	if row, found := x.findInRunsLocked(k); found {
		x.mu.RUnlock()
		live := !row.purged && row.value.offset >= horizon
		return row.value, live, nil
	}
	current := x.generation
	it, err := x.view.Iterator()
	x.mu.RUnlock()
	if err != nil {
		return guidValue{}, false, err
	}
	defer it.Release()
	v, found, err := seek(it, k, current)
	return v, found && v.offset >= horizon, err
}

func (x *Index) findInRunsLocked(k guidKey) (guidRow, bool) {
	hash := k.hash()
	for _, r := range slices.Backward(x.runs) {
		if id := r.findGUID(k, hash).id; id != noRow {
			return *r.guidRow(id), true
		}
	}
	return guidRow{}, false
}

func (x *Index) seekGUIDKey(it *lsm.Iterator, key []byte) (guidValue, bool, error) {
	value, found, err := it.Get(key)
	if err != nil || !found {
		return guidValue{}, false, err
	}
	v, err := x.decodeGUIDValue(key, value)
	return v, err == nil, err
}
