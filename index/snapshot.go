package index

import (
	"bytes"
	"errors"
	"math"

	"github.com/beacon/beacon/index/internal/lsm"
	"github.com/beacon/beacon/qmail"
)

// Snapshot is every live Tell of an index at one checkpoint. It must be closed before the index is.
type Snapshot struct {
	Checkpoint Checkpoint
	*walk      // Behind a pointer, since programs may compare snapshots.
}

// walk is how far a snapshot has been read.
type walk struct {
	keys    lsm.Overlay
	mailbox mailbox // The one whose head was last loaded.
	rows    []row
}

// Snapshot captures the index. Nobody waits for it: a run's rows are only ever added to.
func (x *Index) Snapshot() (_ *Snapshot, err error) {
	s := &Snapshot{walk: &walk{mailbox: mailbox{index: x}}}
	var pending []Batch
	x.mu.RLock()
	for _, r := range x.runs {
		s.Checkpoint, pending = r.checkpoint, append(pending, Batch{r.rows, r.names})
	}
	if s.keys.Under, err = x.view.Iterator(); err == nil {
		if s.mailbox.it, err = x.view.Iterator(); err != nil {
			defer s.keys.Under.Release()
		}
	}
	x.mu.RUnlock()
	if err != nil {
		return nil, err
	}
	all := newRun(Checkpoint{})
	for i := range pending {
		all.add(&pending[i], s.Checkpoint)
	}
	appender := rowAppender{w: &s.keys}
	if err := errors.Join(all.writeGUIDs(&s.keys), all.eachMailbox(appender.write)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close releases the snapshot.
func (s *Snapshot) Close() error {
	err := errors.Join(s.keys.Under.Error(), s.mailbox.it.Error())
	s.keys.Under.Release()
	s.mailbox.it.Release()
	return err
}

// settle moves on to the first key that is a head or a live GUID. It loads a head's mailbox.
func (s *Snapshot) settle(valid bool) (err error) {
	for ; valid; valid = s.keys.Next() {
		switch key := s.keys.Key(); {
		case key[0] == guidSpace:
			if p, ok := decodePlacement(key, s.keys.Value()); !ok {
				return s.mailbox.index.badKey(s.keys.Under, key)
			} else if p.offset >= s.Checkpoint.Horizon {
				return nil
			}
		case len(key) == headKeySize:
			s.rows, err = s.mailbox.load(decodeBox(key[1:]), s.keys.Value(), s.rows)
			return err
		}
	}
	return s.keys.Under.Error()
}

// Mailboxes visits each mailbox that holds a Tell, with their number, until visit returns false.
func (s *Snapshot) Mailboxes(visit func(m qmail.Mailbox, tells int) bool) (err error) {
	all, counted := Query{From: s.Checkpoint.Horizon}, Listing{}
	for err = s.settle(s.keys.SeekGE([]byte{mailboxSpace})); err == nil && s.keys.Valid(); err = s.settle(s.keys.Next()) {
		if err := s.mailbox.list(&all, &counted); err != nil || counted.Total > 0 && !visit(s.mailbox.box.mailbox(), counted.Total) {
			return err
		}
	}
	return err
}

// Count returns how many mailboxes hold a Tell, and the Tells that they hold.
func (s *Snapshot) Count() (mailboxes, tells int64, err error) {
	err = s.Mailboxes(func(_ qmail.Mailbox, n int) bool {
		mailboxes, tells = mailboxes+1, tells+int64(n)
		return true
	})
	return mailboxes, tells, err
}

// CountAround gives visit each mailbox's Tells before an offset and from it on, until visit fails.
func (s *Snapshot) CountAround(at Offset, visit func(before, from int) error) error {
	later := Query{From: max(at, s.Checkpoint.Horizon)}
	var counted Listing
	var visitErr error
	err := s.Mailboxes(func(_ qmail.Mailbox, tells int) bool {
		visitErr = s.mailbox.list(&later, &counted)
		if visitErr == nil {
			visitErr = visit(tells-counted.Total, counted.Total)
		}
		return visitErr == nil
	})
	return errors.Join(err, visitErr)
}

// fact is what a snapshot says of one Tell under one key.
type fact struct {
	Entry
	acked  Devices
	sender qmail.Mailbox
}

// facts lists what the current key says, by offset, and moves on.
func (s *Snapshot) facts(into []fact) (qmail.Mailbox, []fact, error) {
	key := s.keys.Key()
	m := qmail.DecodeMailbox(key[len(key)-qmail.MailboxSize:])
	var err error
	if key[0] == guidSpace {
		p, _ := decodePlacement(key, s.keys.Value())
		into = append(into, fact{Entry: Entry{Offset: p.offset}, sender: p.sender})
	} else {
		err = s.mailbox.scan(s.Checkpoint.Horizon, math.MaxUint64, func(e Entry, acked Devices) bool {
			into = append(into, fact{Entry: e, acked: acked})
			return true
		})
	}
	if err == nil {
		err = s.settle(s.keys.Next())
	}
	return m, into, err
}

// Diff reports each Tell in which two snapshots differ, with its mailbox. It may report one twice.
func (s *Snapshot) Diff(other *Snapshot, differs func(qmail.Mailbox, Offset)) error {
	start := []byte{guidSpace}
	ourErr, theirErr := s.settle(s.keys.SeekGE(start)), other.settle(other.keys.SeekGE(start))
	var ours, theirs []fact
	for ourErr == nil && theirErr == nil && (s.keys.Valid() || other.keys.Valid()) {
		order := bytes.Compare(s.keys.Key(), other.keys.Key())
		if !s.keys.Valid() || !other.keys.Valid() {
			order = -order // The empty key of the end sorts last.
		}
		var m qmail.Mailbox
		if ours, theirs = ours[:0], theirs[:0]; order <= 0 {
			m, ours, ourErr = s.facts(ours)
		}
		if order >= 0 {
			m, theirs, theirErr = other.facts(theirs)
		}
		if ourErr == nil && theirErr == nil {
			diffFacts(ours, theirs, func(at Offset) { differs(m, at) })
		}
	}
	return errors.Join(ourErr, theirErr)
}

func diffFacts(a, b []fact, differs func(Offset)) {
	for len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && b[0].Offset < a[0].Offset {
			a, b = b, a
		}
		if len(b) == 0 || a[0] != b[0] {
			differs(a[0].Offset)
		}
		if len(b) > 0 && b[0].Offset == a[0].Offset {
			b = b[1:]
		}
		a = a[1:]
	}
}
