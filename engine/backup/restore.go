package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/log"
)

// ErrDamaged is wrapped by the refusal of a backup with a copy that is missing or fails its checksum.
var ErrDamaged = errors.New("the backup is damaged")

// Check reads a whole backup, or with Options.Until what a restore would need of it, and compares
// it with its manifest. The report's warnings name each bad copy.
func Check(ctx context.Context, from string, opts Options) (Report, error) {
	j := newJob(ctx, from, opts)
	err := j.withManifest(func(m *manifest) (err error) {
		files := m.Files
		if opts.Until != nil {
			files, err = j.selectFiles(m)
			if err != nil {
				return err
			}
		}
		j.total = sizeOf(files)
		err = j.check(files)
		j.report.Cursors = j.cursorFate(m, err != nil)
		if err != nil {
			return err
		}
		_, err = j.describeTokens(m)
		return err
	})
	return j.report, err
}

// Restore checks a backup, and then makes a store of it in dir, which must be empty or missing. Its
// log, index and coins may be there already, as empty mounts or links. The store has no index until
// it is first opened. Every cursor expires, unless the report's Cursors says otherwise, and no
// token is admitted without Options.KeepTokens. An interrupted Restore can be repeated.
func Restore(ctx context.Context, from, dir string, opts Options) (Report, error) {
	j := newJob(ctx, from, opts)
	store := target{folder{opts.fileSystem(dir), dir}}
	if _, err := store.leftovers(); err != nil {
		return j.report, err
	}
	err := j.withManifest(func(m *manifest) error {
		files, err := j.selectFiles(m)
		if err != nil {
			return err
		}
		j.total = 2 * sizeOf(files)
		err = j.check(files)
		toleratesDamage := opts.DespiteDamage && errors.Is(err, ErrDamaged)
		if err != nil && !toleratesDamage {
			return err
		}
		j.report.Cursors = j.cursorFate(m, toleratesDamage)
		set, err := j.describeTokens(m)
		if err != nil {
			return err
		}
		return j.restore(files, set, store)
	})
	return j.report, err
}

// selectFiles lists what the restored store is made of.
func (j *job) selectFiles(m *manifest) (files []entry, err error) {
	if j.opts.Until == nil {
		return slices.DeleteFunc(slices.Clone(m.Files), entry.expired), nil
	}
	r, err := planRewind(j.ctx, j.backup, m, *j.opts.Until)
	if err != nil {
		return nil, err
	}
	was, _ := j.membershipIn(m)
	r.Cluster = was.Name
	j.report.Rewind = r
	return slices.DeleteFunc(slices.Clone(m.Files), func(c entry) bool {
		return c.isSegment() && (c.End <= r.Horizon || c.base() >= r.End)
	}), nil
}

// wholeUntil is when the store was last seen to have nothing after an offset at which the copies break off.
func (m *manifest) wholeUntil(end engine.Offset) (seen time.Time) {
	for _, c := range m.Files {
		if c.isSegment() && c.base() < end {
			seen = cmp.Or(c.LastSeen, m.Began)
		}
	}
	return seen
}

func sizeOf(files []entry) (bytes int64) {
	for _, c := range files {
		bytes += c.Size
	}
	return bytes
}

// withManifest keeps updates out meanwhile. A backup that cannot be locked, as on a read-only
// disk, is still read: if it changes, the checksums show it.
func (j *job) withManifest(work func(*manifest) error) error {
	if _, err := readManifest(j.backup); err != nil {
		return err // Before the lock, which would leave a file in a directory that is not ours.
	}
	lock, err := j.backup.lock()
	if errors.Is(err, errBusy) {
		return err
	}
	if err == nil {
		defer lock.Close()
	}
	m, err := readManifest(j.backup)
	if err != nil {
		return err
	}
	j.describe(m)
	return work(m)
}

func (j *job) check(files []entry) error {
	for _, c := range files {
		if err := j.sendCopy(io.Discard, c); isDamage(err) {
			j.warn("%s is bad: %v", j.backup.path(c.copyPath()), err)
		} else if err != nil {
			return err
		}
	}
	if bad := len(j.report.Warnings); bad > 0 {
		return fmt.Errorf("%w in %d of its %d files", ErrDamaged, bad, len(files))
	}
	return nil
}

func (j *job) restore(files []entry, set tokens.Set, store target) error {
	if err := store.make("."); err != nil {
		return err
	}
	if j.opts.FS == nil {
		lock, err := datadir.Lock(store.dir, false)
		if err != nil {
			return err
		}
		defer lock.Close()
	}
	if err := store.begin(files); err != nil {
		return err
	}
	for _, c := range files {
		if c.Path == datadir.TokensFile {
			continue
		}
		if err := j.restoreFile(c, store.folder); err != nil {
			return fmt.Errorf("restore %s: %w", store.path(c.Path), err)
		}
	}
	if err := j.restoreTokens(set, store.folder); err != nil {
		return fmt.Errorf("restore the tokens: %w", err)
	}
	if r := j.report.Rewind; r != nil {
		if err := errors.Join(log.Truncate(store.fs, store.path(datadir.LogDir), r.End), store.changeIdentity(datadir.AsRewound)); err != nil {
			return fmt.Errorf("take %s back to %s: %w", store.dir, j.opts.Until, err)
		}
	}
	if err := j.settleCursors(files, store); err != nil {
		return fmt.Errorf("expire the cursors of %s: %w", store.dir, err)
	}
	return store.finish()
}

func (j *job) settleCursors(restored []entry, store target) error {
	switch j.report.Cursors {
	case CursorsKept:
		return nil
	case CursorsFollowCluster:
		return store.changeIdentity(datadir.AsRestored)
	default:
		return store.resetCursors(restored)
	}
}

func (j *job) restoreFile(c entry, store folder) error {
	if err := store.make(path.Dir(c.Path)); err != nil {
		return err
	}
	err := store.fill(c.Path, 0, func(w io.Writer) error {
		err := j.sendCopy(w, c)
		if j.opts.DespiteDamage && isDamage(err) {
			return nil // The log's own checksums confine the loss to the bad records.
		}
		return err
	})
	if err != nil {
		return err
	}
	j.report.CopiedBytes += c.Size
	return store.sync(path.Dir(c.Path))
}
