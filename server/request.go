package server

import (
	"errors"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// serve decrypts and authenticates the request in hand. Then it answers it, parks it, queues it, or
// submits its write.
func (c *conn) serve(body []byte) {
	s, w := c.server, c.work
	status := w.request.Open(body, w.key)
	if status != wire.StatusOK {
		c.answer(status)
		return
	}
	if w.request.Command == wire.CommandEcho {
		c.answer(wire.StatusOK)
		return
	}
	who, status := s.authenticate(&w.request, w.key)
	if status != wire.StatusOK {
		c.answer(status)
		return
	}
	w.requester = requesterOf(who.Mailbox)

	// The rate limit comes after authentication, so that nobody can use up another's.
	allowed := s.allowRequest(who.Mailbox, w.request.Command, w.received)
	if !allowed {
		s.noteRateLimited(&w.request)
		c.answer(wire.StatusLimited)
		return
	}
	c.executeOrQueue(who)
}

// allowRequest counts a request against its mailbox's rate in the command's group.
func (s *Server) allowRequest(m qmail.Mailbox, command wire.Command, now time.Duration) bool {
	if command.Group() == wire.GroupBeacon {
		return s.beaconRate.Allow(m, now)
	}
	return s.qmailRate.Allow(m, now)
}

// execute carries out the request in hand, which has passed every check that all commands share.
func (c *conn) execute(who wire.Preamble) {
	switch c.work.request.Command {
	case wire.CommandTell:
		c.tell()
	case wire.CommandAck:
		c.ack(who)
	case wire.CommandBeaconStatus:
		c.beaconStatus(who)
	default:
		c.startPoll(who)
	}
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
		Commands:   wire.AllCommands,
		ServerTime: time.Now(),

		Retained:     mailbox.Retained,
		Unacked:      mailbox.Unacked,
		NewestCursor: mailbox.Newest,
		ParkedPolls:  mailbox.Parked,

		MaxHold:        s.options.MaxHold,
		MaxParkedPolls: s.options.Engine.MaxParkedPerMailbox,
		MaxRecords:     wire.MaxPageEntries,
		MaxAckEntries:  wire.MaxAcks,
		MaxReplyBytes:  wire.MaxReplySize,
		Retention:      s.engine.Retention(),
		MaxTells:       s.options.Engine.MaxTellsPerMailbox,
	}
	c.answerWith(func(dst []byte, spent time.Duration) []byte {
		return request.AppendInfo(dst, &info, spent)
	})
}

// statusOf translates an error of the engine, and logs one that needs the operator.
func (s *Server) statusOf(err error) wire.Status {
	if refused, ok := errors.AsType[refusal](err); ok {
		return wire.Status(refused)
	}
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
	default:
		s.log.Warn("a request failed", "error", err)
		return wire.StatusInternal
	}
}
