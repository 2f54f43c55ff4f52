package fuzz

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// parkedPoll is a wait and a Ping that have found nothing, and are answered from a commit's arrivals.
type parkedPoll struct {
	watch      *engine.Watch
	query      engine.Query
	since      qmail.Timestamp
	page, list engine.Page
	wakeUps    int
	err        error
}

func (p *parkedPoll) Changed() { p.wakeUps++ }
func (p *parkedPoll) Ended()   { p.wakeUps++ }

func (p *parkedPoll) Arrived(a *engine.Arrivals) {
	p.wakeUps++
	p.err = errors.Join(a.Read(p.query, &p.page), a.ReadSince(p.query.Mailbox, p.since, p.query.Limit, &p.list))
}

// parkPolls parks a poll past the last Tell of each mailbox.
func (s *sim) parkPolls() (polls []*parkedPoll) {
	for _, m := range mailboxes {
		p := &parkedPoll{query: engine.Query{
			Mailbox: m, Device: oneOf(s, devices...), HideAcked: s.chance(50),
			Limit: engine.Limit{Tells: oneOf(s, 1, 4096), Bytes: oneOf(s, 1000, 1<<20), BytesPerTell: 32},
		}}
		for _, d := range s.model.Held(m) {
			p.query.After, p.since = d.Cursor, max(p.since, d.Record.Timestamp()+1)
		}
		p.watch = s.engine.Watch(m, time.Hour, p)
		polls = append(polls, p)
	}
	return polls
}

func (s *sim) checkPolls(polls []*parkedPoll) {
	s.calmly(func() {
		for _, p := range polls {
			p.watch.Cancel()
			var page, list engine.Page
			// After a fault the engine may not answer, and then there is nothing to compare with.
			if s.engine.Read(p.query, &page) == nil && s.engine.ReadSince(p.query.Mailbox, p.since, p.query.Limit, &list) == nil {
				s.keep(p.err, wokenOnceWithWhatAReadFinds(p.wakeUps, &p.page, &page), wokenOnceWithWhatAReadFinds(p.wakeUps, &p.list, &list))
			}
		}
	})
}

func wokenOnceWithWhatAReadFinds(wakeUps int, woken, read *engine.Page) error {
	if wakeUps > 1 {
		return fmt.Errorf("a batch wakes a mailbox once, but did %d times", wakeUps)
	}
	if woken.Total != read.Total || read.Total > 0 && (woken.Next != read.Next || !reflect.DeepEqual(woken.Tells, read.Tells)) {
		return fmt.Errorf("a commit's arrivals are what a read finds, but are %v of %d and not %v of %d", woken.Tells, woken.Total, read.Tells, read.Total)
	}
	return nil
}
