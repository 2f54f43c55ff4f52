package index

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/beacon/beacon/qmail"
)

// Snapshot is every live key of an index at one checkpoint. It must be closed before the index is.
type Snapshot struct {
	Checkpoint Checkpoint
	index      *Index
	runs       *pebble.Batch
	it         *pebble.Iterator
}

// batchWriter lets a run be written to a batch, which Pebble can then read over its tables.
type batchWriter struct{ batch *pebble.Batch }

func (w batchWriter) Set(key, value []byte) error { return w.batch.Set(key, value, nil) }
func (w batchWriter) Delete(key []byte) error     { return w.batch.Delete(key, nil) }

// Snapshot captures the index. Apply waits while the runs are copied.
func (x *Index) Snapshot() (_ *Snapshot, err error) {
	s := &Snapshot{index: x, runs: x.db.NewIndexedBatch()}
	defer x.iterators.steadily()()
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, r := range x.runs {
		s.Checkpoint = r.checkpoint
		err = errors.Join(err, r.writeGUIDs(batchWriter{s.runs}), r.writeOrder(batchWriter{s.runs}))
	}
	if err == nil {
		s.it, err = s.runs.NewIter(&pebble.IterOptions{LowerBound: []byte{guidSpace}})
	}
	if err != nil {
		return nil, errors.Join(err, s.runs.Close())
	}
	return s, nil
}

// Close releases the snapshot.
func (s *Snapshot) Close() error { return errors.Join(s.it.Close(), s.runs.Close()) }

// live moves on to the first key that has not expired, and returns the offset of its Tell.
func (s *Snapshot) live(valid bool) (Offset, error) {
	for ; valid; valid = s.it.Next() {
		at, ok := offsetOf(s.it.Key(), s.it.Value())
		if !ok {
			return 0, s.index.badKey(s.it)
		}
		if at >= s.Checkpoint.Horizon {
			return at, nil
		}
	}
	return 0, s.it.Error()
}

// Count returns how many mailboxes hold a Tell, and the Tells that they hold.
func (s *Snapshot) Count() (mailboxes, tells int64, err error) {
	var last box
	for _, err = s.live(s.it.SeekGE([]byte{orderSpace})); err == nil && s.it.Valid(); _, err = s.live(s.it.Next()) {
		if key := s.it.Key(); len(key) == tellKeySize {
			if tells++; tells == 1 || boxOfKey(key) != last {
				mailboxes++
			}
			last = boxOfKey(key)
		}
	}
	return mailboxes, tells, err
}

// Diff reports the mailbox and the Tell of each key in which two snapshots differ.
func (s *Snapshot) Diff(other *Snapshot, differs func(qmail.Mailbox, Offset)) error {
	ours, ourErr := s.live(s.it.First())
	theirs, theirErr := other.live(other.it.First())
	for ourErr == nil && theirErr == nil && (s.it.Valid() || other.it.Valid()) {
		var order int
		switch {
		case !other.it.Valid():
			order = -1
		case !s.it.Valid():
			order = 1
		default:
			order = bytes.Compare(s.it.Key(), other.it.Key())
		}
		if order > 0 {
			differs(qmail.DecodeMailbox(other.it.Key()[1:]), theirs)
		} else if order < 0 || !bytes.Equal(s.it.Value(), other.it.Value()) {
			differs(qmail.DecodeMailbox(s.it.Key()[1:]), ours)
		}
		if order <= 0 {
			ours, ourErr = s.live(s.it.Next())
		}
		if order >= 0 {
			theirs, theirErr = other.live(other.it.Next())
		}
	}
	return errors.Join(ourErr, theirErr)
}
