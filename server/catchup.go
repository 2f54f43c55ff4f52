package server

import (
	"time"

	"github.com/beacon/beacon/qmail"
)

// catchUp sets aside a wait whose cursor is from a node that is further on, since a loop must not
// wait for the cluster.
func (c *conn) catchUp(q query, hold time.Duration, key, an qmail.AN) {
	s, w := c.server, c.work
	c.state, w.caughtUp = committing, func() { c.answerOrPark(q, hold, key, an) }
	go func() {
		w.write.Err = s.engine.CatchUp(q.after)
		w.done(&w.write)
	}()
}

func (c *conn) resumeCaughtUp() {
	w := c.work
	then := w.caughtUp
	if w.caughtUp = nil; w.write.Err != nil {
		c.answer(c.server.statusOf(w.write.Err))
	} else {
		then()
	}
}
