package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/log"
)

// This file is how an update copies the log. Throughout, s is one of the store's segments and c its copy.

func (u *update) copySegments(histories comparison) error {
	if histories.forked {
		u.keepLast = true
		u.warn("the log in %s no longer continues the backup's: the store was put back to an earlier state, or has lost its end", u.store.dir)
	}
	for _, c := range histories.lost {
		u.next.Surplus = true
		u.keepOrphan(c)
	}
	for _, c := range histories.expired {
		u.keepExpired(c)
	}
	for _, s := range u.segments {
		c, err := u.copySegment(s, histories.same[s.base()])
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: try again if a beacon started or stopped meanwhile, and otherwise run \"beacon verify\"", err)
		}
		if err != nil {
			return fmt.Errorf("copy %s: %w", u.store.path(s.Path), err)
		}
		u.next.Files = append(u.next.Files, c)
	}
	slices.SortFunc(u.next.Files, func(a, b entry) int { return cmp.Compare(a.base(), b.base()) })
	return nil
}

// copySegment brings c, which is zero if there is no copy yet, up to the store's segment.
func (u *update) copySegment(s, c entry) (entry, error) {
	if c.Path == "" {
		return u.copyAnew(s)
	}
	copyIsGood := u.faults[c.Path] == nil
	newlyCompressed := s.compressed() && !c.compressed()
	shrunk := s.Path == c.Path && s.Size < c.Size
	// A compressed segment that has shrunk was cut short, or was compressed in a later format.
	mayBeRecompressed := shrunk && c.compressed()
	if !copyIsGood || newlyCompressed || mayBeRecompressed {
		return u.replaceCopy(s, c)
	}

	if lostHeader := s.Epoch == ""; lostHeader || shrunk {
		u.noteRot(s)
	}
	if c.compressed() || s.Size <= c.Size {
		return c, nil
	}
	return u.extend(c, s.End, func(w io.Writer) error { return u.send(w, u.store, s.Path, c.Size, s.Size) })
}

// replaceCopy copies a segment afresh, unless that would give up a good copy for a damaged one.
func (u *update) replaceCopy(s, c entry) (entry, error) {
	fault := u.faults[c.Path]
	rotted, err := u.rotted(s)
	switch {
	case err != nil:
		return entry{}, err
	case rotted && fault == nil: // The compressor copies damage faithfully.
		u.noteRot(s)
		return u.extendFromCompressed(c, s)
	case rotted:
		u.warn("both %s and its copy (%v) are damaged; the backup now has the store's", u.store.path(s.Path), fault)
		u.keepLast = true
	case fault != nil:
		u.warnOfBadCopy(c)
	}
	return u.copyAnew(s)
}

func (u *update) noteRot(s entry) {
	u.next.Surplus = true
	u.warn("%s is damaged, so the backup keeps its own copy; run \"beacon verify\"", u.store.path(s.Path))
}

func (u *update) warnOfBadCopy(c entry) {
	u.warn("%s was bad (%v) and has been copied again; check the backup's disk", u.backup.path(c.copyPath()), u.faults[c.Path])
}

func (u *update) copyAnew(s entry) (entry, error) {
	c := entry{Path: s.Path, Epoch: s.Epoch, Copied: u.next.Generation, Checked: u.next.Generation}
	return u.extend(c, s.End, func(w io.Writer) error { return u.send(w, u.store, s.Path, 0, s.Size) })
}

// extendFromCompressed completes a raw copy with whatever can be read of the rest.
func (u *update) extendFromCompressed(c, s entry) (entry, error) {
	end, readable := u.endOf(s)
	if !readable || end <= c.End {
		return c, nil
	}
	return u.extend(c, end, func(w io.Writer) error { return u.log.CopyRaw(w, c.End, end) })
}

// extend appends what a copy lacks. A segment's then reaches up to end.
func (u *update) extend(c entry, end log.Offset, rest func(io.Writer) error) (entry, error) {
	added := summer{job: u.job, sum: c.Checksum}
	err := u.backup.fill(c.copyPath(), c.Size, func(w io.Writer) error {
		added.to = w
		return rest(&added)
	})
	u.report.CopiedBytes += added.size
	c.Size += added.size
	c.End = end
	c.Checksum = added.sum
	return c, err
}

// keepExpired keeps the copy of a segment that the store has trimmed, until its time is up.
func (u *update) keepExpired(c entry) {
	if !c.expired() {
		c.LastSeen = u.last.Began
		c.Expired = u.next.Began
	}
	if u.next.Keep == 0 || u.next.Began.Sub(c.Expired) >= u.next.Keep {
		return
	}
	fault := u.faults[c.Path]
	if fault != nil {
		u.warn("%s is bad (%v), and the store has expired that segment; check the backup's disk", u.backup.path(c.copyPath()), fault)
	}
	if !errors.Is(fault, fs.ErrNotExist) {
		u.next.Files = append(u.next.Files, c)
	}
}

// rotted reports whether the store's own segment has damage.
func (u *update) rotted(s entry) (bool, error) {
	if err := u.openLog(); err != nil {
		return false, err
	}
	end, _ := u.endOf(s)
	cutShort := end < s.End && !s.compressed()
	damaged := false
	onRecord := func(_, _ log.Offset, _ []byte) error { return u.ctx.Err() }
	onDamage := func(*log.Damage) { damaged = true }
	err := u.log.Scan(s.base(), end, onRecord, onDamage)
	return damaged || cutShort, err
}

// openLog opens the store's segments for reading, the first time that one has to be checked.
func (u *update) openLog() (err error) {
	if u.log != nil {
		return nil
	}
	var names []string
	for _, s := range u.segments {
		names = append(names, path.Base(s.Path))
	}
	u.log, err = log.OpenSegments(u.store.fs, u.store.path(datadir.LogDir), names)
	return err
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
