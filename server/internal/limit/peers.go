package limit

import (
	"net/netip"
	"sync"
)

// Peers caps the connections from each address. The addresses of an IPv6 /64 count as one,
// since a single host can use them all.
type Peers struct {
	Max             int // It must be positive for Join.
	MaxRequestBytes int // The size of each Peer's RequestBytes.

	mu    sync.Mutex // Guards peers, and each Peer's count of connections.
	peers map[netip.Addr]*Peer
}

// Peer is an address that has connections.
type Peer struct {
	RequestBytes Budget // Its share of the memory for requests.

	addr        netip.Addr
	connections int
}

// translatedIPv4 contains all IPv4 clients of a server behind NAT64 (RFC 6052).
var translatedIPv4 = netip.MustParsePrefix("64:ff9b::/96")

// hostOf returns the one address that stands for all that addr's host may have.
func hostOf(addr netip.Addr) netip.Addr {
	if addr.Is4() || translatedIPv4.Contains(addr) {
		return addr
	}
	return netip.PrefixFrom(addr, 64).Masked().Addr()
}

// Join counts a connection from addr. It returns nil if addr has Max of them already.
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
	peer.connections--
	if peer.connections == 0 {
		delete(p.peers, peer.addr)
	}
}
