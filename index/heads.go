package index

import (
	"bytes"

	"github.com/beacon/beacon/index/internal/lsm"
	"github.com/beacon/beacon/qmail"
)

const (
	maxShortHead    = 255
	bytesPerBucket  = 512
	headEntryHeader = qmail.MailboxSize + 1
	allMailboxes    = box(1) << 40
)

// headTable is a copy in memory of every mailbox's head, where they fit. Most mailboxes are small and
// seldom read, so a cache of recent ones would miss, and a seek in Pebble is a third of such a read.
//
// A bucket is a list of a mailbox, a length and a head. A head that is long or has chunks in Pebble
// has the length zero, and is left to Pebble and to the cache of mailboxes.
type headTable struct {
	buckets [][]byte
	bytes   int64
	loaded  box // It has the mailboxes before this one.
}

func newHeadTable(room int64) *headTable {
	n := room/bytesPerBucket + 1
	return &headTable{buckets: make([][]byte, n), bytes: 24 * n}
}

// find returns a mailbox's bucket, and where its entry starts and ends there.
func (t *headTable) find(b box) (bucket *[]byte, start, end int) {
	bucket = &t.buckets[scale(uint64(b.hash())<<32, len(t.buckets))]
	for entries := *bucket; start < len(entries); start = end {
		header := entries[start : start+headEntryHeader]
		if end = start + headEntryHeader + int(header[5]); box(header[0])<<32|box(be.Uint32(header[1:])) == b {
			break
		}
	}
	return bucket, start, end
}

// get returns a head, which is empty for a mailbox that has none, or false if it must be read from Pebble.
func (t *headTable) get(b box) (head []byte, ok bool) {
	if t == nil {
		return nil, false
	}
	bucket, start, end := t.find(b)
	if start == end {
		return nil, true
	}
	return (*bucket)[start+headEntryHeader : end], end > start+headEntryHeader
}

// write sets a head or adds to it. Setting an empty one removes it.
func (t *headTable) write(b box, value []byte, add bool) {
	if b >= t.loaded {
		return
	}
	bucket, start, end := t.find(b)
	var room [headEntryHeader + maxShortHead]byte
	entry, old := append(b.mailbox().Append(room[:0]), 0), []byte(nil)
	if add && start < end {
		old = (*bucket)[start+headEntryHeader : end]
	}
	switch {
	case len(value) == 0:
		entry = nil
	case add && start < end && len(old) == 0, len(old)+len(value) > maxShortHead, hasKeyedChunks(value):
	default:
		entry = append(append(entry, old...), value...)
		entry[qmail.MailboxSize] = byte(len(entry) - headEntryHeader)
	}
	before, after := (*bucket)[:start], (*bucket)[end:]
	size := len(before) + len(entry) + len(after)
	changed := *bucket
	if size > cap(changed) { // Append would leave up to as much again unused.
		changed = append(append([]byte(nil), make([]byte, size+size/16)...)[:0], before...)
		t.bytes += int64(cap(changed) - cap(*bucket))
	}
	changed = changed[:size]
	copy(changed[start+len(entry):], after)
	copy(changed[start:], entry)
	*bucket = changed
}

// headCopier keeps a table in step with what is written to Pebble.
type headCopier struct {
	lsm.Writer
	table *headTable
}

func (c headCopier) copy(key, value []byte, add bool) {
	if len(key) == headKeySize {
		c.table.write(decodeBox(key[1:]), value, add)
	}
}

func (c headCopier) Set(key, value []byte) error {
	c.copy(key, value, false)
	return c.Writer.Set(key, value)
}

func (c headCopier) Merge(key, value []byte) error {
	c.copy(key, value, true)
	return c.Writer.Merge(key, value)
}

func (c headCopier) Delete(key []byte) error {
	c.copy(key, nil, false)
	return c.Writer.Delete(key)
}

// loadHeads copies the next few heads from Pebble.
func (x *Index) loadHeads(t *headTable) error {
	it, err := x.iterator()
	if err != nil {
		return err
	}
	defer it.Release()
	from := t.loaded.appendKey(nil)
	t.loaded = allMailboxes
	for n, valid := 0, it.SeekGE(from); valid; n++ {
		switch key := it.Key(); {
		case len(key) < headKeySize || !bytes.HasPrefix(key, from[:1]):
			return x.badKey(it, key)
		case len(key) > headKeySize: // Its chunks are passed in one step.
			valid = it.SeekGE(append(key[:headKeySize:headKeySize], bytes.Repeat([]byte{0xff}, 9)...))
		case n >= loadStepKeys:
			t.loaded = decodeBox(key[1:])
			return nil
		default:
			t.write(decodeBox(key[1:]), it.Value(), false)
			valid = it.Error() == nil && it.Next()
		}
	}
	return it.Error()
}
