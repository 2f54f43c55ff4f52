package poller

import (
	"net"
	"net/netip"
	"testing"
)

// The cap on connections exempts loopback, so a wrongly decoded address would cap or free anybody.
func TestAcceptNamesThePeer(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			listener, bound, err := Listen(address, 1<<16)
			if err != nil {
				t.Skipf("no such loopback here: %v", err)
			}
			defer listener.Close()
			p, err := New()
			check(t, err)
			defer p.Close()
			check(t, p.Add(listener, 7))
			client, err := net.Dial("tcp", bound.String())
			check(t, err)
			defer client.Close()
			_, err = client.Write([]byte("x"))
			check(t, err)

			var event Event
			check(t, p.Loop(func(events []Event) bool { event = events[0]; return false }))
			socket, peer, err := listener.Accept()
			check(t, err)
			socket.Close()
			if event != (Event{Socket: listener, Tag: 7}) || peer != netip.MustParseAddrPort(address).Addr() {
				t.Errorf("got the event %+v and the peer %v", event, peer)
			}
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
