package index

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// The cache keeps the mailboxes that were expensive to put together. Apply never looks at it, so it
// costs a commit nothing. Instead each reader brings the mailbox that it finds there up to date.
//
// Invariants:
//
//   - A cached mailbox is its head as of one generation, with all rows up to a count applied. While that
//     generation is current, the reader applies only the rows after that count. Otherwise it reads
//     the head again and applies all rows.
//   - After each new generation, the worker carries over the mailboxes whose keys did not change. They had
//     no row in the run that it wrote, so none that they lack has left the runs. A mailbox that the worker
//     misses is only read again.
//   - A reader holds the mailbox's lock for its whole read, I/O included. Nobody blocks on that lock: a
//     reader that does not get it soon puts together a mailbox of its own.
//   - Eviction does not take that lock either. An evicted mailbox stays right for whoever still has it.
//   - Whenever a mailbox is charged for its memory, others are evicted until all charges fit the capacity.
//     Eviction is by CLOCK: a hand goes round a ring, and takes what was not used since it last came by.
//     BenchmarkListThroughTheCache measures it.
type mailboxCache struct {
	mu       sync.Mutex // It may be taken while a mailbox's lock is held.
	byBox    map[box]*cachedMailbox
	ring     []*cachedMailbox
	hand     int // An index into the ring.
	charged  int // Bytes, for all mailboxes.
	capacity int // Bytes.
}

// cachedMailbox is a mailbox, with what it takes to bring it up to date.
type cachedMailbox struct {
	mu      sync.Mutex // Guards the next two fields, once the mailbox is in the cache.
	mailbox mailbox
	applied rowCount

	// headOf is the generation that the head is of, or noGeneration if it must be read.
	headOf atomicGeneration

	key box // Fixed once the mailbox is in the cache.

	// The cache's lock guards these.
	charged int
	used    bool
}

// atomicGeneration lets the worker carry a mailbox over without waiting for its reader.
type atomicGeneration struct{ n atomic.Uint64 }

func (a *atomicGeneration) load() generation   { return generation(a.n.Load()) }
func (a *atomicGeneration) store(g generation) { a.n.Store(uint64(g)) }

// advanceTo changes only the generation just before g.
func (a *atomicGeneration) advanceTo(g generation) { a.n.CompareAndSwap(uint64(g-1), uint64(g)) }

// lockSoon outwaits an ordinary read, but not one that is long or waits for the disk, since the caller may
// be leading a commit. BenchmarkListBusyMailbox pays for trying more than once.
func (m *cachedMailbox) lockSoon() bool {
	const attempts = 1000 // They take about 100 µs.
	for range attempts {
		if m.mu.TryLock() {
			return true
		}
		runtime.Gosched()
	}
	return false
}

// measure returns the bytes to charge for the mailbox, which the caller has to itself.
func (m *cachedMailbox) measure() int {
	const mapAndRingBytes = 64
	m.mailbox.grown = false
	return m.mailbox.bytes() + bytesFor[cachedMailbox](1) + mapAndRingBytes
}

// setCapacity takes effect when a mailbox is next charged.
func (c *mailboxCache) setCapacity(bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.capacity = bytes
}

// get returns nil for a mailbox that is not cached.
func (c *mailboxCache) get(b box) *cachedMailbox {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.byBox[b]
	if m != nil {
		m.used = true
	}
	return m
}

// add takes over a mailbox that nobody else has. It drops it if the cache has that mailbox already.
func (c *mailboxCache) add(m *cachedMailbox) {
	m.key = m.mailbox.box
	bytes := m.measure()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byBox[m.key] != nil {
		return
	}
	c.byBox[m.key] = m
	c.ring = append(c.ring, m)
	c.chargeLocked(m, bytes)
}

// recharge counts the memory of a mailbox again, unless it has been evicted. The caller holds m.mu.
func (c *mailboxCache) recharge(m *cachedMailbox) {
	bytes := m.measure()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byBox[m.key] == m {
		c.chargeLocked(m, bytes)
	}
}

func (c *mailboxCache) chargeLocked(m *cachedMailbox, bytes int) {
	c.charged += bytes - m.charged
	m.charged = bytes
	m.used = true
	for c.charged > c.capacity && len(c.ring) > 0 {
		c.advanceHandLocked()
	}
}

// advanceHandLocked evicts the next mailbox of the ring, or gives it another round if it has been used.
func (c *mailboxCache) advanceHandLocked() {
	c.hand = (c.hand + 1) % len(c.ring)
	m := c.ring[c.hand]
	if m.used {
		m.used = false
		return
	}
	last := len(c.ring) - 1
	c.ring[c.hand] = c.ring[last]
	c.ring = slices.Delete(c.ring, last, last+1)
	c.charged -= m.charged
	delete(c.byBox, m.key)
}

// carryOver spares the mailboxes that a new generation has not changed from being read again.
func (c *mailboxCache) carryOver(to generation, changed func(box) bool) {
	c.mu.Lock()
	all := slices.Clone(c.ring)
	c.mu.Unlock()
	for _, m := range all {
		if !changed(m.key) {
			m.headOf.advanceTo(to)
		}
	}
}
