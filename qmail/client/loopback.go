package client

import (
	"context"
	"errors"
	"net"
	"net/netip"
)

var errLeftLoopback = errors.New("its address has left loopback, so Ping and Peek were not sent")

// isLoopback reports whether a connection to the beacon stays on this machine. It goes by the
// address that was connected to, since a name can stand for any.
func (c *Client) isLoopback(conn net.Conn, address string) bool {
	remote, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	if !isTCP || !remote.IP.IsLoopback() {
		return false
	}
	if !c.mayUseProxy {
		return true
	}
	// A proxy on loopback passes requests on to anywhere, so the far end must be the beacon itself.
	beacon, err := netip.ParseAddrPort(address)
	return err == nil && remote.IP.Equal(beacon.Addr().AsSlice()) && remote.Port == int(beacon.Port())
}

// onLoopbackOnly returns a client of the same beacon that sends nothing beyond loopback. It checks
// every connection, since a name may resolve to another address each time. The caller closes it.
func (c *Client) onLoopbackOnly() *Client {
	options := c.options
	options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := c.options.Dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		if !c.isLoopback(conn, address) {
			_ = conn.Close()
			return nil, errLeftLoopback
		}
		return conn, nil
	}
	var addresses []string
	for _, n := range c.nodesFrom(c.current.Load()) {
		addresses = append(addresses, n.server.Address)
	}
	local := &Client{caller: c.caller, options: options, mayUseProxy: c.mayUseProxy}
	local.setNodes(addresses)
	return local
}
