package index

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// Query selects Tells of one mailbox.
type Query struct {
	Mailbox   qmail.Mailbox
	From      log.Offset      // At or after the horizon.
	Since     qmail.Timestamp // The earliest sender's timestamp.
	Skip      []log.Span      // Tells in these are left out. They are sorted and disjoint.
	Device    qmail.Device
	HideAcked bool // Leave out what Device has acked.

	Limit       int  // How many to list. All are counted.
	ByTimestamp bool // List by timestamp and then by offset, and not by offset alone.
}

// Listing is the answer to a Query. The next List into the same Listing reuses its memory.
type Listing struct {
	Matches []Match
	Total   int        // The Tells that were selected, listed or not.
	Unacked int        // Those of them that the device has not acked.
	Newest  log.Offset // The last of them, unless acked Tells are hidden.

	cutoff cutoff
}

// Match is a listed Tell.
type Match struct {
	Entry
	Acked bool // By the device that asked.
}

// cutoff says which of the Tells that are still to come can be listed: those with an earlier timestamp.
// It falls as a listing fills.
type cutoff int64

const (
	listNone cutoff = 0
	listAny  cutoff = math.MaxUint32 + 1
)

func (c cutoff) admits(t qmail.Timestamp) bool { return cutoff(t) < c }

// list reads only the chunks that it may list from, or that the query cuts through. It counts the others
// by their summaries.
func (m *mailbox) list(q *Query, l *Listing) error {
	*l = Listing{Matches: l.Matches[:0], cutoff: listNone}
	if q.Limit > 0 {
		l.cutoff = listAny
	}
	for i := m.search(q.From); i < len(m.chunks); i++ {
		c := &m.chunks[i]
		if c.staleSummary {
			c.summarize()
		}
		if c.latest < q.Since {
			continue
		}
		unacked := int(c.tells) - c.ackedBy(q.Device)
		shown := int(c.tells)
		if q.HideAcked {
			shown = unacked
		}
		if shown == 0 {
			continue
		}
		whollySelected := c.first >= q.From && c.earliest >= q.Since && !q.skipsAny(c.first, c.last)
		if whollySelected && !l.cutoff.admits(c.earliest) {
			l.Total += shown
			l.Unacked += unacked
			l.Newest = c.last
			continue
		}
		b, err := m.readBody(c)
		if err != nil {
			return err
		}
		l.addBody(q, b)
	}
	if q.ByTimestamp {
		l.keepEarliest(q.Limit)
	}
	return nil
}

// skipsAny reports whether the query skips an offset from first to last, both included.
func (q *Query) skipsAny(first, last log.Offset) bool {
	return len(q.Skip) > 0 && overlaps(q.Skip, first, last)
}

func overlaps(spans []log.Span, first, last log.Offset) bool {
	i := sort.Search(len(spans), func(i int) bool { return spans[i].To > first })
	return i < len(spans) && spans[i].From <= last
}

// addBody counts and lists a chunk's Tells one by one.
func (l *Listing) addBody(q *Query, b *body) {
	acks := b.acksOf(q.Device)
	for i := b.search(q.From); i < len(b.entries); i++ {
		e := &b.entries[i]
		acked := acks.has(i)
		hidden := acked && q.HideAcked
		if hidden || e.Timestamp < q.Since || q.skipsAny(e.Offset, e.Offset) {
			continue
		}
		l.Total++
		l.Newest = e.Offset
		if !acked {
			l.Unacked++
		}
		if l.cutoff.admits(e.Timestamp) {
			l.addMatch(q, Match{Entry: *e, Acked: acked})
		}
	}
}

// addMatch lists a Tell. In the order of offsets, the first Limit are final. In that of timestamps any
// Tell may displace one, so up to twice as many are gathered between two sorts.
func (l *Listing) addMatch(q *Query, match Match) {
	l.Matches = append(l.Matches, match)
	switch {
	case !q.ByTimestamp && len(l.Matches) == q.Limit:
		l.cutoff = listNone
	case q.ByTimestamp && len(l.Matches)/2 >= q.Limit:
		l.keepEarliest(q.Limit)
		l.cutoff = cutoff(l.Matches[q.Limit-1].Timestamp)
	}
}

func (l *Listing) keepEarliest(n int) {
	slices.SortFunc(l.Matches, func(a, b Match) int {
		if a.Timestamp != b.Timestamp {
			return cmp.Compare(a.Timestamp, b.Timestamp)
		}
		return cmp.Compare(a.Offset, b.Offset)
	})
	l.Matches = l.Matches[:min(len(l.Matches), max(n, 0))]
}
