package server

import (
	"slices"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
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

const keptNonDeliveries = 4096

// nonDeliveryRing keeps the latest non-deliveries.
type nonDeliveryRing struct {
	mu      sync.Mutex
	entries []NonDelivery
	oldest  int // The index of the entry that is overwritten next, once the ring is full.
}

func (r *nonDeliveryRing) add(entry NonDelivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.entries) < keptNonDeliveries {
		r.entries = append(r.entries, entry)
		return
	}
	r.entries[r.oldest] = entry
	r.oldest = (r.oldest + 1) % keptNonDeliveries
}

// NonDeliveries returns the latest 4,096 since the server started, oldest first.
func (s *Server) NonDeliveries() []NonDelivery {
	r := &s.nonDeliveries
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Concat(r.entries[r.oldest:], r.entries[:r.oldest])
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
	s.nonDeliveries.add(NonDelivery{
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
