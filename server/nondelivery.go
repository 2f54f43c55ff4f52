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

// nonDeliveryRing holds the latest non-deliveries.
type nonDeliveryRing struct {
	mu      sync.Mutex
	entries []NonDelivery
	oldest  int
}

func (r *nonDeliveryRing) add(entry NonDelivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.entries) < keptNonDeliveries {
		r.entries = append(r.entries, entry)
		return
	}
	r.entries[r.oldest], r.oldest = entry, (r.oldest+1)%keptNonDeliveries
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
		if n := counter.Get(); n > 0 {
			counts[reasonNames[r]] = n
		}
	}
	return counts
}

func (s *Server) noteNonDelivery(record qmail.Record, to qmail.Mailbox, why reason, gate wire.Status) {
	s.metrics.nonDeliveries[why].Inc()
	s.nonDeliveries.add(NonDelivery{time.Now(), record.Sender(), to, record.GUID(), reasonNames[why], gate})
}

func (s *Server) noteRefusedTell(tell *wire.Tell, why reason) {
	for i := range tell.Recipients() {
		s.noteNonDelivery(tell.Record, tell.Recipient(i), why, 0)
	}
}

func (s *Server) noteRateLimited(request *wire.Request) {
	if request.Command != wire.CommandTell {
		return
	}
	if tell, status := request.Tell(); status == wire.StatusOK {
		s.noteRefusedTell(&tell, reasonRateLimited)
	}
}
