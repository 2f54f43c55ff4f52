package backup

import (
	"io/fs"
	"path"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/log"
)

// segmentsOf lists a store's segments in order, and the paths of its other files.
func segmentsOf(source Source) (segments []entry, others []string) {
	for _, f := range source.Files {
		e := entry{Path: f.Path, Size: f.Size, Epoch: f.Epoch, End: f.End}
		if !e.isSegment() {
			others = append(others, f.Path)
			continue
		}
		if !e.compressed() { // The file may have been cut short.
			e.End = e.base() + engine.Offset(e.Size)
		}
		segments = append(segments, e)
	}
	return segments, others
}

// kinship is how the segments of a backup relate to those that a store has now.
type kinship struct {
	same   map[engine.Offset]entry // Copies of the store's segments, by base.
	lost   []entry                 // Copies of segments that have gone from the store before they expired.
	forked bool                    // The store's log went another way, or ends too early: it was put back, or lost its tail.
	shared bool                    // They have some history in common.
}

func compareHistories(copies, segments []entry, horizon engine.Offset) kinship {
	k := kinship{same: map[engine.Offset]entry{}}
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
				k.same[c.base()] = c
			} else {
				k.forked = true
			}
		case !found && c.End <= horizon: // It has expired.
		case !found && !k.forked && fitsBefore(segments, i, c):
			k.lost = append(k.lost, c)
		default:
			k.forked = true
		}
	}
	return k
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

// heldFS shows the log as its held segments alone. Without the list of what a repair has
// dropped, all damage shows.
type heldFS struct {
	vfs.FS
	names []string
}

func (h heldFS) List(string) ([]string, error) { return slices.Clone(h.names), nil }

func (h heldFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if !slices.Contains(h.names, h.PathBase(name)) {
		return nil, fs.ErrNotExist
	}
	return h.FS.Open(name, opts...)
}

// rotted reports whether the store's own segment has damage.
func (u *update) rotted(s entry) (rotted bool, err error) {
	if u.log == nil {
		held := heldFS{FS: u.store.fs}
		for _, s := range u.segments {
			held.names = append(held.names, path.Base(s.Path))
		}
		if u.log, err = log.Open(u.store.path(logDir), log.Options{FS: held, ReadOnly: true}); err != nil {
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
