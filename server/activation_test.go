//go:build linux

package server

import (
	"net"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail/wire"
)

// keptSocket holds a port open as systemd does, and returns what hands it to a server.
func keptSocket(t *testing.T) func() *net.TCPListener {
	kept, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { kept.Close() })
	return func() *net.TCPListener {
		file, err := kept.File()
		must(t, err)
		defer file.Close()
		listener, err := net.FileListener(file)
		must(t, err)
		return listener.(*net.TCPListener)
	}
}

func TestKeptSocketIsServedWhileRelaysFinishAndThenWaitsForTheSuccessor(t *testing.T) {
	pass := keptSocket(t)
	b := run(t, Options{Listener: pass(), Upstream: standIn(t, mirror)}, func(s *Server) { s.relay.DrainSilence = testTimeout })
	old := b.dial().write(foreign)
	old.expectBytes(foreign)
	closed := make(chan error)
	go func() { closed <- b.Close() }()
	eventually(t, "the server is closing", b.closing.Load)

	b.wantMail(bob)
	young := b.dial().write(foreign)
	young.expectBytes(foreign)
	old.write([]byte("the rest")).expectBytes([]byte("the rest"))
	old.Close()
	young.write([]byte("and more")).expectBytes([]byte("and more"))
	young.Close()
	must(t, <-closed)

	r := wait(bob, wire.Wait{NoPark: true})
	waiting := b.dial().write(r.packet)
	o := b.options
	o.Listener = pass()
	run(t, o)
	waiting.expect(wire.StatusOK, r)
}

func TestRelaysThatNeverPauseDoNotKeepTheSuccessorWaiting(t *testing.T) {
	b := run(t, Options{Listener: keptSocket(t)(), Upstream: standIn(t, mirror)}, func(s *Server) {
		s.relay.DrainSilence, s.relay.DrainTimeout = time.Hour, time.Hour
		s.lastRelays.serveTimeout, s.lastRelays.grace = time.Millisecond, time.Millisecond
	})
	c := b.dial().write(foreign)
	c.expectBytes(foreign)
	closed := make(chan error)
	go func() { closed <- b.Close() }()
	c.expectEnd()
	must(t, <-closed)
}

func TestRequestOnItsWayIsAnsweredBeforeAKeptSocketIsGivenUp(t *testing.T) {
	b, r := run(t, Options{Listener: keptSocket(t)()}), tell(newRecord(alice), bob)
	c := b.dial().write(r.packet[:40])
	b.awaitRead()
	b.stopSweeping <- struct{}{} // The moment that it gets must not pass on a slow machine.
	closed := make(chan error)
	go func() { closed <- b.Close() }()
	eventually(t, "the server is stopping", b.stopping.Load)
	for conn := range b.conns.all {
		conn.nudge(serverChanged)
	}
	c.write(r.packet[40:]).expect(wire.StatusOK, r)
	c.Close()
	must(t, <-closed)
}
