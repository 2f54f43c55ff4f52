package engine

import (
	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

const (
	minRememberedCount = 32 // A smaller mailbox is counted again, which costs one seek.
	maxRemembered      = 1 << 16
)

// quotas remembers the counts of deep mailboxes, so that one near its quota is not counted for
// each Tell. Most mailboxes never get here: the index's estimate shows that they have room.
type quotas struct {
	counts  map[qmail.Mailbox]tally
	damaged *[]span // The damage that was known when they were counted.
}

// tally is exact until the horizon passes oldest, and an upper bound after that.
type tally struct {
	tells  int
	oldest Offset
}

func (q *quotas) note(added []qmail.Mailbox) {
	if len(q.counts) == 0 {
		return
	}
	for _, m := range added {
		if t, ok := q.counts[m]; ok {
			t.tells++
			q.counts[m] = t
		}
	}
}

func (e *Engine) atQuota(b *batch, m qmail.Mailbox) (bool, error) {
	room := e.opts.MaxTellsPerMailbox
	if e.index.CountAtMost(m) < room-len(b.added) {
		return false, nil
	}
	for _, added := range b.added {
		if added == m {
			room--
		}
	}
	q := &e.quotas
	if damaged := e.damage.spans.Load(); q.counts == nil || q.damaged != damaged || len(q.counts) >= maxRemembered {
		q.counts, q.damaged = map[qmail.Mailbox]tally{}, damaged
	}
	if t, ok := q.counts[m]; ok && (t.tells < room || t.oldest >= b.state.horizon) {
		return t.tells >= room, nil
	}
	delete(q.counts, m)
	var t tally
	err := e.scan(m, b.state.horizon, func(entry index.Entry, _ index.Devices) {
		if t.tells++; t.tells == 1 {
			t.oldest = Offset(entry.Offset)
		}
	})
	if err == nil && t.tells >= minRememberedCount {
		q.counts[m] = t
	}
	return t.tells >= room, err
}
