package index

import "math/bits"

// table finds a run's rows by hash, with open addressing. It leaves the keys in the rows, so it is a
// third of the size of a Go map and stays in the processor's cache. BenchmarkRun pays for it.
type table struct {
	cells []cell // A power of two of them, of which fewer than half are used.
	used  int
}

type cell struct {
	hash uint32
	id   rowID // noRow if the cell is free.
}

// find returns the cell whose row is the one sought, or else the free cell where it belongs. The cell
// is valid until the next reserve.
func (t *table) find(hash uint32, sought func(rowID) bool) *cell {
	mask := uint32(len(t.cells) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		c := &t.cells[i]
		if c.id == noRow {
			return c
		}
		if c.hash == hash && sought(c.id) {
			return c
		}
	}
}

// set points a cell that find returned at a row.
func (t *table) set(c *cell, hash uint32, id rowID) {
	if c.id == noRow {
		t.used++
	}
	*c = cell{hash: hash, id: id}
}

// reserve makes room for n more keys.
func (t *table) reserve(n int) {
	needed := 2 * (t.used + n)
	if needed < len(t.cells) {
		return
	}
	old := t.cells
	t.cells = make([]cell, 1<<bits.Len(uint(needed)))
	for _, c := range old {
		if c.id != noRow {
			free := t.find(c.hash, func(rowID) bool { return false })
			*free = c
		}
	}
}

func (t *table) reset() {
	clear(t.cells)
	t.used = 0
}
