package engine

import "sync"

// maxQueuedWrites bounds a batch, and with the limits on a write, its memory.
const maxQueuedWrites = 4096

// queue gathers the writes that arrive while a commit runs, which then share the next sync.
type queue struct {
	commit func([]*Write)
	taken  []*Write // Belongs to the leader.

	mu      sync.Mutex
	idle    *sync.Cond // Signals that leading has become false.
	writes  []*Write
	leading bool
	closed  bool
}

func newQueue(commit func([]*Write)) *queue {
	q := &queue{commit: commit}
	q.idle = sync.NewCond(&q.mu)
	return q
}

func (q *queue) add(w *Write) error {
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

// lead commits what is queued, unless somebody else is doing that.
func (q *queue) lead() (led bool) {
	if led = q.takeLead(); led && q.leadOnce() {
		go q.keepLeading() // The caller has other work, and under load the queue is never empty.
	}
	return led
}

// leadApart is lead for a caller that cannot wait for a cluster.
func (q *queue) leadApart() {
	if q.takeLead() {
		go q.keepLeading()
	}
}

func (q *queue) takeLead() (led bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	led = !q.leading && len(q.writes) > 0
	q.leading = q.leading || led
	return led
}

func (q *queue) keepLeading() {
	for more := true; more; {
		more = q.leadOnce()
	}
}

// leadOnce keeps the lead, and returns true, if more has come meanwhile.
func (q *queue) leadOnce() bool {
	q.mu.Lock()
	q.taken, q.writes = q.writes, q.taken[:0]
	q.mu.Unlock()

	q.commit(q.taken)
	for _, w := range q.taken {
		w.Done(w)
	}
	clear(q.taken)

	q.mu.Lock()
	defer q.mu.Unlock()
	if q.leading = len(q.writes) > 0; !q.leading {
		q.idle.Broadcast()
	}
	return q.leading
}

// drain refuses new writes and waits for the others.
func (q *queue) drain() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.lead()
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.leading {
		q.idle.Wait()
	}
}
