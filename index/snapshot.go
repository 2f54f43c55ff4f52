package index

import (
	"errors"
	"math"

	"github.com/beacon/beacon/index/internal/layers"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// Snapshot is every live Tell of an index at one checkpoint. It holds no lock, but pins its tables on
// disk, and must be closed before the index is. One goroutine at a time may use it.
type Snapshot struct {
	Checkpoint Checkpoint

	index   *Index
	view    *view
	runs    layers.Overlay   // As one more layer.
	keys    *layers.Iterator // Of the view and the runs, since the last seek.
	mailbox mailbox          // The one that was last loaded.
	rows    []row
}

// Snapshot captures the index. Nobody waits while it sorts the runs, since their rows never change.
func (x *Index) Snapshot() (*Snapshot, error) {
	s, unwritten := x.captureSnapshot()
	if err := s.overlay(unwritten); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// captureSnapshot returns a snapshot of the view alone, and the rows of each run at the same moment.
func (x *Index) captureSnapshot() (*Snapshot, []Batch) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	v := x.holdViewLocked()
	s := &Snapshot{
		Checkpoint: x.openRunLocked().checkpoint,
		index:      x,
		view:       v,
		mailbox:    mailbox{index: x, view: v},
	}
	var unwritten []Batch
	for _, r := range x.runs {
		unwritten = append(unwritten, Batch{rows: r.rows, guidRows: r.guidRows})
	}
	return s, unwritten
}

// overlay joins batches into one run, and writes that over the snapshot's keys.
func (s *Snapshot) overlay(batches []Batch) error {
	all := newRun(Checkpoint{})
	for i := range batches {
		all.add(&batches[i], s.Checkpoint)
	}
	if err := all.writeGUIDs(s.runs.Writer()); err != nil {
		return err
	}
	w := mailboxWriter{heads: s.runs.Writer()}
	return all.eachMailbox(w.appendRows)
}

// Close releases the snapshot.
func (s *Snapshot) Close() {
	s.mailbox.leaveView()
	s.index.releaseView(s.view)
}

// seek moves the keys to the start of a space.
func (s *Snapshot) seek(space byte) { s.keys = s.view.layers.Iterator([]byte{space}, &s.runs) }

// loadMailbox loads the mailbox whose head the keys are at.
func (s *Snapshot) loadMailbox() error {
	var err error
	s.rows, err = s.mailbox.load(boxOfHeadKey(s.keys.Key()), s.keys.Value(), s.rows)
	return err
}

// countFrom counts the loaded mailbox's live Tells from an offset on.
func (s *Snapshot) countFrom(from log.Offset) (int, error) {
	var counted Listing
	err := s.mailbox.list(&Query{From: max(from, s.Checkpoint.Horizon)}, &counted)
	return counted.Total, err
}

// Mailboxes visits each mailbox that has a Tell, with their number, until visit returns false.
func (s *Snapshot) Mailboxes(visit func(m qmail.Mailbox, tells int) bool) error {
	for s.seek(mailboxSpace); s.keys.Valid(); s.keys.Next() {
		if err := s.loadMailbox(); err != nil {
			return err
		}
		tells, err := s.countFrom(0)
		if err != nil {
			return err
		}
		if tells == 0 {
			continue
		}
		if !visit(s.mailbox.box.mailbox(), tells) {
			return nil
		}
	}
	return s.keys.Error()
}

// SearchSender is Mailboxes that also says whether one of each mailbox's Tells may be from a sender.
func (s *Snapshot) SearchSender(sender qmail.Mailbox, visit func(m qmail.Mailbox, tells int, found bool) bool) error {
	var scanErr error
	err := s.Mailboxes(func(m qmail.Mailbox, tells int) bool {
		found := false
		scanErr = s.mailbox.scan(s.Checkpoint.Horizon, math.MaxUint64, func(e Entry, _ Devices) bool {
			found = e.MayBeFrom(sender)
			return !found
		})
		return scanErr == nil && visit(m, tells, found)
	})
	return errors.Join(err, scanErr)
}

// CountAround gives visit each mailbox's Tells before an offset and from it on, until visit fails.
func (s *Snapshot) CountAround(at log.Offset, visit func(before, from int) error) error {
	var stop error
	err := s.Mailboxes(func(_ qmail.Mailbox, tells int) bool {
		later, err := s.countFrom(at)
		if err != nil {
			stop = err
			return false
		}
		stop = visit(tells-later, later)
		return stop == nil
	})
	return errors.Join(err, stop)
}
