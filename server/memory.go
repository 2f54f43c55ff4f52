package server

// What Options.MemoryLimit bounds besides the buffers.
const (
	// Each limitPerConnection bytes of the limit admit one connection. An idle one takes about a quarter
	// of that, mostly in the kernel, which counts towards the limit too. An unread small reply takes a
	// third more.
	limitPerConnection = 16 << 10
	// Each limitPerScan bytes let one more mailbox be read at a time. A full page takes about a tenth of that.
	limitPerScan = 32 << 20
	minScans     = 2

	// A socket takes about this much of a reply that its client does not read. The rest stays in
	// the server's buffers. Both are counted.
	socketUnsentBytes        = 256 << 10
	limitedSocketUnsentBytes = 32 << 10
)

// keepWithin bounds whatever grows with the number of clients.
func (s *Server) keepWithin(memoryLimit int64) {
	connections := int(max(memoryLimit/limitPerConnection, 1))
	s.sockets.Max = min(s.sockets.Max, connections+s.descriptors.relays)

	scans := int(max(memoryLimit/limitPerScan, minScans))
	if scans < maxReliefLoops { // Otherwise the number of loops is the tighter bound.
		s.scans = newScanMemory(scans)
	}
}

func (o *Options) socketUnsentBytes() int {
	if o.MemoryLimit > 0 {
		return limitedSocketUnsentBytes
	}
	return socketUnsentBytes
}

// scanMemory hands out the memory in which a mailbox is read, and so bounds the reads at a time.
// A nil scanMemory has no bound.
type scanMemory chan *scratch

func newScanMemory(scans int) scanMemory {
	m := make(scanMemory, scans)
	for range scans {
		m <- new(scratch)
	}
	return m
}

// take waits for another read to end, if need be.
func (m scanMemory) take() *scratch {
	if m == nil {
		return scratchPool.Get().(*scratch)
	}
	return <-m
}

func (m scanMemory) give(memory *scratch) {
	if m == nil {
		scratchPool.Put(memory)
		return
	}
	m <- memory
}
