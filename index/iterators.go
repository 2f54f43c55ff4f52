package index

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

const (
	maxIdleIterators = 8
	maxIdleRows      = 4096
)

// iterator is a Pebble iterator with a reader's scratch memory.
type iterator struct {
	*pebble.Iterator
	shape uint64
	key   []byte
	rows  []row
}

// iteratorPool reuses iterators, since setting one up costs as much as a seek. Pebble changes only
// when a run is ingested or tables are compacted, and each of those calls refresh.
type iteratorPool struct {
	db *pebble.DB

	mu    sync.Mutex
	shape uint64 // Counts the refreshes.
	idle  []*iterator
}

func (p *iteratorPool) get() (*iterator, error) {
	p.mu.Lock()
	shape := p.shape
	if n := len(p.idle); n > 0 {
		it := p.idle[n-1]
		p.idle = p.idle[:n-1]
		p.mu.Unlock()
		return it, nil
	}
	p.mu.Unlock()
	it, err := p.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	return &iterator{Iterator: it, shape: shape}, err
}

func (p *iteratorPool) put(it *iterator) {
	if cap(it.rows) > maxIdleRows {
		it.rows = nil
	}
	p.mu.Lock()
	keep := it.shape == p.shape && len(p.idle) < maxIdleIterators && it.Error() == nil
	if keep {
		p.idle = append(p.idle, it)
	}
	p.mu.Unlock()
	if !keep {
		_ = it.Close() // Its error was reported when it happened.
	}
}

// refresh retires every iterator, and returns the idle ones for closeAll. Closing one can take
// Pebble's lock, so it is not done under ours.
func (p *iteratorPool) refresh() []*iterator {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle
	p.idle = nil
	p.shape++
	return idle
}

func (p *iteratorPool) close() { closeAll(p.refresh()) }

func closeAll(idle []*iterator) {
	for _, it := range idle {
		_ = it.Close() // An idle iterator has no error.
	}
}
