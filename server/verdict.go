package server

import "github.com/beacon/beacon/qmail/wire"

// verdict sums up what became of a Tell's recipients, since the reply has one status for them all.
// Each flag is set if it is true of at least one recipient.
type verdict struct {
	reached          bool        // It has the Tell.
	mailboxFull      bool        // Its mailbox has no room, or none for this sender.
	gateUnanswered   bool        // The gate was down or slow, or its answer could not be believed.
	retryableRefusal bool        // It was refused with a status that is worth a retry.
	refusal          wire.Status // Of all refusals, the one that ranks first. Zero if there was none.
}

// status is the sender's. While a retry could reach somebody else it is one that asks for a retry,
// even if others have the Tell, since a repeat does them no harm.
func (v *verdict) status() wire.Status {
	switch {
	case v.gateUnanswered:
		return wire.StatusUpstreamDown
	case v.retryableRefusal && v.reached:
		return wire.StatusUpstreamDown
	case v.mailboxFull:
		return wire.StatusLimited
	case v.reached:
		return wire.StatusOK
	case v.refusal != 0:
		return v.refusal
	default:
		return wire.StatusNotHere
	}
}

// addRefusal notes that one recipient was refused with the given status.
func (v *verdict) addRefusal(status wire.Status) {
	if v.refusal == 0 || rankOf(status) < rankOf(v.refusal) {
		v.refusal = status
	}
	if status.Retryable() {
		v.retryableRefusal = true
	}
}

// refusalRank is lowest for the refusal that the sender should hear. Those that are worth a retry come
// first, since after a final one the sender would give up on every recipient. Among the final ones the
// most specific comes first.
type refusalRank int

const (
	rankFeeUnknown refusalRank = iota
	rankRetryable
	rankSenderBlocked
	rankSenderClass
	rankFeeTooLow
	rankFeeRequired
	rankOtherFinal
	rankNotHere
)

func rankOf(refusal wire.Status) refusalRank {
	switch {
	case refusal == wire.StatusFeeUnknown:
		return rankFeeUnknown
	case refusal.Retryable():
		return rankRetryable
	case refusal == wire.StatusSenderBlocked:
		return rankSenderBlocked
	case refusal == wire.StatusSenderClass:
		return rankSenderClass
	case refusal == wire.StatusFeeTooLow:
		return rankFeeTooLow
	case refusal == wire.StatusFeeRequired:
		return rankFeeRequired
	case refusal == wire.StatusNotHere:
		return rankNotHere
	default:
		return rankOtherFinal
	}
}
