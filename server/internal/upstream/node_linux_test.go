package upstream

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os/exec"
	"testing"
	"time"
)

func TestNextConnectionWaitsUntilABusyNodeHasAcceptedOne(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			listener, err := net.Listen("tcp", address)
			if err != nil {
				t.Skip(err)
			}
			defer listener.Close()
			if _, known := acceptQueue(listener.Addr().(*net.TCPAddr).AddrPort()); !known && !hasSocketDiagnostics() {
				t.Skip("the kernel does not show accept queues")
			}
			stranded, err := net.Dial("tcp", listener.Addr().String()) // The node is one behind already.
			if err != nil {
				t.Fatal(err)
			}
			defer stranded.Close()

			node := NewNode(listener.Addr().String())
			node.lockTimeout = time.Hour
			dial := func(timeout time.Duration) error {
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				conn, err := node.dial(ctx, new(net.Dialer), 0)
				if err == nil {
					t.Cleanup(func() { conn.accepted(); conn.Close() })
				}
				return err
			}
			if err := dial(time.Minute); err != nil {
				t.Fatal(err)
			}
			if err := dial(100 * time.Millisecond); !errors.Is(err, ErrNoTime) {
				t.Fatalf("a second connection was opened before the node had looked: %v", err)
			}
			accepted, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer accepted.Close()
			if err := dial(time.Minute); err != nil {
				t.Fatal(err)
			}
		})
	}
}

// hasSocketDiagnostics asks ss, which shows a socket's memory only if it can use sock_diag.
func hasSocketDiagnostics() bool {
	output, err := exec.Command("ss", "-ltnH", "--memory").Output()
	return err == nil && bytes.Contains(output, []byte("skmem"))
}

// overdue is a context whose deadline has passed, and whose timer has yet to fire.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Unix(1, 0), true }

func TestDialJustAfterTheDeadlineDoesNotBlameTheNode(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_, err = NewNode(listener.Addr().String()).dial(overdue{t.Context()}, new(net.Dialer), 0)
	if !errors.Is(err, ErrNoTime) {
		t.Fatalf("the error is %v", err)
	}
}
