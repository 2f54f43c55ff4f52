package lsm

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

const maxIdleIterators = 8

// View is the keys at one moment. Readers go through a view and never to Pebble itself, because
// Pebble takes a replaced range away before it shows the new keys, and an iterator opened in
// between sees neither. A view keeps its tables on disk until it and its iterators are closed.
type View struct {
	mu     sync.Mutex
	origin *pebble.Iterator // Only ever cloned. Nil after Close.
	idle   []*Iterator      // Setting one up costs as much as a seek.
}

// Iterator reads a view. It stays valid after the view is closed.
type Iterator struct {
	*pebble.Iterator
	view *View
}

// View captures the keys. It must not be called while Ingest or Replace runs.
func (db *DB) View() (*View, error) {
	origin, err := db.pebble.NewIter(&pebble.IterOptions{UseL6Filters: true})
	return &View{origin: origin}, err
}

// Iterator returns an iterator without bounds, at any position. It must not be called after Close.
func (v *View) Iterator() (*Iterator, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if n := len(v.idle); n > 0 {
		it := v.idle[n-1]
		v.idle = v.idle[:n-1]
		return it, nil
	}
	it, err := v.origin.Clone(pebble.CloneOptions{})
	return &Iterator{it, v}, err
}

// Release gives the iterator back.
func (it *Iterator) Release() {
	v := it.view
	v.mu.Lock()
	keep := v.origin != nil && len(v.idle) < maxIdleIterators && it.Error() == nil
	if keep {
		v.idle = append(v.idle, it)
	}
	v.mu.Unlock()
	if !keep {
		_ = it.Close() // Its error was reported when it happened.
	}
}

// Close releases the view. It can wait for Pebble's lock, so the caller should hold none.
func (v *View) Close() {
	v.mu.Lock()
	origin, idle := v.origin, v.idle
	v.origin, v.idle = nil, nil
	v.mu.Unlock()
	for _, it := range idle {
		_ = it.Close() // An idle iterator has no error.
	}
	_ = origin.Close()
}
