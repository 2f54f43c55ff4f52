package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/log"
)

// update is one run of Update. It builds the next manifest from the last one and the store:
//
//  1. recheck reads the last backup's copies back, and notes their faults.
//  2. copySegments, copySmallFiles, copyKeys and copyTokens add to the copies, or make new ones. Where the
//     store has lost what a copy has, the copy stays.
//  3. setAside keeps the last backup as one of its own, if the next lacks something of it.
//  4. The manifest is written, which is the one step that changes what the backup is.
//  5. prune removes the copies that the manifest does not name.
type update struct {
	*job
	store      folder
	segments   []entry  // The store's.
	log        *log.Log // The store's, once a segment has had to be checked.
	last, next *manifest
	faults     map[string]error // Of the last backup's copies, by path.
	keepLast   bool             // The last backup has something that the next will lack.
}

// Update makes the directory "to" a complete backup of the store in dir, embedded key store and
// tokens included. It copies only what is new, and prunes what has expired longer ago than Options.Keep. A
// copy that has rotted is made again, and a good copy stays when the store's own file has rotted or
// gone. A member that is behind the backup is refused. After an error the last complete backup is
// still there.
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
	isBackup := slices.Contains(names, lockFile) || slices.Contains(names, manifestFile)
	if len(names) > 0 && !isBackup {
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

func (u *update) run(source Source) error {
	var smallFiles []string
	u.segments, smallFiles = segmentsOf(source)
	if err := u.beginManifest(source); err != nil {
		return err
	}
	if err := u.backup.make(copiesDir); err != nil {
		return err
	}
	if err := u.recheck(u.compare(source)); err != nil {
		return err
	}
	// The comparison is made again, since its entries are copies and must say when they were checked.
	if err := u.copySegments(u.compare(source)); err != nil {
		return err
	}
	if err := u.copySmallFiles(smallFiles); err != nil {
		return err
	}
	storeIsLater := u.hasLaterKeys(source)
	if err := u.copyKeys(storeIsLater); err != nil {
		return err
	}
	if err := u.copyTokens(storeIsLater); err != nil {
		return err
	}
	if err := u.setAside(); err != nil {
		return err
	}
	if err := u.next.write(u.backup); err != nil {
		return err
	}
	u.describe(u.next)
	if source.Behind != "" {
		u.warn("%s, so the backup may lack what was accepted since %s", source.Behind, timeText(u.next.Began))
	}
	u.prune()
	return nil
}

func (u *update) compare(source Source) comparison {
	return compareHistories(u.last.Files, u.segments, source.Horizon)
}

// beginManifest reads the last manifest and begins the next. It refuses the backup of another store,
// and one that is ahead of a member.
func (u *update) beginManifest(source Source) error {
	last, err := readManifest(u.backup)
	if errors.Is(err, errNoBackup) {
		last = &manifest{RAIDA: source.RAIDA}
	} else if err != nil {
		return err
	}
	u.last = last
	u.next = last.successor(source, u.opts.Keep)
	identity, err := u.store.read(datadir.IdentityFile)
	if err != nil {
		return err
	}
	u.next.Store = storeIDIn(identity)
	if last.RAIDA != source.RAIDA || u.compare(source).isOfAnother(last.Store, u.next.Store) {
		return fmt.Errorf("%s is a backup of another store than %s: restore it, or back up to another directory", u.backup.dir, u.store.dir)
	}
	if _, isMember := datadir.MembershipIn(identity); isMember {
		return u.checkNotBehind(source)
	}
	return nil
}

// recheck reads the last backup's copies back, those checked longest ago first. Of those that it has
// no time for, it looks only at the length.
func (u *update) recheck(histories comparison) error {
	var copies []*entry
	for i := range u.last.Files {
		copies = append(copies, &u.last.Files[i])
	}
	slices.SortStableFunc(copies, func(a, b *entry) int { return cmp.Compare(a.Checked, b.Checked) })
	toRead := 0
	for _, c := range copies {
		if u.opts.Recheck > 0 && u.total >= u.opts.Recheck {
			break
		}
		u.total += c.Size
		toRead++
	}
	u.total += u.bytesToCopy(histories)

	for i, c := range copies {
		fault := u.checkLength(*c)
		if fault == nil && i < toRead {
			fault = u.sendCopy(io.Discard, *c)
			c.Checked = u.next.Generation
		}
		u.faults[c.Path] = fault
	}
	return u.ctx.Err()
}

func (u *update) checkLength(c entry) error {
	info, err := u.backup.fs.Stat(u.backup.path(c.copyPath()))
	if err != nil {
		return err
	}
	if info.Size() < c.Size {
		return errShort
	}
	return nil
}

// bytesToCopy is how much of the store's segments the backup lacks, for the progress.
func (u *update) bytesToCopy(histories comparison) int64 {
	var bytes int64
	for _, s := range u.segments {
		bytes += s.Size
		if c := histories.same[s.base()]; c.Path == s.Path {
			bytes -= c.Size
		}
	}
	return bytes
}

// keepOrphan keeps the copy of a file that the store should have and does not. Even a rotted one
// is the best there is.
func (u *update) keepOrphan(c entry) {
	fault := u.faults[c.Path]
	switch {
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

// copySmallFiles copies files that are only ever replaced whole.
func (u *update) copySmallFiles(names []string) error {
	for _, name := range names {
		b, err := u.store.read(name)
		if err != nil {
			return err
		}
		c, _ := u.last.find(name)
		if err := u.copySmallFile(name, b, c); err != nil {
			return err
		}
	}
	return nil
}

func (u *update) copySmallFile(name string, b []byte, c entry) (err error) {
	if u.faults[name] != nil {
		u.warnOfBadCopy(c)
	}
	hasGoodCopy := c.Path != "" && u.faults[name] == nil
	unchanged := c.Size == int64(len(b)) && c.Checksum == checksum(0).add(b)
	if !hasGoodCopy || !unchanged {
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
	u.warn("the backup of %s is kept as %s; delete that when it is of no more use", timeText(u.last.Began), aside.dir)
	if err := aside.fs.RemoveAll(aside.dir); err != nil { // An interrupted update may have begun it.
		return err
	}
	if err := aside.make(copiesDir); err != nil {
		return err
	}
	for _, c := range u.last.Files {
		err := vfs.LinkOrCopy(aside.fs, u.backup.path(c.copyPath()), aside.path(c.copyPath()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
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
