package engine

import (
	"sync"

	"github.com/beacon/beacon/qmail"
)

// maxQueuedWrites bounds a batch, and with the limits on a write, its memory.
const maxQueuedWrites = 4096

// queue gathers the writes that arrive while a commit runs, which then share the next sync.
type queue struct {
	mu      sync.Mutex
	idle    *sync.Cond // Signals that leading has become false.
	writes  []*Write
	leading bool
	closed  bool

	// These belong to the leader.
	taken     []*Write
	delivered []qmail.Mailbox
	woken     []Watcher
}

func (q *queue) init() { q.idle = sync.NewCond(&q.mu) }

// Submit queues a write without blocking; a call of Commit must follow. If it returns an error,
// such as ErrBusy, Done is not called.
func (e *Engine) Submit(w *Write) error {
	if err := w.check(); err != nil {
		return err
	}
	q := &e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return ErrClosed
	case len(q.writes) >= maxQueuedWrites:
		return ErrBusy
	}
	q.writes = append(q.writes, w)
	return nil
}

// Commit sees to it that the submitted writes are committed. If a commit is running it returns
// false at once. Otherwise the caller leads one, which saves two switches of goroutine: it waits
// for the disk, wakes the watchers and calls each Done.
func (e *Engine) Commit() (led bool) {
	q := &e.queue
	q.mu.Lock()
	lead := !q.leading && len(q.writes) > 0
	q.leading = q.leading || lead
	q.mu.Unlock()
	if lead && e.leadOnce() {
		// The caller has other work, and under load the queue is never empty.
		go func() {
			for more := true; more; {
				more = e.leadOnce()
			}
		}()
	}
	return lead
}

// leadOnce commits what is queued. It keeps the lead, and returns true, if more has come meanwhile.
func (e *Engine) leadOnce() bool {
	q := &e.queue
	q.mu.Lock()
	q.taken, q.writes = q.writes, q.taken[:0]
	q.mu.Unlock()

	q.delivered = e.commit(q.taken, q.delivered[:0])
	q.woken = e.watches.collect(q.delivered, q.woken[:0])
	for _, watcher := range q.woken {
		watcher.Wake(false)
	}
	for _, w := range q.taken {
		w.Done(w)
	}
	clear(q.woken)
	clear(q.taken)

	q.mu.Lock()
	defer q.mu.Unlock()
	if q.leading = len(q.writes) > 0; !q.leading {
		q.idle.Broadcast()
	}
	return q.leading
}

// drainQueue refuses new writes and waits for the others.
func (e *Engine) drainQueue() {
	q := &e.queue
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	e.Commit()
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.leading {
		q.idle.Wait()
	}
}
