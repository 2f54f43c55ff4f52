package server

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// query is what a Peek, a Ping or a wait asks for.
type query struct {
	mailbox    qmail.Mailbox
	since      qmail.Timestamp // For Ping and Peek; the rest is for wait.
	after      qmail.Cursor
	maxRecords uint16
	device     qmail.Device
	hideAcked  bool
}

// poll is all that remains of a parked request. There may be millions, so every byte counts.
type poll struct {
	conn     *conn
	watch    *engine.Watch
	received time.Duration
	keys     keyPrint
	keyCoin  qmail.Mailbox
	query    query
	ended    atomic.Bool // Here and not in conn, where a late call would end the next poll.
	exchange wire.Exchange
}

// keyPrint stands for the two ANs that a poll was parked under.
type keyPrint uint64

var keyPrintSeed = maphash.MakeSeed()

func printKeys(key, an qmail.AN) keyPrint {
	return keyPrint(maphash.Comparable(keyPrintSeed, [2]qmail.AN{key, an}))
}

// mailSource is the engine, or the Tells of one commit.
type mailSource interface {
	Read(engine.Query, *engine.Page) error
	ReadSince(qmail.Mailbox, qmail.Timestamp, engine.Limit, *engine.Page) error
}

var _ engine.Watcher = (*poll)(nil)

// Ended has the poll answered with whatever it finds.
func (p *poll) Ended() {
	p.ended.Store(true)
	p.conn.nudge(woken)
}

// Changed has the mailbox read again on another goroutine, since a commit is waiting.
func (p *poll) Changed() {
	if p.conn.claim(woken) {
		go p.conn.runApart()
	}
}

// Arrived answers the poll from a commit's Tells alone. That is right only if it has looked at every
// commit before, which is sure while its connection has no runner.
func (p *poll) Arrived(tells *engine.Arrivals) {
	c := p.conn
	if !c.claimQuiet() {
		p.Changed()
		return
	}
	if c.poll == p {
		c.lookForMail(tells, false)
	}
	c.leave()
}

// startPoll answers a Peek, a Ping or a wait, or parks it.
func (c *conn) startPoll(who wire.Preamble, key qmail.AN) {
	s, w := c.server, c.work
	q, hold, status := s.parseQuery(&w.request, who)
	switch {
	case status != wire.StatusOK:
		c.answer(status)
	case s.engine.Behind(q.after):
		c.catchUp(q, hold, key, who.AN)
	default:
		c.answerOrPark(q, hold, key, who.AN)
	}
}

func (c *conn) answerOrPark(q query, hold time.Duration, key, an qmail.AN) {
	s, w := c.server, c.work
	switch {
	case c.answerQuery(s.engine, &q, hold == 0):
	case c.hungUp:
		c.finish()
	default:
		c.poll = &poll{
			conn: c, received: w.received, exchange: w.request.Exchange, query: q,
			keyCoin: w.request.KeyCoin, keys: printKeys(key, an),
		}
		c.state = parked
		c.setDeadline(0) // Every sweep checks its keys.
		c.poll.watch = s.engine.Watch(q.mailbox, hold, c.poll)
		c.answerQuery(s.engine, &q, false) // For a Tell that came after the first scan and before the watch.
	}
}

// parseQuery returns a hold of 0 for a request that must not park.
func (s *Server) parseQuery(request *wire.Request, who wire.Preamble) (q query, hold time.Duration, status wire.Status) {
	q, hold = query{mailbox: who.Mailbox, device: who.Device}, s.options.MaxHold
	if request.Command.Legacy() {
		if q.since, status = request.Since(); request.Command == wire.CommandPeek {
			hold = 0
		}
		return q, hold, status
	}
	wait, status := request.Wait()
	q.after, q.hideAcked, q.maxRecords = wait.Cursor, wait.HideAcked, uint16(wait.MaxRecords)
	if wait.NoPark {
		hold = 0
	} else if wait.MaxHold > 0 {
		hold = min(hold, wait.MaxHold)
	}
	return q, hold, status
}

// tendPoll reports whether the poll is over. One that has nothing to show stays parked.
func (c *conn) tendPoll(n news) bool {
	if c.hungUp {
		c.finish()
		return true
	}
	return n&woken != 0 && c.lookForMail(c.server.engine, c.poll.ended.Load())
}

func (c *conn) lookForMail(source mailSource, ended bool) (answered bool) {
	s, p := c.server, c.poll
	c.resume()
	if status := s.checkKeys(p); status != wire.StatusOK {
		c.answer(status)
		return true
	}
	answered = c.answerQuery(source, &p.query, ended)
	if answered && !ended {
		s.metrics.observeWake(s.now())
	}
	return answered
}

// checkPollsKeys ends a poll whose coin has changed hands. A page that cannot be read now is
// left to fail the poll when it wakes.
func (c *conn) checkPollsKeys() {
	if c.server.checkKeys(c.poll) == wire.StatusWrongAN {
		c.resume()
		c.answer(wire.StatusWrongAN)
	}
}

func (s *Server) checkKeys(p *poll) wire.Status {
	an, status := s.lookUp(p.query.mailbox, wire.StatusWrongAN)
	key := an
	if status == wire.StatusOK && p.keyCoin != p.query.mailbox {
		key, status = s.lookUp(p.keyCoin, wire.StatusWrongAN)
	}
	if status == wire.StatusOK && printKeys(key, an) != p.keys {
		return wire.StatusWrongAN
	}
	return status
}

// resume makes the parked poll the request in hand again.
func (c *conn) resume() {
	w := c.borrowWork()
	w.request, w.received = c.poll.exchange.Resume(), c.poll.received
	w.requester = requesterOf(c.poll.query.mailbox)
}

func (c *conn) unpark() {
	if c.poll != nil {
		c.poll.watch.Cancel()
		c.poll = nil
	}
}

// answerQuery scans the mailbox and replies, unless there is nothing to list and it may wait.
func (c *conn) answerQuery(source mailSource, q *query, final bool) (answered bool) {
	memory := c.server.scans
	if _, inCommit := source.(*engine.Arrivals); inCommit {
		memory = nil // A commit waits for no reader.
	}
	buffers := memory.take()
	defer memory.give(buffers)
	s, request, page := c.server, &c.work.request, &buffers.page
	err := c.scan(source, q, page)
	switch {
	case err != nil:
		c.answer(s.statusOf(err))
	case len(page.Tells) == 0 && !final:
		return false
	case len(page.Tells) == 0 && request.Command == wire.CommandPing:
		c.answer(wire.StatusHoldEnded)
	case request.Command.Legacy():
		c.sendList(buffers)
	default:
		c.sendPage(buffers)
	}
	return true
}

func (c *conn) scan(source mailSource, q *query, page *engine.Page) error {
	request := &c.work.request
	if request.Command.Legacy() {
		return source.ReadSince(q.mailbox, q.since, engine.Limit{Tells: wire.MaxListRecords, Bytes: request.Room()}, page)
	}
	// A wait can be paged, so it gets a shorter page when the buffers are filling up.
	limit := engine.Limit{Tells: int(q.maxRecords), Bytes: c.pageRoom(), BytesPerTell: wire.EntryHeaderSize}
	return source.Read(engine.Query{Mailbox: q.mailbox, Device: q.device, After: q.after, HideAcked: q.hideAcked, Limit: limit, CaughtUp: true}, page)
}

func (c *conn) sendList(b *scratch) {
	b.records = b.records[:0]
	for i := range b.page.Tells {
		b.records = append(b.records, b.page.Tells[i].Record)
	}
	spent := c.spent()
	b.reply = c.work.request.AppendList(b.reply[:0], wire.List{Records: b.records, LeftOut: b.page.Total - len(b.records)}, spent)
	if len(b.reply) > c.listRoom() {
		c.answer(wire.StatusLimited) // A list cannot be paged, and a shorter one would hide mail.
		return
	}
	c.send(b.reply, wire.StatusOK, spent)
}

func (c *conn) sendPage(b *scratch) {
	b.entries = b.entries[:0]
	for i := range b.page.Tells {
		b.entries = append(b.entries, wire.Entry(b.page.Tells[i]))
	}
	page := wire.Page{Entries: b.entries, Total: b.page.Total, Next: b.page.Next, CursorExpired: b.page.CursorExpired}
	spent := c.spent()
	b.reply = c.work.request.AppendPage(b.reply[:0], &page, spent)
	c.send(b.reply, wire.StatusOK, spent)
}
