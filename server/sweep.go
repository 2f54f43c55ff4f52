package server

import "time"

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
	s.share.Sweep()
	s.ackLimit.Sweep(s.now())
}

func (c *conn) setDeadline(t timeout) { c.deadline.Store(c.server.sweeps.Load() + uint32(t)) }

func (c *conn) shortenDeadline(t timeout) {
	c.deadline.Store(min(c.deadline.Load(), c.server.sweeps.Load()+uint32(t)))
}

func (c *conn) overdue() bool { return c.server.sweeps.Load() > c.deadline.Load() }
