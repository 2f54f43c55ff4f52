package server

import (
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
)

// A sender floods if it has made many deliveries in the floodWindow, and far more than other busy senders. It
// is measured against those and not against the total, in which a flood vanishes on a large beacon.
const (
	floodWindow = 10 * time.Minute
	// Many is minFlood, or this part of the daily allowance if that is more.
	minFlood           = 1000
	floodsInAllowance  = 100
	ordinarySenderRank = 10
	floodOverOrdinary  = 10
)

var mailRules = []rule{
	{
		name:     "BeaconFlood",
		severity: SeverityWarning,
		find:     findFlood,
		action:   "If its mail is not wanted, block the sender and purge its Tells from all mailboxes.",
	},
	{
		name:     "BeaconMailboxFull",
		severity: SeverityWarning,
		find:     findMissed(reasonAtQuota, "to a full mailbox"),
		action:   "Inspect the mailbox to see who filled it, and purge those Tells, or raise --max-tells-per-mailbox if they are wanted.",
	},
	{
		name:     "BeaconSenderOverShare",
		severity: SeverityWarning,
		find:     findMissed(reasonOverShare, "from a sender who has had its share of a half-full mailbox"),
		action:   "Block the sender, or raise --max-tells-per-mailbox if its mail is wanted.",
	},
	{
		name:     "BeaconSenderOverAllowance",
		severity: SeverityWarning,
		find:     findMissed(reasonOverAllowance, "from a sender who has used its daily allowance"),
		action:   "Block the sender, or raise --daily-allowance if its mail is wanted.",
	},
	{
		name:     "BeaconRefusingPingAndPeek",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			n := e.increase(lately, func(r *reading) uint64 { return r.legacyRefused })
			return fmt.Sprintf("Clients that use Ping and Peek get no mail: the last half hour saw %s.", counted(n, "refusal")), n > 0
		},
		action: "Move those clients to group 22, or weigh the risk in the security guide and set --legacy=serve.",
	},
}

func findMissed(why reason, which string) func(*evidence) (string, bool) {
	return func(e *evidence) (string, bool) {
		n := e.missed(lately, why)
		if n == 0 {
			return "", false
		}
		text := fmt.Sprintf("In the last half hour the beacon refused %s %s", counted(n, "Tell"), which)
		if latest, kept := e.latestNonDelivery(why); kept {
			text += fmt.Sprintf(", last from %v to %v", latest.Sender, latest.Recipient)
		}
		return text + ".", true
	}
}

func findFlood(e *evidence) (string, bool) {
	if len(e.flooders) == 0 {
		return "", false
	}
	worst := e.flooders[0]
	text := fmt.Sprintf("%v has put %s into mailboxes in about the last %s", worst.Mailbox, counted(worst.Count, "Tell"), inWords(floodWindow))
	if others := len(e.flooders) - 1; others > 0 {
		return fmt.Sprintf("%s, and is flooding along with %s.", text, counted(uint64(others), "other sender")), true
	}
	return text + ", far more than other senders.", true
}

// flooders lists the worst first. It leaves out a sender who has been blocked for all recipients.
func (s *Server) flooders() []Rank {
	busiest, _ := s.traffic.senders.Top(s.now(), floodWindow, ordinarySenderRank)
	threshold := uint64(max(minFlood, s.options.DailyAllowance/floodsInAllowance))
	if len(busiest.Ranks) == ordinarySenderRank {
		threshold = max(threshold, floodOverOrdinary*busiest.Ranks[ordinarySenderRank-1].Count)
	}
	flooders := slices.DeleteFunc(busiest.Ranks, func(r Rank) bool { return r.Count < threshold })
	if len(flooders) == 0 {
		return nil // Listing the blocks would wait for a commit.
	}
	blocks := s.engine.Blocks()
	return slices.DeleteFunc(flooders, func(r Rank) bool { return slices.Contains(blocks, engine.Block{Sender: r.Mailbox}) })
}
