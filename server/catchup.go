package server

// catchUp is a wait whose cursor came from a node of the cluster that is further on than this one.
type catchUp struct {
	request pollRequest
	err     error // The goroutine sets it before it calls work.done.
}

// beginCatchUp sets a wait aside until the engine has reached its cursor. That takes a goroutine, since
// a loop must not wait for the cluster.
func (c *conn) beginCatchUp(r pollRequest) {
	s, w := c.server, c.work
	pending := &catchUp{request: r}
	w.catchUp = pending
	c.state = catchingUp
	go func() {
		pending.err = s.engine.CatchUp(pending.request.query.after)
		w.done()
	}()
}

func (c *conn) resumeCaughtUp() {
	pending := c.work.catchUp
	c.work.catchUp = nil
	if pending.err != nil {
		c.answer(c.server.statusOf(pending.err))
		return
	}
	c.answerOrPark(&pending.request)
}
