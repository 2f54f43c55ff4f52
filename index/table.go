package index

import "math/bits"

// table finds a run's rows by hash. It is a third of the size of a Go map of the keys themselves,
// and so stays in the processor's cache.
type table struct {
	cells []cell // Open addressing, at most half full.
	used  int
}

type cell struct {
	hash uint32
	id   rowID // Zero if the cell is free.
}

// find returns the cell whose row is the one sought, or else the free cell where it belongs.
func (t *table) find(hash uint32, sought func(rowID) bool) *cell {
	mask := uint32(len(t.cells) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		if c := &t.cells[i]; c.id == 0 || c.hash == hash && sought(c.id) {
			return c
		}
	}
}

// replace points a cell that find returned at a row, and returns the row that it pointed at.
func (t *table) replace(c *cell, hash uint32, id rowID) (previous rowID) {
	if previous = c.id; previous == 0 {
		t.used++
	}
	*c = cell{hash, id}
	return previous
}

// reserve makes room for n more rows.
func (t *table) reserve(n int) {
	if 2*(t.used+n) < len(t.cells) {
		return
	}
	old := t.cells
	t.cells = make([]cell, 1<<bits.Len(uint(2*(t.used+n))))
	for _, c := range old {
		if c.id != 0 {
			*t.find(c.hash, func(rowID) bool { return false }) = c
		}
	}
}

func (t *table) empty() {
	clear(t.cells)
	t.used = 0
}
