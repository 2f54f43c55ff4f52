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
	db       *pebble.DB
	excising sync.Mutex

	mu     sync.Mutex
	shape  uint64 // Counts the refreshes.
	idle   []*iterator
	pinned *pebble.Iterator // Set during an excision.
}

func (p *iteratorPool) get() (*iterator, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.idle); n > 0 {
		it := p.idle[n-1]
		p.idle = p.idle[:n-1]
		return it, nil
	}
	if p.pinned != nil {
		it, err := p.pinned.Clone(pebble.CloneOptions{})
		return &iterator{Iterator: it, shape: p.shape}, err
	}
	it, err := p.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	return &iterator{Iterator: it, shape: p.shape}, err
}

// excise runs a change that replaces a range of keys. Pebble takes the old keys away before it
// shows the new ones, and an iterator opened in between sees neither. So readers meanwhile get
// clones of one from before, and whoever else opens one waits in steadily.
func (p *iteratorPool) excise(replace func() error) error {
	p.excising.Lock()
	defer p.excising.Unlock()
	before, err := p.get()
	if err != nil {
		return err
	}
	p.pin(before.Iterator)
	err = replace()
	p.pin(nil)
	p.close()
	_ = before.Close() // It read nothing.
	return err
}

func (p *iteratorPool) pin(it *pebble.Iterator) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pinned = it
}

// steadily keeps excisions away until done is called. It comes before Index.mu.
func (p *iteratorPool) steadily() (done func()) {
	p.excising.Lock()
	return p.excising.Unlock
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
