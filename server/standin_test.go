//go:build linux

package server

import (
	"bytes"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// standIn serves each connection with handle and then closes it, as raidax does.
func standIn(t *testing.T, handle func(*net.TCPConn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return serveStandIn(t, listener, handle)
}

// fragileStandIn also accepts as raidax does, so connections that open together leave it behind for good.
func fragileStandIn(t *testing.T, handle func(*net.TCPConn)) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	must(t, err)
	t.Cleanup(func() { unix.Close(epoll) })
	raw, err := listener.SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) {
		must(t, unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, int(fd), &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET}))
	}))
	return serveStandIn(t, &edgeListener{Listener: listener, epoll: epoll}, handle)
}

// edgeListener accepts one connection for each edge-triggered event, and is busy for a moment after each.
type edgeListener struct {
	net.Listener
	epoll  int
	closed atomic.Bool
}

func (l *edgeListener) Accept() (net.Conn, error) {
	time.Sleep(time.Millisecond)
	for n := 0; n < 1 && !l.closed.Load(); {
		n, _ = unix.EpollWait(l.epoll, make([]unix.EpollEvent, 1), 20)
	}
	return l.Listener.Accept()
}

func (l *edgeListener) Close() error {
	defer l.closed.Store(true)
	return l.Listener.Close()
}

func serveStandIn(t *testing.T, listener net.Listener, handle func(*net.TCPConn)) string {
	var handlers sync.WaitGroup
	handlers.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			handlers.Go(func() {
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(testTimeout))
				handle(conn.(*net.TCPConn))
			})
		}
	})
	t.Cleanup(func() { listener.Close(); handlers.Wait() })
	return listener.Addr().String()
}

// deadAddress returns a loopback address that refuses connections and that nothing else can take.
func deadAddress(t *testing.T) string {
	conn, err := net.Dial("tcp", standIn(t, stall))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

func stall(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) }

// A behaviour is how the stand-in's gate treats a recipient. It gets an honest reply of 250.
type behaviour func(conn *net.TCPConn, reply []byte)

func answers(status wire.Status) behaviour {
	return func(conn *net.TCPConn, reply []byte) {
		reply[2] = byte(status)
		_, _ = conn.Write(reply)
	}
}

func altered(change func(reply []byte)) behaviour {
	return func(conn *net.TCPConn, reply []byte) {
		change(reply)
		_, _ = conn.Write(reply)
	}
}

// inTurn uses each behaviour once, and then keeps to the last.
func inTurn(behaviours ...behaviour) behaviour {
	var asked atomic.Int64
	return func(conn *net.TCPConn, reply []byte) {
		behaviours[min(int(asked.Add(1)), len(behaviours))-1](conn, reply)
	}
}

var accepts = answers(wire.StatusOK)

func stalls(conn *net.TCPConn, _ []byte) { stall(conn) }
func resets(conn *net.TCPConn, _ []byte) { _ = conn.SetLinger(0) }

// standInGate checks each Tell as a server would, and remembers it.
type standInGate struct {
	address string

	mu        sync.Mutex
	questions []question
}

type question struct {
	recipient qmail.Mailbox
	header    []byte
	plain     []byte
}

// newStandInGate accepts for recipients without a behaviour.
func newStandInGate(t *testing.T, behaviours map[qmail.Mailbox]behaviour) *standInGate {
	g := new(standInGate)
	g.address = fragileStandIn(t, func(conn *net.TCPConn) {
		header := make([]byte, wire.HeaderSize)
		_, _ = io.ReadFull(conn, header)
		request, status := wire.Server{RAIDA: testRAIDA}.ParseHeader(header)
		body := make([]byte, request.BodySize)
		_, _ = io.ReadFull(conn, body)
		if status == wire.StatusOK {
			status = request.Open(body, anOf(request.KeyCoin))
		}
		if request.Command == wire.CommandEcho {
			_, _ = conn.Write(request.AppendStatus(nil, status, 0))
			return
		}
		tell, tellStatus := request.Tell()
		if status != wire.StatusOK || tellStatus != wire.StatusOK || tell.Recipients() != 1 {
			t.Errorf("the gate got a request with statuses %d and %d, or with several recipients", status, tellStatus)
			return
		}
		g.mu.Lock()
		g.questions = append(g.questions, question{tell.Recipient(0), header, bytes.Clone(body)})
		g.mu.Unlock()
		behave := behaviours[tell.Recipient(0)]
		if behave == nil {
			behave = accepts
		}
		behave(conn, request.AppendStatus(nil, wire.StatusOK, 0))
	})
	return g
}

// take returns the questions since the last call, in the order in which they came.
func (g *standInGate) take() []question {
	g.mu.Lock()
	defer g.mu.Unlock()
	questions := g.questions
	g.questions = nil
	return questions
}

func (g *standInGate) wantAsked(t *testing.T, want ...qmail.Mailbox) {
	t.Helper()
	if got := g.take(); !slices.EqualFunc(got, want, func(q question, m qmail.Mailbox) bool { return q.recipient == m }) {
		t.Fatalf("the gate was asked %d questions, want one about each of %v, in that order", len(got), want)
	}
}
