// Package ports reserves loopback ports for the servers that tests and benchmarks start.
//
// A port that was only found to be free can go to another socket before its server listens, or
// while that server restarts. So a reservation keeps a socket bound to the port. The socket does
// not listen, and has SO_REUSEADDR. Linux then never picks the port for another socket, refuses
// connections to it, and lets a server that also sets SO_REUSEADDR listen on it, as Go's do.
package ports

import (
	"fmt"
	"net/netip"
	"syscall"
)

var loopback = [4]byte{127, 0, 0, 1}

// Set holds ports until Release. The zero value is ready, and is not safe for concurrent use.
type Set struct{ closers []func() }

// Reserve adds a free port to the set, and returns its address.
func (s *Set) Reserve() (netip.AddrPort, error) {
	port, err := s.bind()
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("reserve a port: %w", err)
	}
	return netip.AddrPortFrom(netip.AddrFrom4(loopback), port), nil
}

func (s *Set) bind() (port uint16, err error) {
	syscall.ForkLock.RLock() // No child may inherit the socket.
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return 0, err
	}
	syscall.CloseOnExec(socket)
	s.closers = append(s.closers, func() { _ = syscall.Close(socket) })
	if err := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return 0, err
	}
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: loopback}); err != nil {
		return 0, err
	}
	bound, err := syscall.Getsockname(socket)
	if err != nil {
		return 0, err
	}
	return uint16(bound.(*syscall.SockaddrInet4).Port), nil
}

// Release gives up all the ports. A server that listens on one keeps it.
func (s *Set) Release() {
	for _, closeSocket := range s.closers {
		closeSocket()
	}
	s.closers = nil
}
