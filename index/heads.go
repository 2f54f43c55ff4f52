package index

import (
	"bytes"
	"slices"

	"github.com/beacon/beacon/index/internal/lsm"
	"github.com/beacon/beacon/qmail"
)

// headTable is a copy in memory of every mailbox's head, if they all fit. Most mailboxes are small and
// seldom read, so a cache of recent ones would miss, and a seek in Pebble is a third of such a read.
//
// It is a hash table whose buckets are lists of entries, packed to save memory:
//
//	| mailbox (5) | length (1) | head | mailbox (5) | length (1) | head | ...
//
// Invariants:
//
//   - The table covers all mailboxes below loadedUpTo, so one of those without an entry has no head.
//   - An entry of length zero stands for a head that is too long or has keyed chunks. It is left to Pebble
//     and to the cache of mailboxes. So a read that gets its head here needs no iterator.
//   - Only the worker changes the table. Readers find it in Index.heads, and use it only under Index.mu.
//     It is there only while it is complete and agrees with the view: the worker withdraws it before it
//     copies a run in, and hands it out again with the view that has the run.
//   - The sweep leaves it alone, so it may have expired Tells that Pebble has lost. No read sees those. After
//     a sweep the worker loads a new table, to be rid of them.
type headTable struct {
	buckets    [][]byte
	bytes      int64 // The memory that it takes.
	loadedUpTo box
}

const (
	headEntryHeader = qmail.MailboxSize + 1
	maxShortHead    = 255
	bytesPerBucket  = 512 // In a table that takes all its budget.
	// minHeadBytesPerTell lets the worker tell, without loading them, that the heads cannot fit.
	minHeadBytesPerTell = 4
)

func newHeadTable(maxBytes int64) *headTable {
	buckets := int(maxBytes/bytesPerBucket) + 1
	return &headTable{buckets: make([][]byte, buckets), bytes: int64(bytesFor[[]byte](buckets))}
}

func (t *headTable) complete() bool { return t.loadedUpTo == endOfBoxes }

// headSlot is where a mailbox's entry is. If it has none, the slot is empty and at the bucket's end.
type headSlot struct {
	bucket     *[]byte
	start, end int
}

func (s headSlot) empty() bool  { return s.start == s.end }
func (s headSlot) head() []byte { return (*s.bucket)[s.start+headEntryHeader : s.end] }

// leftToPebble reports whether there is an entry of length zero.
func (s headSlot) leftToPebble() bool { return s.end-s.start == headEntryHeader }

func (t *headTable) find(b box) headSlot {
	bucket := &t.buckets[scale(uint64(b.hash())<<32, len(t.buckets))]
	entries := *bucket
	start := 0
	for start < len(entries) {
		header := entries[start : start+headEntryHeader]
		end := start + headEntryHeader + int(header[qmail.MailboxSize])
		if decodeBox(header) == b {
			return headSlot{bucket: bucket, start: start, end: end}
		}
		start = end
	}
	return headSlot{bucket: bucket, start: start, end: start}
}

// get returns a head, which is empty for a mailbox that has none, or false if it must be read from Pebble.
func (t *headTable) get(b box) ([]byte, bool) {
	slot := t.find(b)
	switch {
	case slot.empty():
		return nil, true
	case slot.leftToPebble():
		return nil, false
	default:
		return slot.head(), true
	}
}

func (t *headTable) set(b box, head []byte) { t.store(t.find(b), b, head) }

func (t *headTable) appendRows(b box, rows []byte) {
	slot := t.find(b)
	if slot.leftToPebble() {
		return
	}
	head := make([]byte, 0, maxShortHead)
	if !slot.empty() {
		head = append(head, slot.head()...)
	}
	head = append(head, rows...)
	t.store(slot, b, head)
}

func (t *headTable) remove(b box) { t.replace(t.find(b), nil) }

// store gives a mailbox's slot an entry for a head.
func (t *headTable) store(slot headSlot, b box, head []byte) {
	if len(head) > maxShortHead || hasKeyedChunks(head) {
		head = nil
	}
	entry := make([]byte, 0, headEntryHeader+maxShortHead)
	entry = b.mailbox().Append(entry)
	entry = append(entry, byte(len(head)))
	entry = append(entry, head...)
	t.replace(slot, entry)
}

// replace grows a bucket by only a sixteenth, where append would leave up to as much again unused.
func (t *headTable) replace(slot headSlot, entry []byte) {
	entries := *slot.bucket
	size := len(entries) - (slot.end - slot.start) + len(entry)
	if size > cap(entries) {
		larger := slices.Grow([]byte(nil), size+size/16)
		t.bytes += int64(cap(larger) - cap(entries))
		entries = append(larger, entries...)
	}
	*slot.bucket = slices.Replace(entries, slot.start, slot.end, entry...)
}

// loadStep copies the next few heads from Pebble.
func (t *headTable) loadStep(x *Index) error {
	it, err := x.iterator()
	if err != nil {
		return err
	}
	defer it.Release()
	it.SeekGE(appendHeadKey(nil, t.loadedUpTo))
	for keys := 0; it.Valid(); keys++ {
		key := it.Key()
		if len(key) < headKeySize || key[0] != mailboxSpace {
			return x.corruptKey(key)
		}
		if !isHeadKey(key) {
			it.SeekGE(keyAfterChunks(key))
			continue
		}
		if keys >= loadStepKeys {
			t.loadedUpTo = boxOfHeadKey(key)
			return nil
		}
		head, err := it.ValueAndErr()
		if err != nil {
			return err
		}
		t.set(boxOfHeadKey(key), head)
		it.Next()
	}
	if err := it.Error(); err != nil {
		return err
	}
	t.loadedUpTo = endOfBoxes
	return nil
}

// keyAfterChunks returns a key between the last chunk of a chunk's mailbox and the next head.
func keyAfterChunks(chunkKey []byte) []byte {
	const offsetSize = 8
	return slices.Concat(chunkKey[:headKeySize], bytes.Repeat([]byte{0xff}, offsetSize+1))
}

// headCopier is an lsm.Writer that keeps a headTable in step with what is written to Pebble.
type headCopier struct {
	pebble lsm.Writer
	heads  *headTable
}

// covers is false for a head that is still to be loaded, since loading will bring the change with it.
func (c headCopier) covers(key []byte) bool {
	return isHeadKey(key) && boxOfHeadKey(key) < c.heads.loadedUpTo
}

func (c headCopier) Set(key, value []byte) error {
	if c.covers(key) {
		c.heads.set(boxOfHeadKey(key), value)
	}
	return c.pebble.Set(key, value)
}

func (c headCopier) Merge(key, value []byte) error {
	if c.covers(key) {
		c.heads.appendRows(boxOfHeadKey(key), value)
	}
	return c.pebble.Merge(key, value)
}

func (c headCopier) Delete(key []byte) error {
	if c.covers(key) {
		c.heads.remove(boxOfHeadKey(key))
	}
	return c.pebble.Delete(key)
}
