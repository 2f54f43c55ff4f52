package server

import (
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/server/internal/tally"
)

// The bounds of Server.Top.
const (
	MaxTopWindow = tally.MaxWindow
	MaxTopRanks  = tally.MaxRanks
)

type (
	// Rank is a Mailbox with its Count.
	Rank = tally.Rank
	// Ranking has Ranks, the largest first, and the exact Total of all mailboxes. No count is too high, and
	// none is too low by more than Margin.
	Ranking = tally.Ranking
)

// Top says who sent, received and was refused the most. A Tell to three recipients counts three.
type Top struct {
	// Seconds is the time that the rankings really cover, up to now.
	Seconds int64 `json:"seconds"`
	// Senders and Recipients count deliveries, with edits and repeats.
	Senders    Ranking `json:"senders"`
	Recipients Ranking `json:"recipients"`
	// Refused counts non-deliveries, by their sender.
	Refused Ranking `json:"refused"`
}

// traffic counts the Tells that this server answers. So in a cluster each is counted on one node, whichever
// decides it, and a sender is counted only after it has authenticated.
type traffic struct {
	senders, recipients, refused *tally.Tally
}

func newTraffic() traffic {
	return traffic{senders: tally.New(), recipients: tally.New(), refused: tally.New()}
}

// addDeliveries is given a publication that has been committed.
func (t traffic) addDeliveries(write *engine.Write) {
	p := &write.Publication
	var deliveries uint64
	for i, recipient := range p.To {
		if write.Outcomes[i].Held() {
			t.recipients.Add(recipient, 1)
			deliveries++
		}
	}
	if deliveries > 0 {
		t.senders.Add(p.Record.Sender(), deliveries)
	}
}

func (t traffic) advance(now time.Duration) {
	t.senders.Advance(now)
	t.recipients.Advance(now)
	t.refused.Advance(now)
}

// Top lists up to ranks mailboxes in each ranking, of the Tells that this server has answered in the last
// window. It covers whole minutes, or whole hours if the window is longer than one, and nothing from before
// the server started. Arguments beyond MaxTopWindow and MaxTopRanks mean those.
func (s *Server) Top(window time.Duration, ranks int) Top {
	now := s.now()
	window = min(window, MaxTopWindow)
	ranks = min(ranks, MaxTopRanks)
	senders, covered := s.traffic.senders.Top(now, window, ranks)
	recipients, _ := s.traffic.recipients.Top(now, window, ranks)
	refused, _ := s.traffic.refused.Top(now, window, ranks)
	seconds := max(1, int64(covered.Round(time.Second).Seconds()))
	return Top{Seconds: seconds, Senders: senders, Recipients: recipients, Refused: refused}
}

// MergeTops adds up the nodes of a cluster. Seconds is the longest of theirs. The margins are smallest if each
// node was asked for MaxTopRanks.
func MergeTops(ranks int, tops ...Top) Top {
	var seconds int64
	var senders, recipients, refused []Ranking
	for _, top := range tops {
		seconds = max(seconds, top.Seconds)
		senders = append(senders, top.Senders)
		recipients = append(recipients, top.Recipients)
		refused = append(refused, top.Refused)
	}
	ranks = min(ranks, MaxTopRanks)
	return Top{
		Seconds:    seconds,
		Senders:    tally.Merge(ranks, senders...),
		Recipients: tally.Merge(ranks, recipients...),
		Refused:    tally.Merge(ranks, refused...),
	}
}
