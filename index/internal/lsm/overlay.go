package lsm

import (
	"bytes"
	"sort"
)

// Overlay reads an iterator as if a table had been ingested over it. The table's keys are written
// to it first, in order, and stay in memory.
type Overlay struct {
	Under *Iterator

	data    []byte
	changes []change
	next    int // The first change that lies ahead.

	key, value []byte // The key is empty at the end.
}

type change struct {
	start, keyEnd, end int // In data.
	keepsOld, deletes  bool
}

func (o *Overlay) add(key, value []byte, c change) error {
	c.start, c.keyEnd = len(o.data), len(o.data)+len(key)
	o.data = append(append(o.data, key...), value...)
	c.end = len(o.data)
	o.changes = append(o.changes, c)
	return nil
}

// Set implements Writer.
func (o *Overlay) Set(key, value []byte) error { return o.add(key, value, change{}) }

// Merge implements Writer.
func (o *Overlay) Merge(key, value []byte) error { return o.add(key, value, change{keepsOld: true}) }

// Delete implements Writer.
func (o *Overlay) Delete(key []byte) error { return o.add(key, nil, change{deletes: true}) }

func (o *Overlay) keyOf(i int) []byte { return o.data[o.changes[i].start:o.changes[i].keyEnd] }

// SeekGE moves to the first key at or after the given one, and reports whether there is one.
func (o *Overlay) SeekGE(key []byte) bool {
	o.next = sort.Search(len(o.changes), func(i int) bool { return bytes.Compare(o.keyOf(i), key) >= 0 })
	o.Under.SeekGE(key)
	return o.Next()
}

// Next moves on, and reports whether there is a key. If not, Under has the error, if any.
func (o *Overlay) Next() bool {
	for o.key = o.key[:0]; o.Under.Error() == nil; {
		order := -1
		switch changed := o.next < len(o.changes); {
		case !changed && !o.Under.Valid():
			return false
		case !changed:
			order = 1
		case o.Under.Valid():
			order = bytes.Compare(o.keyOf(o.next), o.Under.Key())
		}
		if o.value = o.value[:0]; order >= 0 {
			o.key, o.value = append(o.key[:0], o.Under.Key()...), append(o.value, o.Under.Value()...)
			if o.Under.Next(); order > 0 {
				return true
			}
		}
		c := o.changes[o.next]
		if o.next++; !c.keepsOld {
			o.value = o.value[:0]
		}
		if o.key = o.key[:0]; !c.deletes {
			o.key, o.value = append(o.key, o.data[c.start:c.keyEnd]...), append(o.value, o.data[c.keyEnd:c.end]...)
			return true
		}
	}
	return false
}

// Valid reports whether the overlay is at a key.
func (o *Overlay) Valid() bool { return len(o.key) > 0 }

// Key is valid until the next move.
func (o *Overlay) Key() []byte { return o.key }

// Value is valid until the next move.
func (o *Overlay) Value() []byte { return o.value }
