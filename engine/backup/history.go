package backup

import (
	"encoding/json"
	"path"
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/log"
)

// segmentsOf lists a store's segments in order, and the paths of its other files.
func segmentsOf(source Source) (segments []entry, others []string) {
	for _, f := range source.Files {
		e := entry{Path: f.Path, Size: f.Size, Epoch: f.Epoch, End: f.End}
		file, ok := e.segment()
		if !ok {
			others = append(others, f.Path)
			continue
		}
		if !file.Compressed { // It may have been cut short.
			e.End = file.End
		}
		segments = append(segments, e)
	}
	return segments, others
}

// comparison is how the segments of a backup relate to those that a store has now.
type comparison struct {
	same    map[engine.Offset]entry // Copies of the store's segments, by base.
	lost    []entry                 // Copies of segments that have gone from the store before they expired.
	expired []entry                 // Copies of segments that the store has trimmed.
	forked  bool                    // The store's log went another way, or ends too early: it was put back, or lost its tail.
	shared  bool                    // They have some history in common.
}

func compareHistories(copies, segments []entry, horizon engine.Offset) comparison {
	k := comparison{same: map[engine.Offset]entry{}}
	for _, c := range copies {
		if !c.isSegment() {
			continue
		}
		i, found := slices.BinarySearchFunc(segments, c.base(), func(s entry, base engine.Offset) int { return int(s.base() - base) })
		switch {
		case found && c.Epoch == "": // A copy without a header is worth nothing.
		case found && (segments[i].Epoch == c.Epoch || segments[i].Epoch == ""):
			k.shared = true
			// A compressed copy was sealed, so only in another history does its segment go on.
			outgrown := c.compressed() && c.End < segments[i].End
			if !outgrown && c.End <= roomUntil(segments, i) {
				c.LastSeen, c.Expired = time.Time{}, time.Time{} // A restore may have brought it back.
				k.same[c.base()] = c
			} else {
				k.forked = true
			}
		case !found && c.End <= horizon: // It has expired.
			if fitsBefore(segments, i, c) {
				k.expired = append(k.expired, c)
			}
		case !found && !k.forked && fitsBefore(segments, i, c):
			k.lost = append(k.lost, c)
		default:
			k.forked = true
		}
	}
	return k
}

// isOfAnother reports whether the backup is of another store. The ids decide where both are known,
// since a store that was taken back in time may soon have no segment in common with its backup.
func (k comparison) isOfAnother(copied, store storeID) bool {
	switch {
	case k.shared:
		return false
	case copied != "" && store != "":
		return copied != store
	}
	return k.forked || len(k.lost) > 0
}

// storeID is empty for a store of format 1.
type storeID string

func (d folder) storeID() (storeID, error) {
	b, err := d.read(datadir.IdentityFile)
	if err != nil {
		return "", err
	}
	var identity struct{ ID storeID }
	_ = json.Unmarshal(b, &identity) // The engine has accepted the file.
	return identity.ID, nil
}

// roomUntil is where a segment ends in the log, however much its file has lost.
func roomUntil(segments []entry, i int) engine.Offset {
	if i+1 < len(segments) {
		return segments[i+1].base()
	}
	return segments[i].End
}

// fitsBefore reports whether the log has a hole for c just before a segment.
func fitsBefore(segments []entry, i int, c entry) bool {
	return i < len(segments) && c.End <= segments[i].base() && (i == 0 || segments[i-1].End <= c.base())
}

// rotted reports whether the store's own segment has damage.
func (u *update) rotted(s entry) (rotted bool, err error) {
	if u.log == nil {
		var names []string
		for _, s := range u.segments {
			names = append(names, path.Base(s.Path))
		}
		if u.log, err = log.OpenSegments(u.store.fs, u.store.path(datadir.LogDir), names); err != nil {
			return false, err
		}
	}
	end, _ := u.endOf(s)
	err = u.log.Scan(s.base(), end,
		func(_, _ log.Offset, _ []byte) error { return u.ctx.Err() },
		func(*log.Damage) { rotted = true })
	return rotted || end < s.End && !s.compressed(), err
}

// endOf says where the records of a segment end, and whether it has a header. The log must be open.
func (u *update) endOf(s entry) (end engine.Offset, readable bool) {
	for _, segment := range u.log.Segments() {
		if segment.Base == s.base() {
			return min(segment.End, s.End), segment.State != nil
		}
	}
	return s.End, false
}
