package index

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// generation counts, from 1, the changes to the mailboxes in Pebble.
type generation = uint64

// cachedMailbox is a mailbox as of some row. Apply never touches it: its next reader applies the
// rows that came since.
type cachedMailbox struct {
	mu sync.Mutex
	mailbox
	applied rowCount
	// The head is the one of this generation. Zero means that it must be read.
	generation atomic.Uint64

	// These belong to the cache.
	key     box
	charged int
	used    bool
}

// lockSoon waits for an ordinary read, and not for one that is long or waits for the disk: the caller
// may be leading a commit, and can put the mailbox together itself.
func (m *cachedMailbox) lockSoon() bool {
	const patience = 1000 // About 100 µs.
	for range patience {
		if m.mu.TryLock() {
			return true
		}
		runtime.Gosched()
	}
	return false
}

// mailboxCache keeps the mailboxes that were dear to read, within a number of bytes.
type mailboxCache struct {
	mu         sync.Mutex
	byBox      map[box]*cachedMailbox
	ring       []*cachedMailbox
	hand       int // It goes round the ring, and evicts what was not used since it last came by.
	size, room int
}

// setSize takes effect as mailboxes are next charged.
func (c *mailboxCache) setSize(bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.size, c.room = bytes, c.room+bytes-c.size
}

func (c *mailboxCache) get(b box) *cachedMailbox {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.byBox[b]
	if m != nil {
		m.used = true
	}
	return m
}

// add takes a mailbox that nobody else has, unless another reader was quicker.
func (c *mailboxCache) add(m *cachedMailbox) {
	m.key, m.grown = m.box, false
	bytes := m.bytes()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byBox[m.key] == nil {
		c.byBox[m.key], c.ring = m, append(c.ring, m)
		c.chargeLocked(m, bytes)
	}
}

// recharge counts the memory of a mailbox that the caller has locked.
func (c *mailboxCache) recharge(m *cachedMailbox) {
	m.grown = false
	bytes := m.bytes()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byBox[m.key] == m {
		c.chargeLocked(m, bytes)
	}
}

func (c *mailboxCache) chargeLocked(m *cachedMailbox, bytes int) {
	const overhead = int(unsafe.Sizeof(cachedMailbox{})) + 64
	c.room += m.charged - (bytes + overhead)
	m.charged, m.used = bytes+overhead, true
	for c.room < 0 && len(c.ring) > 0 {
		c.hand = (c.hand + 1) % len(c.ring)
		victim, last := c.ring[c.hand], len(c.ring)-1
		if victim.used {
			victim.used = false
			continue
		}
		c.ring[c.hand] = c.ring[last]
		c.ring = slices.Delete(c.ring, last, last+1)
		c.room += victim.charged
		delete(c.byBox, victim.key)
	}
}

// carryOver keeps the mailboxes that a new generation has not changed from being read again.
func (c *mailboxCache) carryOver(to generation, changed func(box) bool) {
	c.mu.Lock()
	all := slices.Clone(c.ring)
	c.mu.Unlock()
	for _, m := range all {
		if !changed(m.key) {
			m.generation.CompareAndSwap(to-1, to)
		}
	}
}
