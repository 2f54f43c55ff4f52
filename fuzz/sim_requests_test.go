package fuzz

import (
	"cmp"
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/fuzz/internal/model"
	"github.com/beacon/beacon/qmail"
)

// write commits one batch. Each request is drawn as if those before it had succeeded, so that
// they often concern the same Tell.
func (s *sim) write() {
	var fileTime time.Time
	if s.chance(10) {
		fileTime = s.clock.Wall().Add(oneOf(s, -2*year, -time.Minute, 0, time.Minute))
	}
	writes, hoped := make([]*engine.Write, oneOf(s, 1, 1, 2, 3, 5)), s.model.Clone()
	for i := range writes {
		w := &engine.Write{Done: func(*engine.Write) {}}
		if s.chance(70) {
			w.Publication = s.drawPublication(hoped, fileTime)
		} else {
			w.Acknowledgement = s.drawAcks(hoped)
		}
		s.apply(hoped, w)
		must(s.t, s.engine.Submit(w))
		writes[i] = w
	}
	polls := s.parkPolls()
	s.engine.Lead()
	s.checkPolls(polls)

	before, doubts := s.model.Clone(), []*model.Store{s.model.Clone()}
	for _, w := range writes {
		if s.failed("a write", w.Err) {
			for _, without := range doubts {
				with := without.Clone()
				s.apply(with, w)
				doubts = append(doubts, with)
			}
			continue
		}
		outcomes, results := s.apply(s.model, w)
		s.keep(answersAsTheModel(w.Outcomes, outcomes), answersAsTheModel(w.AckResults, results))
		for _, outcome := range outcomes {
			s.tally[outcome.String()]++
		}
	}
	if s.changedSince(before) {
		s.doubts = nil // What is served from here on was decided without them.
	} else {
		s.doubts = append(s.doubts, doubts[1:]...)
	}
}

func (s *sim) changedSince(before *model.Store) bool {
	return !slices.EqualFunc(before.Deliveries, s.model.Deliveries, func(a, b model.Delivery) bool {
		return slices.Equal(a.AckedBy, b.AckedBy)
	})
}

func (s *sim) apply(store *model.Store, w *engine.Write) ([]engine.Outcome, []qmail.AckResult) {
	if w.Publication.Record != nil {
		return store.Publish(w.Publication, s.clock.Wall()), nil
	}
	return nil, store.Ack(w.Acknowledgement)
}

// recent picks a delivery, most often one of the last.
func (s *sim) recent(store *model.Store) (model.Delivery, bool) {
	n := len(store.Deliveries)
	if n == 0 {
		return model.Delivery{}, false
	}
	return store.Deliveries[n-1-s.rand.IntN(min(n, oneOf(s, 3, n)))], true
}

func (s *sim) drawPublication(store *model.Store, fileTime time.Time) engine.Publication {
	p := engine.Publication{FileTime: fileTime, Preview: s.chance(3)}
	n := s.rand.IntN(s.guids)
	sender := mailboxes[n%2]
	if s.chance(5) {
		sender = carol
	}
	p.Record = withFiles(qmail.SampleRecord(guid(n), sender, qmail.Timestamp(s.rand.IntN(8))), oneOf(s, 1, 2, 2, 40, qmail.MaxFiles))
	if !fileTime.IsZero() && s.chance(30) {
		p.Record = withFiles(p.Record, 0)
	}
	for range oneOf(s, 1, 1, 2, 5) {
		p.To = append(p.To, oneOf(s, mailboxes...))
	}
	if d, ok := s.recent(store); ok && s.chance(25) && d.Record.HasManifest() {
		p.Record, p.To[0] = d.Record, d.Mailbox
	}
	s.note("publish Tell %d (%d bytes) from %s to %s, preview %t, import %t",
		guidNumber(p.Record.GUID()), len(p.Record), p.Record.Sender(), p.To, p.Preview, !fileTime.IsZero())
	return p
}

func (s *sim) drawAcks(store *model.Store) engine.Acknowledgement {
	a := engine.Acknowledgement{Mailbox: oneOf(s, mailboxes...), Device: oneOf(s, devices...)}
	var text string
	for range oneOf(s, 1, 1, 4) {
		ack := qmail.Ack{GUID: guid(s.rand.IntN(s.guids)), Version: 1}
		if d, ok := s.recent(store); ok && s.chance(90) {
			a.Mailbox, ack = d.Mailbox, qmail.Ack{GUID: d.Record.GUID(), Version: d.Version}
		}
		a.Acks = append(a.Acks, ack)
		text += fmt.Sprintf(" %d/v%d", guidNumber(ack.GUID), ack.Version)
	}
	s.note("device %d of %s acks%s", a.Device, a.Mailbox, text)
	return a
}

func (s *sim) retire() {
	m, device := oneOf(s, mailboxes...), oneOf(s, devices...)
	s.note("retire device %d of %s", device, m)
	after := s.model.Clone()
	want := after.Retire(m, device)
	got, err := s.engine.Retire(m, device)
	if s.failed("a retirement", err) {
		s.doubts = append(s.doubts, after)
		return
	}
	s.keep(answersAsTheModel([]int{got}, []int{want}))
	s.model, s.doubts = after, nil
}

func (s *sim) failedRead(err error) bool {
	synctest.Wait()
	if err != nil && !s.excused {
		s.t.Fatalf("reads go on even on a full disk, but one failed: %v", err)
	} else if err != nil {
		s.tally["a failed read"]++
	}
	return s.failed("a read", err)
}

// page reads on from a cursor that some reader has kept, page by page to the end.
func (s *sim) page() {
	q := engine.Query{
		Mailbox: oneOf(s, mailboxes...), Device: oneOf(s, devices...), HideAcked: s.chance(40),
		Limit: engine.Limit{Tells: oneOf(s, 1, 3, 4096), Bytes: oneOf(s, 1000, 1<<20), BytesPerTell: 32},
	}
	if n := len(s.cursors); n > 0 && s.chance(85) {
		kept := s.cursors[n-1-s.rand.IntN(min(n, oneOf(s, 20, n)))]
		q.Mailbox, q.After = kept.mailbox, kept.cursor
	}
	s.note("page %+v", q)
	if s.trouble.strikes == 0 && s.chance(s.danger) {
		s.trouble = trouble{fault: disk.IOError, kind: disk.Read, after: s.rand.IntN(4), strikes: oneOf(s, 1, 2)}
	}
	for p := (engine.Page{Total: 1}); p.Total > len(p.Tells); q.After = p.Next {
		if s.failedRead(s.engine.Read(q, &p)) {
			return
		}
		s.keep(noReaderSkipsATell(s.model, q, &p))
	}
}

func (s *sim) ping() {
	m, since := oneOf(s, mailboxes...), qmail.Timestamp(s.rand.IntN(9))
	limit := engine.Limit{Tells: oneOf(s, 1, 3, 255), Bytes: 1 << 20}
	s.note("ping %s since %d", m, since)
	var p engine.Page
	if s.failedRead(s.engine.ReadSince(m, since, limit, &p)) {
		return
	}
	want := slices.DeleteFunc(s.model.Held(m), func(d *model.Delivery) bool { return d.Record.Timestamp() < since })
	slices.SortStableFunc(want, func(a, b *model.Delivery) int { return cmp.Compare(a.Record.Timestamp(), b.Record.Timestamp()) })
	s.keep(listsExactly(&p, want, limit))
}

func (s *sim) status() {
	m, device := oneOf(s, mailboxes...), oneOf(s, devices...)
	s.note("status of %s for device %d", m, device)
	got, err := s.engine.Status(m, device)
	if s.failedRead(err) {
		return
	}
	var want engine.MailboxStatus
	for _, d := range s.model.Held(m) {
		want.Retained, want.Newest = want.Retained+1, d.Cursor
		if !d.Acked(device) {
			want.Unacked++
		}
	}
	s.keep(answersAsTheModel([]engine.MailboxStatus{got}, []engine.MailboxStatus{want}))
}
