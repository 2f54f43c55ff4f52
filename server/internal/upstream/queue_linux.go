package upstream

import (
	"encoding/binary"
	"math"
	"net/netip"

	"golang.org/x/sys/unix"
)

// diagRequest is a netlink header and an inet_diag_req_v2: see sock_diag(7).
type diagRequest struct {
	Header           unix.NlMsghdr
	Family, Protocol uint8
	_                [2]byte
	States           uint32
	Port             [2]byte
	_                [2]byte // The peer's, which a listener does not have.
	Address          [16]byte
	_                [16 + 4]byte
	Cookie           uint64
}

// Where the reply has the netlink header's type, and the four bytes of idiag_rqueue.
const (
	atMessageType  = 4
	atReceiveQueue = unix.SizeofNlMsghdr + 56
)

// acceptQueue is how many connections a listener on this machine has yet to accept, which ss shows as Recv-Q.
func acceptQueue(listener netip.AddrPort) (length int, known bool) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, encodeDiagRequest(listener)); err != nil {
		return 0, false
	}
	var reply [512]byte
	n, err := unix.Read(fd, reply[:]) // The kernel has answered by the time the write returns.
	if err != nil || n < atReceiveQueue+4 {
		return 0, false
	}
	if binary.NativeEndian.Uint16(reply[atMessageType:]) != unix.SOCK_DIAG_BY_FAMILY {
		return 0, false // The reply is an error.
	}
	return int(binary.NativeEndian.Uint32(reply[atReceiveQueue:])), true
}

func encodeDiagRequest(listener netip.AddrPort) []byte {
	const anyState, noCookie = math.MaxUint32, math.MaxUint64
	r := diagRequest{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: anyState, Cookie: noCookie}
	r.Header = unix.NlMsghdr{Len: uint32(binary.Size(r)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if listener.Addr().Is6() {
		r.Family = unix.AF_INET6
	}
	binary.BigEndian.PutUint16(r.Port[:], listener.Port())
	copy(r.Address[:], listener.Addr().AsSlice())
	encoded, _ := binary.Append(nil, binary.NativeEndian, r) // It cannot fail, since r has a fixed size.
	return encoded
}
