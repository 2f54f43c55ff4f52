package poller

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// listenerOptions are set once. Accepted sockets inherit them, which saves a system call each.
var listenerOptions = []struct{ level, name, value int }{
	{unix.IPPROTO_TCP, unix.TCP_NODELAY, 1},
	// A connection and its first request arrive as one event.
	{unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, 1},
	// Probes keep a parked poll's NAT mapping alive, and find a vanished client in two minutes.
	{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1},
	{unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 60},
	{unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 15},
	{unix.IPPROTO_TCP, unix.TCP_KEEPCNT, 4},
}

// Listen binds a TCP address and returns the socket with the address that it got. A client that
// does not read takes about unsentBytes of kernel memory, and not megabytes.
func Listen(address string, unsentBytes int) (Socket, netip.AddrPort, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // It is slower, and lacks some of the options.
	listener, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return 0, netip.AddrPort{}, err
	}
	return Adopt(listener.(*net.TCPListener), unsentBytes)
}

// Adopt is Listen for a listener that is bound already, and closes it.
func Adopt(listener *net.TCPListener, unsentBytes int) (Socket, netip.AddrPort, error) {
	defer listener.Close() // The duplicate lives on, unknown to the runtime's own poller.
	socket, err := duplicate(listener)
	if err != nil {
		return 0, netip.AddrPort{}, fmt.Errorf("set up the listener on %s: %w", listener.Addr(), err)
	}
	if err := socket.setListenerOptions(unsentBytes); err != nil {
		socket.Close()
		return 0, netip.AddrPort{}, fmt.Errorf("set up the listener on %s: %w", listener.Addr(), err)
	}
	return socket, listener.Addr().(*net.TCPAddr).AddrPort(), nil
}

func duplicate(listener *net.TCPListener) (Socket, error) {
	raw, err := listener.SyscallConn()
	if err != nil {
		return 0, err
	}
	var copied int
	var copyErr error
	err = raw.Control(func(fd uintptr) {
		copied, copyErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	})
	if err != nil {
		return 0, err
	}
	return Socket(copied), copyErr
}

func (s Socket) setListenerOptions(unsentBytes int) error {
	for _, o := range listenerOptions {
		if err := unix.SetsockoptInt(int(s), o.level, o.name, o.value); err != nil {
			return err
		}
	}
	return unix.SetsockoptInt(int(s), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
}

// The calls below never block, so they are raw: the scheduler need not hear of them.

// Accept takes a connection from a listening socket. Errors other than ErrNotReady mean that
// the system is short of something.
func (s Socket) Accept() (Socket, netip.Addr, error) {
	for {
		var peer unix.RawSockaddrInet6
		size := uint32(unsafe.Sizeof(peer))
		fd, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(s), uintptr(unsafe.Pointer(&peer)),
			uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
		if errno == unix.EINTR || errno == unix.ECONNABORTED {
			continue
		}
		if errno != 0 {
			return 0, netip.Addr{}, socketError(errno)
		}
		return Socket(fd), addrOf(&peer), nil
	}
}

// addrOf decodes a socket address of either family. That of IPv6 is the larger, so both fit in it.
func addrOf(raw *unix.RawSockaddrInet6) netip.Addr {
	if raw.Family == unix.AF_INET {
		raw4 := (*unix.RawSockaddrInet4)(unsafe.Pointer(raw))
		return netip.AddrFrom4(raw4.Addr)
	}
	return netip.AddrFrom16(raw.Addr).Unmap()
}

// Read fills as much of b as it can; b must not be empty. A short read has emptied the socket.
func (s Socket) Read(b []byte) (int, error) {
	n, err := s.transfer(unix.SYS_RECVFROM, b, 0)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

// Write sends as much of b as there is room for.
func (s Socket) Write(b []byte) (int, error) {
	return s.transfer(unix.SYS_SENDTO, b, unix.MSG_NOSIGNAL)
}

func (s Socket) transfer(call uintptr, b []byte, flags uintptr) (int, error) {
	for {
		n, _, errno := unix.RawSyscall6(call, uintptr(s), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), flags, 0, 0)
		if errno == unix.EINTR {
			continue
		}
		if errno != 0 {
			return 0, socketError(errno)
		}
		return int(n), nil
	}
}

func socketError(errno unix.Errno) error {
	if errno == unix.EAGAIN {
		return ErrNotReady
	}
	return errno
}

// Peer is the address at the other end, or the zero value if that has gone.
func (s Socket) Peer() netip.Addr {
	name, _ := unix.Getpeername(int(s))
	switch peer := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrFrom4(peer.Addr)
	case *unix.SockaddrInet6:
		return netip.AddrFrom16(peer.Addr).Unmap()
	}
	return netip.Addr{}
}

// Queued is how much of what was written the peer has not acknowledged yet.
func (s Socket) Queued() int32 {
	n, _ := unix.IoctlGetInt(int(s), unix.SIOCOUTQ)
	return int32(n)
}

// Unread is how much input waits in the socket.
func (s Socket) Unread() int32 {
	n, _ := unix.IoctlGetInt(int(s), unix.SIOCINQ)
	return int32(n)
}

// Silences says how long ago data was last sent and received, or else the handshake was, to within a tick
// of the kernel's clock.
func (s Socket) Silences() (sent, received time.Duration) {
	var info unix.TCPInfo
	size := uint32(unsafe.Offsetof(info.Last_ack_recv))
	// It fails only for what is not an open TCP socket.
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(s), unix.IPPROTO_TCP, unix.TCP_INFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return time.Duration(info.Last_data_sent) * time.Millisecond, time.Duration(info.Last_data_recv) * time.Millisecond
}

// Ended reports whether the connection is over, as after a reset. Queued then means nothing.
func (s Socket) Ended() bool { return !s.Peer().IsValid() }

// CloseWrite tells the peer that nothing follows what was written.
func (s Socket) CloseWrite() { _ = unix.Shutdown(int(s), unix.SHUT_WR) }

// DiscardOnClose makes Close reset the connection. The kernel would otherwise keep what is unsent
// for minutes.
func (s Socket) DiscardOnClose() {
	_ = unix.SetsockoptLinger(int(s), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

// Close frees the socket and its number.
func (s Socket) Close() { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(s), 0, 0) }

// Conn turns the socket into a connection for blocking use. The socket is gone even if that fails.
func (s Socket) Conn() (*net.TCPConn, error) {
	file := os.NewFile(uintptr(s), "client")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}
