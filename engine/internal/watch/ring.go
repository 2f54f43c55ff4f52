package watch

// ring is the watches of one mailbox, linked in a circle. The newest lies just before the oldest.
type ring[Arrivals any] struct {
	oldest *Watch[Arrivals]
	size   int
}

// with links a watch in as the newest.
func (r ring[Arrivals]) with(w *Watch[Arrivals]) ring[Arrivals] {
	if r.size == 0 {
		w.prev = w
		w.next = w
		return ring[Arrivals]{oldest: w, size: 1}
	}
	w.prev = r.oldest.prev
	w.next = r.oldest
	w.prev.next = w
	w.next.prev = w
	r.size++
	return r
}

// without unlinks a watch.
func (r ring[Arrivals]) without(w *Watch[Arrivals]) ring[Arrivals] {
	if r.oldest == w {
		r.oldest = w.next
	}
	w.prev.next = w.next
	w.next.prev = w.prev
	w.prev = nil
	w.next = nil
	r.size--
	return r
}
