package server

import "github.com/beacon/beacon/qmail/wire"

// submit queues the work's write, a Tell or an ack, for the next commit. The write points into the
// work's buffer, which therefore stays as it is until the engine has called work.done.
func (c *conn) submit() {
	write := &c.work.write
	if err := c.server.engine.Submit(write); err != nil {
		write.Err = err
		c.answerWrite()
		return
	}
	c.state = committing
	c.submitted = true
}

// done brings the result that the work's connection awaits. The caller is mostly the leader of a
// commit, for which all writers wait, so it takes only the step that sends the reply.
//
// The result may come before the runner that asked for it has yielded. That runner then takes the step.
func (w *work) done() {
	c := w.conn
	isRunner := c.claim(resultReady)
	if !isRunner {
		return
	}
	c.step(c.takeNews())
	c.leave()
}

// answerWrite replies once the write in hand is durable or has failed.
func (c *conn) answerWrite() {
	c.server.chargeDecision(&c.work.write)
	if c.work.request.Command == wire.CommandTell {
		c.answerTell()
	} else {
		c.answerAck()
	}
}
