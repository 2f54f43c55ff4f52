package client

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

const (
	maxIdleConns = 4
	maxIdleTime  = 45 * time.Second // A beacon keeps an idle connection for 60.
)

// idlePool keeps one node's connections between commands.
//
// A goroutine reads from each, to learn when the node closes it. A Tell that was written to such a
// connection would look like one that the node took and never answered, and would have to settle.
type idlePool struct {
	mu     sync.Mutex // Guards what follows.
	conns  []*idleConn
	closed bool
}

type idleConn struct {
	net.Conn
	since   time.Time
	readErr chan error // Gets the end of the goroutine's read.
}

// keep keeps conn for the next command, or closes it if it is not wanted.
func (p *idlePool) keep(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.conns) >= maxIdleConns {
		_ = conn.Close()
		return
	}
	idle := &idleConn{Conn: conn, since: time.Now(), readErr: make(chan error, 1)}
	_ = conn.SetDeadline(time.Time{}) // If it is closed, the read says so.
	go idle.watch()
	p.conns = append(p.conns, idle)
}

// take returns a connection that still seems open, or nil.
func (p *idlePool) take() net.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.conns) > 0 {
		idle := p.conns[len(p.conns)-1]
		p.conns = p.conns[:len(p.conns)-1]
		usable := idle.stopWatching()
		if usable && time.Since(idle.since) < maxIdleTime {
			return idle.Conn
		}
		_ = idle.Close()
	}
	return nil
}

// drain closes the connections that are idle now.
func (p *idlePool) drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range p.conns {
		_ = idle.Close()
	}
	p.conns = nil
}

// close is drain, and keeps no connection from then on.
func (p *idlePool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.drain()
}

// watch closes the connection if the node does, or if it sends what nobody asked for.
func (c *idleConn) watch() {
	_, err := c.Read(make([]byte, 1))
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		_ = c.Close()
	}
	c.readErr <- err
}

// stopWatching reports whether the connection was silent all the while.
func (c *idleConn) stopWatching() (usable bool) {
	if err := c.SetDeadline(time.Unix(1, 0)); err != nil {
		return false
	}
	return errors.Is(<-c.readErr, os.ErrDeadlineExceeded)
}
