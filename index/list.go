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
	From      Offset          // At or after the horizon.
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
	Total   int    // The Tells that were selected, listed or not.
	Unacked int    // Those of them that the device has not acked.
	Newest  Offset // The last of them, unless acked Tells are hidden.

	wanted int64 // Only a Tell with a timestamp before this can still be listed.
}

// Match is a listed Tell.
type Match struct {
	Entry
	Acked bool // By the device that asked.
}

const anyTimestamp = math.MaxUint32 + 1

// list reads only the chunks that it lists from, or that the query cuts through.
func (m *mailbox) list(q *Query, l *Listing) error {
	*l = Listing{Matches: l.Matches[:0]}
	if q.Limit > 0 {
		l.wanted = anyTimestamp
	}
	for i := m.search(q.From); i < len(m.chunks); i++ {
		c := &m.chunks[i]
		if c.outdated {
			c.summarize()
		}
		if c.latest < q.Since {
			continue
		}
		tells := int(c.tells)
		unacked := tells - c.ackedBy(q.Device)
		if q.HideAcked {
			if tells = unacked; tells == 0 {
				continue
			}
		}
		if int64(c.earliest) >= l.wanted && c.first >= q.From && c.earliest >= q.Since && !q.skipsAny(c.first, c.last) {
			l.Total, l.Unacked, l.Newest = l.Total+tells, l.Unacked+unacked, c.last
			continue
		}
		b, err := m.read(c)
		if err != nil {
			return err
		}
		l.add(q, b)
	}
	if q.ByTimestamp {
		l.keepEarliest(q.Limit)
	}
	return nil
}

func (q *Query) skipsAny(first, last Offset) bool {
	return len(q.Skip) > 0 && overlaps(q.Skip, first, last)
}

func overlaps(spans []log.Span, first, last Offset) bool {
	i := sort.Search(len(spans), func(i int) bool { return spans[i].To > first })
	return i < len(spans) && spans[i].From <= last
}

func (l *Listing) add(q *Query, b *body) {
	acks := b.acksOf(q.Device)
	for i, _ := b.search(q.From); i < len(b.entries); i++ {
		e, acked := &b.entries[i], acks.has(i)
		if e.Timestamp < q.Since || acked && q.HideAcked || q.skipsAny(e.Offset, e.Offset) {
			continue
		}
		if l.Total, l.Newest = l.Total+1, e.Offset; !acked {
			l.Unacked++
		}
		if int64(e.Timestamp) >= l.wanted {
			continue
		}
		switch l.Matches = append(l.Matches, Match{*e, acked}); {
		case !q.ByTimestamp && len(l.Matches) == q.Limit:
			l.wanted = 0
		case len(l.Matches)/2 >= q.Limit:
			l.keepEarliest(q.Limit)
			l.wanted = int64(l.Matches[q.Limit-1].Timestamp)
		}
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
