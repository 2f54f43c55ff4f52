package server

// What a MemoryLimit bounds besides the buffers.
const (
	// limitPerConnection admits one more. An idle one takes about a quarter of that, mostly in the
	// kernel, which counts towards the limit too. An unread small reply takes a third more.
	limitPerConnection = 16 << 10
	// limitPerScan lets one more mailbox be read at a time. A full page takes about a tenth of that.
	limitPerScan = 32 << 20

	// A socket takes about this much of a reply that its client does not read. The rest stays in
	// the server's buffers. Both are counted.
	socketUnsentBytes        = 256 << 10
	limitedSocketUnsentBytes = 32 << 10
)

// scanMemory hands out the memory in which a mailbox is read. Nil means as much as is asked for.
type scanMemory chan *scratch

// keepWithin bounds whatever grows with the number of clients.
func (s *Server) keepWithin(limit int64) {
	s.sockets.Max = min(s.sockets.Max, int(max(limit/limitPerConnection, 1))+s.descriptors.relays)
	if scans := max(limit/limitPerScan, 2); scans < maxReliefLoops {
		s.scans = make(scanMemory, scans)
		for range scans {
			s.scans <- new(scratch)
		}
	}
}

func (o *Options) socketUnsentBytes() int {
	if o.MemoryLimit > 0 {
		return limitedSocketUnsentBytes
	}
	return socketUnsentBytes
}

// take waits for another scan to end, if need be.
func (m scanMemory) take() *scratch {
	if m == nil {
		return scratchPool.Get().(*scratch)
	}
	return <-m
}

func (m scanMemory) give(b *scratch) {
	if m == nil {
		scratchPool.Put(b)
	} else {
		m <- b
	}
}
