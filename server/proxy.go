package server

import (
	"net/netip"
	"slices"

	"github.com/beacon/beacon/server/internal/proxy"
)

func (s *Server) isProxy(addr netip.Addr) bool {
	return slices.ContainsFunc(s.options.ProxyFrom, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// receiveProxyHeader finds out whose connection this is, and only then counts it for an address.
func (c *conn) receiveProxyHeader() bool {
	s, w := c.server, c.work
	header, err := proxy.Parse(w.input())
	switch {
	case err != nil:
		s.log.Warn("a proxy sent a bad PROXY header", "address", c.socket.Peer(), "error", err)
		c.drop(droppedBadProxyHeader)
		return false
	case header.Size > len(w.input()):
		return c.read(header.Size)
	case header.Size == 0:
		header.Client = c.socket.Peer()
	default:
		w.taken += header.Size
		c.state = idle
		c.setDeadline(idleTimeout)
	}
	c.awaitsProxy = false
	// A header that names nobody may stand for anybody. And a client that is on the loopback of a
	// distant proxy is still a network away.
	c.onLoopback = c.onLoopback && header.Client.IsLoopback()
	if header.Client.IsValid() && !c.joinPeer(header.Client) {
		c.close()
		return false
	}
	return true
}
