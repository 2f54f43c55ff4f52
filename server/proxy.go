package server

import (
	"net/netip"
	"slices"

	"github.com/beacon/beacon/server/internal/proxy"
)

func (s *Server) isProxy(addr netip.Addr) bool {
	return slices.ContainsFunc(s.options.ProxyFrom, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// warnOfUnlistedProxy is for input that is no request of ours. A balancer that is missing from the list
// passes its health checks, while every client behind it fails.
func (c *conn) warnOfUnlistedProxy(input []byte) {
	if !proxy.Begins(input) {
		return
	}
	addr := c.socket.Peer()
	if !c.server.isProxy(addr) {
		c.server.log.Warn("got a PROXY header from an address that is not trusted, so its request fails; "+
			"if that is your load balancer, add it to --proxy-from", "address", addr)
	}
}

// receiveProxyHeader finds out whose connection this is. Until then it counts for no address.
func (c *conn) receiveProxyHeader() (more bool) {
	w := c.work
	header, err := proxy.Parse(w.input())
	if err != nil {
		c.server.log.Warn("a proxy sent a bad PROXY header", "address", c.socket.Peer(), "error", err)
		c.drop(droppedBadProxyHeader)
		return false
	}
	if header.Size > len(w.input()) {
		return c.read(header.Size)
	}
	if header.Size == 0 {
		return c.admitClient(c.socket.Peer()) // There is no header, so the proxy's machine is the client.
	}
	w.consumed += header.Size
	c.state = idle
	c.setDeadline(idleTimeout)
	return c.admitClient(header.Client)
}

// admitClient counts a proxy's connection for the client behind it, or closes it. The address is the
// zero value if the header names nobody.
func (c *conn) admitClient(client netip.Addr) (admitted bool) {
	c.awaitsProxy = false
	// A header that names nobody may stand for anybody. And a client that is on the loopback of a
	// distant proxy is still a network away.
	c.onLoopback = c.onLoopback && client.IsLoopback()
	if !client.IsValid() {
		return true
	}
	allowed := c.joinPeer(client)
	if !allowed {
		c.close()
	}
	return allowed
}
