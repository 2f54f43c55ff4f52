package limit

import (
	"net/netip"
	"sync"
	"sync/atomic"
)

// Budget is an amount that many share, such as bytes or descriptors.
type Budget struct {
	Max  int
	used atomic.Int64
}

// Take claims n, or nothing if there is less room than that.
func (b *Budget) Take(n int) bool {
	for {
		used := b.used.Load()
		if int(used)+n > b.Max {
			return false
		}
		if b.used.CompareAndSwap(used, used+int64(n)) {
			return true
		}
	}
}

// Add counts a change in what is in use already, even if that leaves less than no room.
func (b *Budget) Add(n int) { b.used.Add(int64(n)) }

// Give returns what was claimed.
func (b *Budget) Give(n int) { b.used.Add(-int64(n)) }

// Used is how much is claimed now.
func (b *Budget) Used() int { return int(b.used.Load()) }

// Room is how much is left now.
func (b *Budget) Room() int { return b.Max - b.Used() }

// OverHalf reports whether more than half is claimed now.
func (b *Budget) OverHalf() bool { return b.Used() > b.Max/2 }

// Peers caps the connections from each address. The addresses of an IPv6 /64 count as one,
// since a single host can use them all.
type Peers struct {
	Max             int
	MaxRequestBytes int // The size of each Peer's RequestBytes.

	mu    sync.Mutex
	peers map[netip.Addr]*Peer
}

// Peer is an address that has connections.
type Peer struct {
	RequestBytes Budget // Its share of the memory for requests.

	addr        netip.Addr
	connections int
}

// translatedIPv4 holds all IPv4 clients of a server behind NAT64 (RFC 6052).
var translatedIPv4 = netip.MustParsePrefix("64:ff9b::/96")

// hostOf returns the one address that stands for all that addr's host may have.
func hostOf(addr netip.Addr) netip.Addr {
	if addr.Is4() || translatedIPv4.Contains(addr) {
		return addr
	}
	return netip.PrefixFrom(addr, 64).Masked().Addr()
}

// Join counts a connection from addr. It returns nil if addr has its share already.
func (p *Peers) Join(addr netip.Addr) *Peer {
	addr = hostOf(addr)
	p.mu.Lock()
	defer p.mu.Unlock()
	peer := p.peers[addr]
	if peer == nil {
		if p.peers == nil {
			p.peers = map[netip.Addr]*Peer{}
		}
		peer = &Peer{addr: addr, RequestBytes: Budget{Max: p.MaxRequestBytes}}
		p.peers[addr] = peer
	}
	if peer.connections >= p.Max {
		return nil
	}
	peer.connections++
	return peer
}

// Leave undoes a Join. It ignores a nil peer.
func (p *Peers) Leave(peer *Peer) {
	if peer == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if peer.connections--; peer.connections == 0 {
		delete(p.peers, peer.addr)
	}
}
