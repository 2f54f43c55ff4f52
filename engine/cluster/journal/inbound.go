package journal

import "sync"

// maxArrivalBytes bounds the entries that wait to be applied.
const maxArrivalBytes = 4 << 20

// inbound are the entries that the stream has delivered, and that wait to be applied. They only
// save a read: one that is lost, or dropped for lack of room, is read from the stream later.
type inbound struct {
	signal chan struct{} // Holds a value after an arrival, to wake the follower.

	mu       sync.Mutex // Guards the fields in this group.
	messages []Message
	bytes    int
	latest   Seq // Of all that ever arrived, the dropped ones included.
}

// receiveEntry runs on the stream's goroutine.
func (n *Node) receiveEntry(m Message) {
	s := n.current()
	isApplied := m.Seq <= s.tip.seq
	// If it is another's after all, the fence tells this node so at its next append.
	isProbablyOwn := s.isActive() && m.Seq == s.tip.seq+1
	if isApplied || isProbablyOwn {
		return
	}
	n.inbound.add(m)
}

func (a *inbound) add(m Message) {
	a.mu.Lock()
	a.latest = max(a.latest, m.Seq)
	if a.bytes < maxArrivalBytes {
		a.messages = append(a.messages, m)
		a.bytes += len(m.Data)
	}
	a.mu.Unlock()

	select {
	case a.signal <- struct{}{}:
	default:
	}
}

// take removes the messages that wait, and returns them with the highest sequence that ever arrived.
func (a *inbound) take() ([]Message, Seq) {
	a.mu.Lock()
	defer a.mu.Unlock()
	messages := a.messages
	a.messages = nil
	a.bytes = 0
	return messages, a.latest
}
