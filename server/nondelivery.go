package server

import (
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/fair"
)

// NonDelivery says why a recipient did not get a Tell from an authenticated sender.
type NonDelivery struct {
	Time      time.Time     `json:"time"`
	Sender    qmail.Mailbox `json:"sender"`
	Recipient qmail.Mailbox `json:"recipient"`
	GUID      qmail.GUID    `json:"guid"`
	// Reason is one of the words in docs/server.md, such as "at_quota".
	Reason string `json:"reason"`
	// GateStatus is the upstream's answer, for the reason "gate_refused".
	GateStatus wire.Status `json:"gate_status,omitempty"`
	// Node names the node that answered the Tell. The server leaves it to whoever gathers a cluster's.
	Node string `json:"node,omitempty"`
}

// reason is why a recipient got nothing.
type reason uint8

const (
	reasonNotIssued reason = iota
	reasonOtherSender
	reasonBlocked
	reasonAtQuota
	reasonOverShare
	reasonRateLimited
	reasonOverAllowance
	reasonBusy
	reasonDisk
	reasonCoinPage
	reasonGateRefused
	reasonGateDown
	reasonInternal
)

var reasonNames = [...]string{
	reasonNotIssued:     "not_issued",
	reasonOtherSender:   "other_sender",
	reasonBlocked:       "blocked",
	reasonAtQuota:       "at_quota",
	reasonOverShare:     "over_share",
	reasonRateLimited:   "rate_limited",
	reasonOverAllowance: "over_allowance",
	reasonBusy:          "busy",
	reasonDisk:          "disk_refused",
	reasonCoinPage:      "coin_page_error",
	reasonGateRefused:   "gate_refused",
	reasonGateDown:      "gate_down",
	reasonInternal:      "internal",
}

// reasonOfFailure is the reason for every recipient of a Tell that the engine failed to store.
func reasonOfFailure(status wire.Status) reason {
	switch status {
	case wire.StatusLimited:
		return reasonBusy
	case wire.StatusDiskRefused:
		return reasonDisk
	}
	return reasonInternal
}

// docs/server.md states these limits.
const (
	keptNonDeliveries          = 4096
	keptNonDeliveriesPerSender = 16
)

// nonDeliveryRecord keeps the latest non-deliveries, each on the account of its sender.
type nonDeliveryRecord = fair.Record[qmail.Mailbox, NonDelivery]

func newNonDeliveryRecord() *nonDeliveryRecord {
	return fair.NewRecord[qmail.Mailbox, NonDelivery](fair.Limits{
		Total:   keptNonDeliveries,
		Share:   keptNonDeliveriesPerSender,
		Surplus: wire.MaxRecipients, // So that there is always room for all of one Tell's.
	})
}

// NonDeliveries returns up to 4,096 since the server started, oldest first. Those that are not among their
// sender's latest 16 are dropped first, so a few senders cannot push out everybody else's.
func (s *Server) NonDeliveries() []NonDelivery {
	return s.nonDeliveries.Select(func(*NonDelivery) bool { return true })
}

// NonDeliveriesOf returns those of NonDeliveries in which a mailbox is the recipient or the sender.
func (s *Server) NonDeliveriesOf(m qmail.Mailbox) []NonDelivery {
	return s.nonDeliveries.Select(func(n *NonDelivery) bool { return n.Recipient == m || n.Sender == m })
}

func (s *Server) latestNonDelivery(why reason) (latest NonDelivery, kept bool) {
	return s.nonDeliveries.Latest(func(n *NonDelivery) bool { return n.Reason == reasonNames[why] })
}

// NonDeliveryCounts returns how often each reason has occurred since the server started.
func (s *Server) NonDeliveryCounts() map[string]uint64 {
	counts := map[string]uint64{}
	for r, counter := range s.metrics.nonDeliveries {
		n := counter.Get()
		if n > 0 {
			counts[reasonNames[r]] = n
		}
	}
	return counts
}

// miss is a recipient who got nothing. A Tell's misses become non-deliveries with its reply, since
// until then it may be addressed anew.
type miss struct {
	to         qmail.Mailbox
	why        reason
	gateStatus wire.Status
}

func (w *work) miss(to qmail.Mailbox, why reason) {
	w.misses = append(w.misses, miss{to: to, why: why})
}

// missAll gives every recipient of the work's Tell the same reason, and no other.
func (w *work) missAll(why reason) {
	w.misses = w.misses[:0]
	for i := range w.tell.Recipients() {
		w.miss(w.tell.Recipient(i), why)
	}
}

func (s *Server) noteNonDelivery(record qmail.Record, m miss) {
	s.metrics.nonDeliveries[m.why].Inc()
	s.traffic.refused.Add(record.Sender(), 1)
	s.nonDeliveries.Add(record.Sender(), NonDelivery{
		Time:       time.Now(),
		Sender:     record.Sender(),
		Recipient:  m.to,
		GUID:       record.GUID(),
		Reason:     reasonNames[m.why],
		GateStatus: m.gateStatus,
	})
}

// noteRateLimited notes nothing unless the request is a well-formed Tell.
func (s *Server) noteRateLimited(request *wire.Request) {
	if request.Command != wire.CommandTell {
		return
	}
	tell, status := request.Tell()
	if status != wire.StatusOK {
		return
	}
	for i := range tell.Recipients() {
		s.noteNonDelivery(tell.Record, miss{to: tell.Recipient(i), why: reasonRateLimited})
	}
}
