package lsm

import (
	"bytes"
	"sort"
)

// Overlay reads an iterator as if a table had been ingested over it. The table's keys are written
// to it first, in order, and stay in memory.
type Overlay struct {
	Under *Iterator

	data    []byte // The changes' keys and values, back to back.
	changes []change
	next    int // The first change that lies ahead. Under is ahead of the current key too.

	key, value []byte // The key is empty at the end.
}

type changeKind uint8

const (
	setKey changeKind = iota
	mergeKey
	deleteKey
)

type change struct {
	kind               changeKind
	start, keyEnd, end int // In data.
}

// Set implements Writer.
func (o *Overlay) Set(key, value []byte) error {
	o.add(setKey, key, value)
	return nil
}

// Merge implements Writer.
func (o *Overlay) Merge(key, value []byte) error {
	o.add(mergeKey, key, value)
	return nil
}

// Delete implements Writer.
func (o *Overlay) Delete(key []byte) error {
	o.add(deleteKey, key, nil)
	return nil
}

func (o *Overlay) add(kind changeKind, key, value []byte) {
	start := len(o.data)
	o.data = append(o.data, key...)
	o.data = append(o.data, value...)
	o.changes = append(o.changes, change{kind: kind, start: start, keyEnd: start + len(key), end: len(o.data)})
}

func (o *Overlay) keyOf(c change) []byte   { return o.data[c.start:c.keyEnd] }
func (o *Overlay) valueOf(c change) []byte { return o.data[c.keyEnd:c.end] }

// SeekGE moves to the first key at or after the given one.
func (o *Overlay) SeekGE(key []byte) {
	o.next = sort.Search(len(o.changes), func(i int) bool { return bytes.Compare(o.keyOf(o.changes[i]), key) >= 0 })
	o.Under.SeekGE(key)
	o.Next()
}

// Next moves to the next key.
func (o *Overlay) Next() {
	o.key = o.key[:0]
	for !o.Valid() && o.hasMore() { // A deleted key takes another round.
		o.value = o.value[:0]
		order := o.compareNextKeys()
		if order <= 0 {
			o.takeFromUnder()
		}
		if order >= 0 {
			o.takeChange()
		}
	}
	if o.Error() != nil {
		o.key = o.key[:0] // Its value may be only a part.
	}
}

func (o *Overlay) hasMore() bool {
	if o.Error() != nil {
		return false
	}
	return o.Under.Valid() || o.next < len(o.changes)
}

// compareNextKeys compares Under's key with that of the next change. The one that has none left sorts last.
func (o *Overlay) compareNextKeys() int {
	switch {
	case !o.Under.Valid():
		return 1
	case o.next == len(o.changes):
		return -1
	default:
		return bytes.Compare(o.Under.Key(), o.keyOf(o.changes[o.next]))
	}
}

func (o *Overlay) takeFromUnder() {
	o.key = append(o.key[:0], o.Under.Key()...)
	o.value = append(o.value[:0], o.Under.Value()...)
	o.Under.Next()
}

// takeChange applies the next change to the value that Under had for its key, if any.
func (o *Overlay) takeChange() {
	c := o.changes[o.next]
	o.next++
	o.key = append(o.key[:0], o.keyOf(c)...)
	switch c.kind {
	case setKey:
		o.value = append(o.value[:0], o.valueOf(c)...)
	case mergeKey:
		o.value = append(o.value, o.valueOf(c)...)
	case deleteKey:
		o.key = o.key[:0]
	}
}

// Valid reports whether the overlay is at a key. If not, it is at the end or has an Error.
func (o *Overlay) Valid() bool { return len(o.key) > 0 }

// Error is Under's.
func (o *Overlay) Error() error { return o.Under.Error() }

// Key is valid until the next move.
func (o *Overlay) Key() []byte { return o.key }

// Value is valid until the next move.
func (o *Overlay) Value() []byte { return o.value }
