//go:build linux

package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/beacon/beacon/qmail/wire"
)

// nothingVariable holds the address on which a copy of this program is to do nothing.
const nothingVariable = "BENCH_DO_NOTHING_ON"

// Nothing is the limit of every other server: it takes a beacon's requests and answers each with
// success, having read only its length. It is a copy of this program, which must call
// BecomeNothing first thing.
func Nothing(keys *Keys) (*Peer, error) {
	program, err := os.Executable()
	return &Peer{
		Name: "nothing", Version: "built in", Settings: "one epoll loop; no decryption, no storage",
		Protocol: &qmailProtocol{keys: keys, raida: startedRAIDA, statusOnly: true}, Forgets: true,
		command:     func(*Server) ([]string, error) { return []string{program}, nil },
		environment: func(s *Server) []string { return []string{nothingVariable + "=" + s.Address.String()} },
	}, err
}

// BecomeNothing returns at once, unless this process was started as the server that does nothing.
func BecomeNothing() {
	if address, err := netip.ParseAddrPort(os.Getenv(nothingVariable)); err == nil {
		fmt.Fprintln(os.Stderr, doNothing(address))
		os.Exit(1)
	}
}

// nothing keeps, for each descriptor, the start of a request that has not arrived whole.
type nothing struct {
	epoll, listener int
	partial         map[int][]byte
	in, replies     []byte
}

func doNothing(address netip.AddrPort) error {
	n := nothing{partial: map[int][]byte{}, in: make([]byte, 64<<10)}
	var errs [2]error
	n.epoll, errs[0] = unix.EpollCreate1(0)
	n.listener, errs[1] = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	err := errors.Join(errs[0], errs[1],
		unix.SetsockoptInt(n.listener, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(n.listener, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1), // Connections inherit it.
		unix.Bind(n.listener, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}),
		unix.Listen(n.listener, 4096), n.watch(n.listener))
	for events := make([]unix.EpollEvent, 256); err == nil || errors.Is(err, unix.EINTR); {
		var ready int
		ready, err = unix.EpollWait(n.epoll, events, -1)
		for _, event := range events[:max(0, ready)] {
			if fd := int(event.Fd); fd == n.listener {
				n.accept()
			} else {
				n.answer(fd)
			}
		}
	}
	return fmt.Errorf("do nothing on %s: %w", address, err)
}

func (n *nothing) watch(fd int) error {
	return unix.EpollCtl(n.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

// accept leaves the sockets blocking: reads do not wait, and a write then need not be resumed.
func (n *nothing) accept() {
	for {
		fd, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(n.listener), 0, 0, 0, 0, 0)
		if errno != 0 {
			return
		}
		if n.watch(int(fd)) != nil {
			_ = unix.Close(int(fd))
		}
	}
}

func (n *nothing) answer(fd int) {
	size, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&n.in[0])), uintptr(len(n.in)), unix.MSG_DONTWAIT, 0, 0)
	if errno == unix.EAGAIN {
		return
	}
	if errno != 0 || size == 0 {
		delete(n.partial, fd)
		_ = unix.Close(fd)
		return
	}
	in := n.in[:size]
	if start, ok := n.partial[fd]; ok {
		in = append(start, in...)
		delete(n.partial, fd)
	}
	success := [wire.HeaderSize]byte{atStatus: byte(wire.StatusOK)}
	for n.replies = n.replies[:0]; len(in) >= wire.HeaderSize; n.replies = append(n.replies, success[:]...) {
		length := wire.HeaderSize + int(binary.BigEndian.Uint16(in[atBodyLength:]))
		if len(in) < length {
			break
		}
		in = in[length:]
	}
	if len(in) > 0 {
		n.partial[fd] = append([]byte(nil), in...)
	}
	if len(n.replies) > 0 {
		_, _, _ = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&n.replies[0])), uintptr(len(n.replies)), unix.MSG_NOSIGNAL, 0, 0)
	}
}
