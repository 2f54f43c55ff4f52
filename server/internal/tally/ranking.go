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
	return cmp.Compare(keyOf(a.Mailbox), keyOf(b.Mailbox))
}

// first keeps the n largest counts, in order. It sorts only a few times n, and does not change r.Ranks.
func (r Ranking) first(n int) Ranking {
	n = min(max(n, 0), len(r.Ranks))
	best := slices.Clone(r.Ranks[:n])
	slices.SortFunc(best, largestFirst)
	for _, rank := range r.Ranks[n:] {
		if n == 0 || largestFirst(rank, best[n-1]) > 0 {
			continue
		}
		best = append(best, rank)
		if len(best) == 2*n {
			slices.SortFunc(best, largestFirst)
			best = best[:n]
		}
	}
	slices.SortFunc(best, largestFirst)
	r.Ranks = append([]Rank{}, best[:n]...)
	return r
}

// shortened keeps the MaxRanks largest counts, and widens the margin to cover the mailboxes that it drops.
func (r Ranking) shortened() Ranking {
	r = r.first(MaxRanks + 1)
	if len(r.Ranks) > MaxRanks {
		r.Margin += r.Ranks[MaxRanks].Count
		r.Ranks = r.Ranks[:MaxRanks]
	}
	return r
}

// sum adds up rankings whose margins also cover the mailboxes that they do not list. The result is in no order.
func sum(parts []Ranking) Ranking {
	most := 0
	for _, part := range parts {
		most += len(part.Ranks)
	}
	whole := Ranking{Ranks: make([]Rank, 0, most)}
	indexOf := make(map[uint64]int, most)
	for _, part := range parts {
		whole.Total += part.Total
		whole.Margin += part.Margin
		for _, rank := range part.Ranks {
			i, listed := indexOf[keyOf(rank.Mailbox)]
			if listed {
				whole.Ranks[i].Count += rank.Count
			} else {
				indexOf[keyOf(rank.Mailbox)] = len(whole.Ranks)
				whole.Ranks = append(whole.Ranks, rank)
			}
		}
	}
	return whole
}

// keyOf is a mailbox as one integer, for which maps and hashes have a fast path.
func keyOf(m qmail.Mailbox) uint64 { return uint64(uint8(m.Denomination))<<32 | uint64(m.Serial) }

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
