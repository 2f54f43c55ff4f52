package server

import (
	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/internal/limit"
)

// The allowance
//
// The rate limit alone would let one sender fill the disk within the retention. So each sender has a
// daily allowance of deliveries and of bytes of log, which limit.Allowance counts in memory.
//
//   - A Tell is counted before it goes to the gate or the engine, as if it reached every recipient
//     (reserveAllowance). Tells that are on their way together therefore cannot overshoot together, and
//     a Tell beyond the allowance costs no fee.
//   - Each reservation is settled exactly once, before the reply: by settleAllowance when the write has
//     its result, or by cancelReservation if it never left or is addressed anew.
//   - In the end a sender is charged only for what was stored. A repeat is stored too, so it counts.
//
// Acks add to the log as well. limit.Acks bounds them, by a number that follows from the same option.

const (
	// allowedBytesPerDelivery turns the allowance of deliveries into one of log.
	allowedBytesPerDelivery = 1000
	// dailyAcksPerDelivery turns it into the acks that a mailbox may send from any number of devices.
	dailyAcksPerDelivery = 10
)

// What a Tell adds to the log besides its record. docs/storage.md has the layout.
const (
	loggedBytesPerTell     = 28
	loggedBytesPerDelivery = 7
	// A repeat restates each device that has acked the Tell. The outcome does not say how many
	// have, so a repeat is charged for all 256.
	loggedBytesPerRepeat = 257
)

func newAllowance(dailyDeliveries int) *limit.Allowance {
	return limit.NewAllowance(limit.Usage{
		Deliveries: int64(dailyDeliveries),
		LogBytes:   int64(dailyDeliveries) * allowedBytesPerDelivery,
	})
}

func newAckLimit(dailyDeliveries int) *limit.Acks {
	return limit.NewAcks(int64(dailyDeliveries) * dailyAcksPerDelivery)
}

// usageOf is what a Tell takes of the allowance. The repeats are among the deliveries.
func usageOf(record qmail.Record, deliveries, repeats int) limit.Usage {
	if deliveries == 0 {
		return limit.Usage{}
	}
	logged := loggedBytesPerTell + len(record) + deliveries*loggedBytesPerDelivery + repeats*loggedBytesPerRepeat
	return limit.Usage{Deliveries: int64(deliveries), LogBytes: int64(logged)}
}

// reserveAllowance sets aside what the work's Tell takes if every issued recipient gets it.
func (s *Server) reserveAllowance(w *work) (reserved bool) {
	sender := w.tell.Record.Sender()
	reservation, ok := s.allowance.Reserve(sender, usageOf(w.tell.Record, len(w.recipients), 0), w.received)
	if ok {
		w.reservation = reservation
		return true
	}
	for _, m := range w.recipients {
		w.miss(m, reasonOverAllowance)
	}
	s.log.Warn("a sender has used its daily allowance; raise --daily-allowance if its mail is wanted", "sender", sender)
	return false
}

// settleAllowance leaves the sender charged with only what the work's publication has stored.
func (s *Server) settleAllowance(w *work) {
	if w.write.Err != nil {
		s.cancelReservation(w)
		return
	}
	p := &w.write.Publication
	var deliveries, repeats int
	// If the gate accepted nobody, To is empty and Outcomes is an earlier Tell's.
	for _, outcome := range w.write.Outcomes[:len(p.To)] {
		if outcome.Held() {
			deliveries++
		}
		if outcome == engine.Repeated {
			repeats++
		}
	}
	s.settleReservation(w, usageOf(p.Record, deliveries, repeats))
}

func (s *Server) cancelReservation(w *work) { s.settleReservation(w, limit.Usage{}) }

// settleReservation does nothing if the work has none.
func (s *Server) settleReservation(w *work, stored limit.Usage) {
	s.allowance.Settle(w.reservation, stored)
	w.reservation = limit.Reservation{}
}
