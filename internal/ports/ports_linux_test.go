package ports

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"
)

func reserve(t *testing.T, set *Set) netip.AddrPort {
	t.Helper()
	address, err := set.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	return address
}

// The kernel picks among some 7,000 ports, so 300 that were not held would soon be picked again.
func TestKernelGivesAReservedPortToNobodyElse(t *testing.T) {
	const count = 300
	var set Set
	defer set.Release()
	reserved := map[string]bool{}
	for range count {
		reserved[reserve(t, &set).String()] = true
	}
	if len(reserved) != count {
		t.Fatalf("%d reservations gave %d ports", count, len(reserved))
	}
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
		if reserved[listener.Addr().String()] {
			t.Fatalf("a listener was given %v", listener.Addr())
		}
	}
}

func TestServerCanStartAndRestartOnAReservedPort(t *testing.T) {
	var set Set
	defer set.Release()
	address := reserve(t, &set).String()
	for range 2 {
		if _, err := net.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("without a server, a dial got %v", err)
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		conn.Close()
		listener.Close()
	}
}
