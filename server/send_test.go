//go:build linux

package server

import (
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail/wire"
)

// dialThin connects with the small segments and the small window of a thin link.
func (b *beacon) dialThin() client {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			must(b.t, syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400))
			must(b.t, syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4<<10))
		})
	}}
	conn, err := dialer.Dial("tcp", b.Addr().String())
	must(b.t, err)
	must(b.t, conn.SetDeadline(time.Now().Add(testTimeout)))
	b.t.Cleanup(func() { conn.Close() })
	return client{conn.(*net.TCPConn), b.t}
}

// The reply's end is still in the socket long after the server has written it, so the connection
// looks idle then.
func TestSteadyReaderGetsItsWholePageAndMayAskAgain(t *testing.T) {
	b, r := run(t, Options{}), wait(bob, wire.Wait{})
	b.stopSweeping <- struct{}{}
	b.fill(bob, 100)
	c := b.dialThin().write(r.packet)
	header := make([]byte, wire.HeaderSize)
	_, err := io.ReadFull(c, header)
	must(t, err)
	left, err := wire.ReplySize(header)
	must(t, err)
	for left > 0 {
		n, err := io.ReadFull(c, make([]byte, min(left, 16<<10))) // More than its window, so the queue moves.
		must(t, err)
		left -= n
		b.atRest(1)
		b.pass(sendTimeout / 3)
	}
	again := echo()
	c.write(again.packet).expect(wire.StatusOK, again)
}
