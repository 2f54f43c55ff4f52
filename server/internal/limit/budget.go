package limit

import "sync/atomic"

// Budget is an amount that many share, such as bytes or descriptors.
type Budget struct {
	Max  int
	used atomic.Int64
}

// Take takes n, or nothing if there is less room than that.
func (b *Budget) Take(n int) bool {
	for {
		used := b.used.Load()
		if int(used)+n > b.Max {
			return false
		}
		swapped := b.used.CompareAndSwap(used, used+int64(n))
		if swapped {
			return true
		}
	}
}

// Add counts a change that has happened already, whether or not there is room for it.
func (b *Budget) Add(n int) { b.used.Add(int64(n)) }

// Give returns what was taken.
func (b *Budget) Give(n int) { b.used.Add(-int64(n)) }

// Used is how much is taken.
func (b *Budget) Used() int { return int(b.used.Load()) }

// Room is how much is left. After an Add it may be negative.
func (b *Budget) Room() int { return b.Max - b.Used() }

// OverHalf reports whether more than half is taken.
func (b *Budget) OverHalf() bool { return b.Used() > b.Max/2 }
