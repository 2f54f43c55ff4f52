package index

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// Expired keys cost a reader nothing, since scans start at the horizon; they only take space.
// Pebble has no compaction filter, and deleting each key costs more than writing it did. So the
// sweep copies the live keys of one slice after another into a table that replaces the slice.
const sweepSliceKeys = 1 << 17

// sweep is a pass over all keys.
type sweep struct {
	horizon Offset
	next    []byte // Where the next slice starts; nil between passes.
}

// sweepDue reports whether half of the index has expired, so that a Tell is copied about once in its life.
func sweepDue(c Checkpoint, swept Offset) bool {
	return c.Horizon > swept && c.Horizon-swept >= c.End-c.Horizon
}

func (x *Index) sweepSlice(s *sweep, horizon Offset) error {
	if s.next == nil {
		s.horizon, s.next = horizon, []byte{guidSpace}
	}
	path := x.incoming(0)
	var end []byte
	err := x.writeTable(path, func(w keyWriter) (err error) {
		end, err = x.copyLiveKeys(w, s.next, horizon)
		return err
	})
	if err != nil {
		return err
	}
	err = x.iterators.excise(func() error {
		_, err := x.db.IngestAndExcise(context.Background(), []string{path}, nil, nil, pebble.KeyRange{Start: s.next, End: end})
		return err
	})
	if err != nil {
		return err
	}
	switch s.next = end; end[0] {
	case guidSpace + 1:
		s.next = []byte{orderSpace}
	case orderSpace + 1:
		s.next = nil
		x.mu.Lock()
		x.swept = s.horizon
		x.mu.Unlock()
	}
	return nil
}

// copyLiveKeys copies one slice of one key space, and returns the key that it ends before.
func (x *Index) copyLiveKeys(w keyWriter, start []byte, horizon Offset) (_ []byte, err error) {
	spaceEnd := []byte{start[0] + 1}
	it, err := x.db.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: spaceEnd})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	var lastPrefix []byte // Pebble replaces whole prefixes only.
	for n, valid := 0, it.First(); valid; n, valid = n+1, it.Next() {
		key, value := it.Key(), it.Value()
		at, ok := offsetOf(key, value)
		if !ok {
			return nil, x.badKey(it)
		}
		if prefix := key[:splitKey(key)]; n == sweepSliceKeys {
			lastPrefix = bytes.Clone(prefix)
		} else if n > sweepSliceKeys && !bytes.Equal(prefix, lastPrefix) {
			return bytes.Clone(prefix), nil
		}
		if at >= horizon {
			if err := w.Set(key, value); err != nil {
				return nil, err
			}
		}
	}
	return spaceEnd, nil
}
