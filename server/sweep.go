package server

import (
	"math"
	"time"
)

// A sweep looks at every connection's deadline. Counting time in sweeps spares each request a
// timer. The holds of parked polls are exact, and are the engine's.
const sweepInterval = time.Second

// timeout is a number of sweeps.
type timeout uint32

const (
	idleTimeout     timeout = 120 // Between requests.
	requestTimeout  timeout = 15  // From a request's first byte to its last.
	sendTimeout     timeout = 30  // Without the client taking any of its reply.
	lingerTimeout   timeout = 2   // For the client to read a last reply and close.
	shutdownTimeout timeout = 2   // For the client to take a reply once the server is stopping.

	// everySweep is for a connection that has something checked at each sweep, instead of a deadline.
	everySweep timeout = 0
)

func (s *Server) sweepUntilStopped() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.sweep()
		case <-s.stopSweeping:
			return
		}
	}
}

func (s *Server) sweep() {
	s.sweeps.Add(1)
	for c := range s.conns.all {
		if c.overdue() || c.hasBacklog() {
			c.nudge(swept)
		}
	}
	s.qmailRate.Sweep(s.now())
	s.beaconRate.Sweep(s.now())
	s.timeShare.Sweep()
	s.ackLimit.Sweep(s.now())
}

func (c *conn) setDeadline(t timeout) { c.deadline.Store(c.server.sweeps.Load() + uint32(t)) }

func (c *conn) shortenDeadline(t timeout) {
	deadline := c.server.sweeps.Load() + uint32(t)
	c.deadline.Store(min(c.deadline.Load(), deadline))
}

func (c *conn) clearDeadline() { c.deadline.Store(math.MaxUint32) }

// overdue may be called by anybody, not only by the runner.
func (c *conn) overdue() bool { return c.server.sweeps.Load() > c.deadline.Load() }

// checkDeadlines is the runner's part of a sweep.
func (c *conn) checkDeadlines() {
	mayHaveUnreadReply := c.hasBacklog() || c.state == sending || c.state == lingering
	if mayHaveUnreadReply {
		c.checkReader()
	}
	if c.overdue() {
		c.expire()
	}
}

// expire acts on a deadline that has passed. A connection that waits for the server has none.
func (c *conn) expire() {
	switch c.state {
	case idle:
		c.drop(droppedIdle)
	case receiving, awaitingStore:
		c.drop(droppedSlowRequest)
	case sending:
		if c.work.hasShutdownDeadline {
			c.dropUnread(droppedSlowReader)
		}
	case lingering:
		stillDelivering := c.sendQueue.Load() > 0 && !c.server.stopping.Load() && !c.socket.Ended()
		if !stillDelivering {
			c.close()
		}
	case parked:
		c.endPollIfKeysChanged()
	}
}
