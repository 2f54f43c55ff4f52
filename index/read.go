package index

import (
	"math"
	"sync"

	"github.com/beacon/beacon/qmail"
)

const (
	maxCheapRows = 16 // A mailbox that takes more to put together is cached.
	maxIdleRows  = 4096
)

// reader is the memory of one read.
type reader struct {
	own    *cachedMailbox // For a mailbox that is not in the cache.
	chains []chain
	head   []byte
	rows   []row
}

var readers = sync.Pool{New: func() any { return &reader{own: new(cachedMailbox)} }}

func (r *reader) release() {
	if cap(r.rows) <= maxIdleRows && cap(r.own.chunks) <= maxIdleRows {
		clear(r.chains[:cap(r.chains)])
		r.own.index = nil
		readers.Put(r)
	}
}

// List counts the Tells that a query selects and lists the first of them, as of one moment. Its cost
// grows with what it lists, and by a few nanoseconds for each 128 Tells that it counts.
func (x *Index) List(q *Query, into *Listing) error {
	return x.withMailbox(boxOf(q.Mailbox), q.From, func(m *mailbox) error { return m.list(q, into) })
}

// Scan visits a mailbox's Tells from an offset on, in order and as of one moment, until visit
// returns false. The caller passes an offset at or after the horizon. Nobody waits for visit.
func (x *Index) Scan(m qmail.Mailbox, from Offset, visit func(Entry, Devices) bool) error {
	r := readers.Get().(*reader)
	defer r.release()
	r.own.generation.Store(0)
	return x.withCurrent(r, r.own, boxOf(m), func(m *mailbox) error { return m.scan(from, math.MaxUint64, visit) })
}

// withMailbox calls use with a mailbox that is right from an offset on.
func (x *Index) withMailbox(b box, from Offset, use func(*mailbox) error) error {
	r := readers.Get().(*reader)
	defer r.release()
	if x.collectRecent(r, b, from) {
		r.own.index = x
		r.own.reset(b)
		_ = r.own.apply(r.rows) // It has no chunk in Pebble to fail at.
		return use(&r.own.mailbox)
	}
	if cached := x.cache.get(b); cached != nil && cached.lockSoon() {
		defer cached.mu.Unlock()
		err := x.withCurrent(r, cached, b, use)
		if cached.grown {
			x.cache.recharge(cached)
		}
		return err
	}
	r.own.generation.Store(0)
	err := x.withCurrent(r, r.own, b, use)
	if err == nil && len(r.rows)+r.own.weight() > min(maxCheapRows, x.chunkTells/2) {
		x.cache.add(r.own)
		r.own = new(cachedMailbox)
	}
	return err
}

// weight is about how many fields of its head had to be decoded.
func (m *mailbox) weight() int {
	keyed, tail := m.split()
	return 4*len(keyed) + len(tail.entries) + len(tail.acks)
}

// collectRecent gathers a mailbox's rows from an offset on, if they are few and Pebble has none.
func (x *Index) collectRecent(r *reader, b box, from Offset) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if from < x.runs[0].start {
		return false
	}
	hash := b.hash()
	r.rows = r.rows[:0]
	for _, run := range x.runs {
		c, few := chain{rows: run.rows, newest: run.findBox(b, hash).id}.since(from, min(maxCheapRows, x.chunkTells))
		if !few {
			return false
		}
		r.rows = c.appendTo(r.rows)
	}
	return true
}

// withCurrent brings a mailbox up to date and calls use with it. The caller has it to itself.
func (x *Index) withCurrent(r *reader, m *cachedMailbox, b box, use func(*mailbox) error) (err error) {
	hash := b.hash()
	x.mu.RLock()
	current := x.generation
	outdated := m.generation.Load() != current
	if r.chains = r.chains[:0]; outdated {
		m.applied = 0
	}
	for _, run := range x.runs {
		if run.end() > m.applied {
			r.chains = append(r.chains, chain{run.rows, run.findBox(b, hash).id, rowID(max(m.applied-run.before, 0))})
		}
	}
	m.applied = x.runs[len(x.runs)-1].end()
	inMemory := false
	if outdated {
		var head []byte
		head, inMemory = x.heads.get(b)
		r.head = append(r.head[:0], head...)
	}
	if m.index, m.it, r.rows = x, nil, r.rows[:0]; !inMemory {
		m.it, err = x.view.Iterator() // Under the lock, so that it is neither older nor newer than the runs.
	}
	x.mu.RUnlock()

	if err == nil && !inMemory {
		defer func() { m.it.Release(); m.it = nil }()
	}
	if inMemory {
		r.rows, err = m.decodeHead(b, r.head, r.rows)
	} else if err == nil && outdated {
		r.rows, err = m.readHead(b, r.rows)
	}
	for _, c := range r.chains {
		r.rows = c.appendTo(r.rows)
	}
	if err == nil {
		err = m.apply(r.rows)
	}
	if err != nil {
		m.generation.Store(0)
		return err
	}
	if outdated {
		m.generation.Store(current)
	}
	return use(&m.mailbox)
}
