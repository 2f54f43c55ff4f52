package server

import (
	"errors"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

// serve answers the request in hand, parks it, or submits its write.
func (c *conn) serve(body []byte, key qmail.AN) {
	request := &c.work.request
	status := request.Open(body, key)
	if status != wire.StatusOK || request.Command == wire.CommandEcho {
		c.answer(status)
		return
	}
	who, status := c.server.authenticate(request, key)
	if status != wire.StatusOK {
		c.answer(status)
		return
	}
	c.work.requester = requesterOf(who.Mailbox)
	if !c.server.allow(who.Mailbox, request.Command, c.work.received) {
		c.server.noteRateLimited(request)
		c.answer(wire.StatusLimited)
		return
	}
	c.takeTurn(who, key)
}

// keyOf finishes the checks of a header whose own status is given.
func (s *Server) keyOf(request *wire.Request, header wire.Status) (qmail.AN, wire.Status) {
	if header != wire.StatusOK || !request.Encrypted {
		return qmail.AN{}, header
	}
	return s.lookUp(request.KeyCoin, wire.StatusUnknownKeyCoin)
}

func (s *Server) authenticate(request *wire.Request, key qmail.AN) (wire.Preamble, wire.Status) {
	who, status := request.Preamble()
	an := key
	if status == wire.StatusOK && who.Mailbox != request.KeyCoin {
		an, status = s.lookUp(who.Mailbox, wire.StatusUnknownMailbox)
	}
	if status == wire.StatusOK && !an.Equal(who.AN) {
		status = wire.StatusWrongAN
	}
	return who, status
}

// coinFailure is the latest coin that could not be looked up.
type coinFailure struct{ mailbox qmail.Mailbox }

func (s *Server) lookUp(m qmail.Mailbox, notIssued wire.Status) (qmail.AN, wire.Status) {
	an, err := s.coins.AN(m)
	return an, s.statusOfCoin(m, err, notIssued)
}

func (s *Server) statusOfCoin(m qmail.Mailbox, err error, notIssued wire.Status) wire.Status {
	switch {
	case err == nil:
		return wire.StatusOK
	case errors.Is(err, coins.ErrNotIssued) && s.options.CoinsBehind != nil && s.options.CoinsBehind():
		return wire.StatusInternal
	case errors.Is(err, coins.ErrNotIssued):
		return notIssued
	}
	s.coinFailure.Store(&coinFailure{m})
	s.metrics.coinErrors.Inc()
	s.log.Warn("cannot read a coin page", "error", err)
	return wire.StatusInternal
}

// allow comes after authentication, so that nobody can spend another's allowance.
func (s *Server) allow(m qmail.Mailbox, command wire.Command, now time.Duration) bool {
	if command.Group() == wire.GroupBeacon {
		return s.beaconRate.Allow(m, now)
	}
	return s.qmailRate.Allow(m, now)
}

// statusOf translates an error of the engine.
func (s *Server) statusOf(err error) wire.Status {
	switch {
	case errors.Is(err, engine.ErrCursorFormat):
		return wire.StatusBadField
	case errors.Is(err, engine.ErrForeignCursor):
		return wire.StatusNotHere
	case errors.Is(err, engine.ErrBusy):
		return wire.StatusLimited
	case errors.Is(err, engine.ErrDisk):
		s.log.Warn("the disk refuses writes", "error", err)
		return wire.StatusDiskRefused
	}
	s.log.Warn("a request failed", "error", err)
	return wire.StatusInternal
}

func (c *conn) beaconStatus(who wire.Preamble) {
	s, request := c.server, &c.work.request
	if status := request.BeaconStatus(); status != wire.StatusOK {
		c.answer(status)
		return
	}
	mailbox, err := s.engine.Status(who.Mailbox, who.Device)
	if err != nil {
		c.answer(s.statusOf(err))
		return
	}
	info := wire.Info{
		Commands: wire.AllCommands, ServerTime: time.Now(),
		Retained: mailbox.Retained, Unacked: mailbox.Unacked, NewestCursor: mailbox.Newest, ParkedPolls: mailbox.Parked,
		MaxHold: s.options.MaxHold, MaxParkedPolls: s.options.Engine.MaxParkedPerMailbox,
		MaxRecords: wire.MaxPageEntries, MaxAckEntries: wire.MaxAcks, MaxReplyBytes: wire.MaxReplySize,
		Retention: s.engine.Retention(), MaxTells: s.options.Engine.MaxTellsPerMailbox,
	}
	c.answerWith(func(dst []byte, spent time.Duration) []byte { return request.AppendInfo(dst, &info, spent) })
}

// answerWith sends a successful reply that has a payload.
func (c *conn) answerWith(build func(dst []byte, spent time.Duration) []byte) {
	buffers := scratchPool.Get().(*scratch)
	defer scratchPool.Put(buffers)
	spent := c.spent()
	buffers.reply = build(buffers.reply[:0], spent)
	c.send(buffers.reply, wire.StatusOK, spent)
}
