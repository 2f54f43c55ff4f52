package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/log"
)

// update is one run of Update.
type update struct {
	*job
	store      folder
	segments   []entry  // The store's.
	log        *log.Log // The store's, once a segment has had to be checked.
	last, next *manifest
	faults     map[string]error // Of the last backup's copies, by path.
	keepLast   bool             // The last backup has something that the next will lack.
}

// Update makes the directory "to" a complete backup of the store in dir, embedded key store
// included. It copies only what is new, and prunes what has expired longer ago than Options.Keep. A
// copy that has rotted is made again, and a good copy stays when the store's own file has rotted or
// gone. After an error the last complete backup is still there.
func Update(ctx context.Context, dir string, source Source, to string, opts Options) (Report, error) {
	u := &update{job: newJob(ctx, to, opts), store: folder{opts.fileSystem(dir), dir}, faults: map[string]error{}}
	if opts.Keep != nil && *opts.Keep < 0 {
		return u.report, errors.New("expired segments cannot be kept for a negative time")
	}
	lock, err := u.claim()
	if err != nil {
		return u.report, err
	}
	defer lock.Close()
	err = u.run(source)
	if u.log != nil {
		_ = u.log.Close() // It was only read.
	}
	return u.report, err
}

// claim locks the backup's directory, unless it is some other directory that pruning would harm.
func (u *update) claim() (io.Closer, error) {
	names, err := u.backup.list(".")
	if err != nil {
		return nil, err
	}
	if len(names) > 0 && !slices.Contains(names, lockFile) && !slices.Contains(names, manifestFile) {
		return nil, fmt.Errorf("%s is neither empty nor a backup (it has %s): choose another directory", u.backup.dir, names[0])
	}
	if err := u.backup.make("."); err != nil {
		return nil, err
	}
	lock, err := u.backup.lock()
	if err != nil {
		return nil, err
	}
	// The lock file marks the directory as ours, so its name must be on disk before any other.
	if err := u.backup.sync("."); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func (u *update) run(source Source) (err error) {
	if u.last, err = readManifest(u.backup); errors.Is(err, errNoBackup) {
		u.last = &manifest{RAIDA: source.RAIDA}
	} else if err != nil {
		return err
	}
	u.next = u.last.successor(source, u.opts.Keep)
	var others []string
	u.segments, others = segmentsOf(source)
	relate := func() comparison { return compareHistories(u.last.Files, u.segments, source.Horizon) }
	if u.next.Store, err = u.store.storeID(); err != nil {
		return err
	}
	if u.last.RAIDA != source.RAIDA || relate().isOfAnother(u.last.Store, u.next.Store) {
		return fmt.Errorf("%s is a backup of another store than %s: restore it, or back up to another directory", u.backup.dir, u.store.dir)
	}
	for _, step := range []func() error{
		func() error { return u.backup.make(copiesDir) },
		func() error { return u.recheck(relate()) },
		func() error { return u.copySegments(relate()) }, // The entries now say when they were checked.
		func() error { return u.copySmallFiles(others) },
		u.setAside,
		func() error { return u.next.write(u.backup) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	u.describe(u.next)
	u.prune()
	return nil
}

// recheck reads the last backup's copies back, and looks at the length of those that it has no
// time for.
func (u *update) recheck(k comparison) error {
	var due []*entry
	for i := range u.last.Files {
		due = append(due, &u.last.Files[i])
	}
	slices.SortStableFunc(due, func(a, b *entry) int { return cmp.Compare(a.Checked, b.Checked) })
	n := 0
	for ; n < len(due) && (u.opts.Recheck <= 0 || u.total < u.opts.Recheck); n++ {
		u.total += due[n].Size
	}
	for _, s := range u.segments {
		if u.total += s.Size; k.same[s.base()].Path == s.Path {
			u.total -= k.same[s.base()].Size
		}
	}
	for i, c := range due {
		info, err := u.backup.fs.Stat(u.backup.path(c.copyPath()))
		if err == nil && info.Size() < c.Size {
			err = errShort
		} else if err == nil && i < n {
			err, c.Checked = u.sendCopy(io.Discard, *c), u.next.Generation
		}
		u.faults[c.Path] = err
	}
	return u.ctx.Err()
}

func (u *update) copySegments(k comparison) error {
	if u.keepLast = k.forked; k.forked {
		u.warn("the log in %s no longer continues the backup's: the store was put back to an earlier state, or has lost its end", u.store.dir)
	}
	for _, c := range k.lost {
		u.next.Surplus = true
		u.keepOrphan(c)
	}
	for _, c := range k.expired {
		u.keepExpired(c)
	}
	for _, s := range u.segments {
		c, err := u.copySegment(s, k.same[s.base()])
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: try again if a beacon started or stopped meanwhile, and otherwise run \"beacon verify\"", err)
		} else if err != nil {
			return fmt.Errorf("copy %s: %w", u.store.path(s.Path), err)
		}
		u.next.Files = append(u.next.Files, c)
	}
	slices.SortFunc(u.next.Files, func(a, b entry) int { return cmp.Compare(a.base(), b.base()) })
	return nil
}

// copySegment brings c, which is zero if there is no copy yet, up to the store's segment.
func (u *update) copySegment(s, c entry) (entry, error) {
	fault := u.faults[c.Path]
	switch {
	case c.Path == "":
		return u.copyAnew(s)
	case c.compressed() && s.Path == c.Path && s.Size < c.Size: // Cut short, or compressed in a later format.
	case fault == nil && (c.compressed() || !s.compressed()):
		if s.Epoch == "" || s.Path == c.Path && s.Size < c.Size {
			u.noteRot(s)
		}
		if c.compressed() || s.Size <= c.Size {
			return c, nil
		}
		return u.extend(c, s.End, func(w io.Writer) error { return u.send(w, u.store, s.Path, c.Size, s.Size) })
	}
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
	c.Size, c.End, c.Checksum = c.Size+added.size, end, added.sum
	return c, err
}

// keepExpired keeps the copy of a segment that the store has trimmed, until its time is up.
func (u *update) keepExpired(c entry) {
	if !c.expired() {
		c.LastSeen, c.Expired = u.last.Began, u.next.Began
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

// keepOrphan keeps the copy of a file that the store should have and does not. Even a rotted one
// is the best there is.
func (u *update) keepOrphan(c entry) {
	switch fault := u.faults[c.Path]; {
	case errors.Is(fault, fs.ErrNotExist):
		u.warn("%s is missing from both the store and the backup", c.Path)
		return
	case fault != nil:
		u.warn("%s is missing or cut short, and its copy is damaged (%v)", u.store.path(c.Path), fault)
	default:
		u.warn("%s is missing or cut short, so the backup keeps its own copy", u.store.path(c.Path))
	}
	u.next.Files = append(u.next.Files, c)
}

// copySmallFiles copies the coin pages and the named files, each of which is only ever replaced whole.
func (u *update) copySmallFiles(names []string) error {
	pages, err := u.store.pagesUnder(datadir.CoinsDir)
	if err != nil {
		return err
	}
	copies := map[string]entry{}
	for _, c := range u.last.Files {
		copies[c.Path] = c
	}
	for _, name := range slices.Concat(names, pages) {
		b, err := u.store.read(name)
		if err != nil {
			return err
		}
		if c := copies[name]; !isPage(name) || int64(len(b)) >= c.Size {
			if err := u.copySmallFile(name, b, c); err != nil {
				return err
			}
			delete(copies, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(copies)) {
		if isPage(name) { // A page never expires or shrinks.
			u.keepOrphan(copies[name])
		}
	}
	return nil
}

func (u *update) copySmallFile(name string, b []byte, c entry) (err error) {
	if u.faults[name] != nil {
		u.warnOfBadCopy(c)
	}
	if c.Path == "" || u.faults[name] != nil || c.Size != int64(len(b)) || c.Checksum != checksum(0).add(b) {
		c = entry{Path: name, Copied: u.next.Generation, Checked: u.next.Generation}
		c, err = u.extend(c, 0, func(w io.Writer) error {
			_, err := w.Write(b)
			return err
		})
	}
	u.next.Files = append(u.next.Files, c)
	return err
}

// setAside keeps the last backup as one of its own inside the directory, if the next cannot stand
// for it. Where the file system has hard links, that takes no room at first.
func (u *update) setAside() error {
	if !u.keepLast {
		return nil
	}
	aside := folder{u.backup.fs, u.backup.path(fmt.Sprintf("earlier-%d", u.last.Generation))}
	u.warn("the backup of %s is kept as %s; delete that when it is of no more use", u.last.Began.Format("2006-01-02 15:04:05 MST"), aside.dir)
	if err := aside.fs.RemoveAll(aside.dir); err != nil { // An interrupted update may have begun it.
		return err
	}
	if err := aside.make(copiesDir); err != nil {
		return err
	}
	for _, c := range u.last.Files {
		if err := vfs.LinkOrCopy(aside.fs, u.backup.path(c.copyPath()), aside.path(c.copyPath())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	u.last.Surplus = true
	return u.last.write(aside)
}

// prune cannot fail the backup, which is complete by now. The next update tries again.
func (u *update) prune() {
	named := map[string]bool{}
	for _, c := range u.next.Files {
		named[c.copyName()] = true
	}
	names, err := u.backup.list(copiesDir)
	for _, name := range names {
		if named[name] || !copyNameForm.MatchString(name) {
			continue
		}
		if removeErr := u.backup.fs.Remove(u.backup.path(path.Join(copiesDir, name))); removeErr != nil {
			err = removeErr
		} else {
			u.report.PrunedFiles++
		}
	}
	if err != nil {
		u.warn("cannot prune the backup: %v", err)
	}
}
