package server

import (
	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/internal/limit"
)

// DefaultDailyAllowance is that of Options.DailyAllowance.
const DefaultDailyAllowance = 100_000

// allowedBytesPerDelivery turns the allowance of deliveries into one of log.
const allowedBytesPerDelivery = 1000

// What a Tell adds to the log besides its record. docs/storage.md has the layout.
const (
	loggedBytesPerTell     = 28
	loggedBytesPerDelivery = 7
	// A repeat restates each device that has acked the Tell. The outcome does not say how many
	// have, so a repeat is charged for all 256.
	loggedBytesPerRepeat = 257
)

// dailyAcksPerDelivery turns the allowance of deliveries into the acks that any devices may send.
const dailyAcksPerDelivery = 10

func (o *Options) hasAllowance() bool { return o.RateLimit != 0 && o.DailyAllowance > 0 }

// newAckLimit returns nil if acks have no limit.
func newAckLimit(o *Options) *limit.Acks {
	if !o.hasAllowance() {
		return nil
	}
	return limit.NewAcks(int64(o.DailyAllowance) * dailyAcksPerDelivery)
}

// newAllowance returns nil if senders have no limit.
func newAllowance(o *Options) *limit.Allowance {
	if !o.hasAllowance() {
		return nil
	}
	deliveries := int64(o.DailyAllowance)
	return limit.NewAllowance(limit.Usage{Deliveries: deliveries, LogBytes: deliveries * allowedBytesPerDelivery})
}

func usageOf(record qmail.Record, deliveries, repeats int) limit.Usage {
	if deliveries == 0 {
		return limit.Usage{}
	}
	logged := loggedBytesPerTell + len(record) + deliveries*loggedBytesPerDelivery + repeats*loggedBytesPerRepeat
	return limit.Usage{Deliveries: int64(deliveries), LogBytes: int64(logged)}
}

// reserveAllowance sets aside what the work's publication takes if every recipient gets it.
// If it succeeds, settleAllowance must follow.
func (s *Server) reserveAllowance(w *work) (ok bool) {
	p := &w.write.Publication
	sender := p.Record.Sender()
	w.reserved, ok = s.allowance.Reserve(sender, usageOf(p.Record, len(p.To), 0), w.received)
	if ok {
		return true
	}
	for _, m := range p.To {
		s.noteNonDelivery(p.Record, m, reasonOverAllowance, 0)
	}
	s.log.Warn("a sender has used its daily allowance; raise --daily-allowance if its mail is wanted", "sender", sender)
	return false
}

// settleAllowance leaves the sender charged with only what the work's publication has stored.
func (s *Server) settleAllowance(w *work) {
	p := &w.write.Publication
	var deliveries, repeats int
	if w.write.Err == nil {
		for _, outcome := range w.write.Outcomes[:len(p.To)] {
			if outcome.Held() {
				deliveries++
			}
			if outcome == engine.Repeated {
				repeats++
			}
		}
	}
	s.allowance.Settle(w.reserved, usageOf(p.Record, deliveries, repeats))
}
