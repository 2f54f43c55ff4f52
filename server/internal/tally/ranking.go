package tally

import (
	"cmp"
	"slices"

	"github.com/beacon/beacon/qmail"
)

// Rank is how often one mailbox was counted.
type Rank struct {
	Mailbox qmail.Mailbox `json:"mailbox"`
	Count   uint64        `json:"count"`
}

// Ranking lists the mailboxes that were counted most.
type Ranking struct {
	// Total is the exact count of all mailboxes, listed or not.
	Total uint64 `json:"total"`
	// Ranks has the largest count first.
	Ranks []Rank `json:"ranks"`
	// Margin is the most by which a count may be too low. None is too high.
	Margin uint64 `json:"margin"`
}

func largestFirst(a, b Rank) int {
	if a.Count != b.Count {
		return cmp.Compare(b.Count, a.Count)
	}
	return cmp.Or(cmp.Compare(a.Mailbox.Denomination, b.Mailbox.Denomination), cmp.Compare(a.Mailbox.Serial, b.Mailbox.Serial))
}

// first keeps the n largest counts, in order. It reorders r.Ranks, and the result shares no memory with that.
func (r Ranking) first(n int) Ranking {
	slices.SortFunc(r.Ranks, largestFirst)
	n = min(max(n, 0), len(r.Ranks))
	r.Ranks = append([]Rank{}, r.Ranks[:n]...)
	return r
}

// shortened keeps the MaxRanks largest counts, and widens the margin to cover the mailboxes that it drops.
func (r Ranking) shortened() Ranking {
	short := r.first(MaxRanks)
	if len(r.Ranks) > MaxRanks {
		short.Margin += r.Ranks[MaxRanks].Count
	}
	return short
}

// sum adds up rankings whose margins also cover the mailboxes that they do not list. The result is in no order.
func sum(parts []Ranking) Ranking {
	var whole Ranking
	indexOf := map[qmail.Mailbox]int{}
	for _, part := range parts {
		whole.Total += part.Total
		whole.Margin += part.Margin
		for _, rank := range part.Ranks {
			i, listed := indexOf[rank.Mailbox]
			if listed {
				whole.Ranks[i].Count += rank.Count
			} else {
				indexOf[rank.Mailbox] = len(whole.Ranks)
				whole.Ranks = append(whole.Ranks, rank)
			}
		}
	}
	return whole
}

// Merge adds up results of Tally.Top. A mailbox that one of them had no room to list may have a count there
// all the same, so the margin grows if such a mailbox is among the ranks.
func Merge(ranks int, parts ...Ranking) Ranking {
	merged := sum(parts).first(ranks)
	merged.Margin = 0
	for _, part := range parts {
		if part.listsAll(merged.Ranks) {
			merged.Margin += part.Margin
		} else {
			merged.Margin += max(part.Margin, part.mostUnlisted())
		}
	}
	return merged
}

func (r Ranking) listsAll(ranks []Rank) bool {
	listed := map[qmail.Mailbox]bool{}
	for _, rank := range r.Ranks {
		listed[rank.Mailbox] = true
	}
	return !slices.ContainsFunc(ranks, func(rank Rank) bool { return !listed[rank.Mailbox] })
}

// mostUnlisted is the largest count that a mailbox can have without being listed.
func (r Ranking) mostUnlisted() uint64 {
	if len(r.Ranks) == 0 {
		return r.Total
	}
	rest := r.Total
	for _, rank := range r.Ranks {
		rest -= rank.Count
	}
	last := r.Ranks[len(r.Ranks)-1]
	return min(rest, last.Count+r.Margin)
}
