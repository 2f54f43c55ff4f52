package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/beacon/beacon/engine/internal/private"
)

// stagedLogDir becomes the log in a restore's last step. The store's identity is written first, and
// the engine refuses a store that has no log, so an interrupted restore is never served.
const stagedLogDir = "log.restoring"

// ErrDamaged is wrapped by the refusal of a backup with a copy that is missing or fails its checksum.
var ErrDamaged = errors.New("the backup is damaged")

// Check reads a whole backup and compares it with its manifest. The report's warnings name each
// bad copy.
func Check(ctx context.Context, from string, opts Options) (Report, error) {
	j := newJob(ctx, from, opts)
	err := j.withManifest(func(m *manifest) error {
		j.total = j.report.Bytes
		return j.check(m)
	})
	return j.report, err
}

// Restore checks a backup, and then makes a store of it in dir, which must be empty or missing. The
// store has no index until it is first opened. An interrupted Restore can be repeated.
func Restore(ctx context.Context, from, dir string, opts Options) (Report, error) {
	j := newJob(ctx, from, opts)
	store := folder{opts.fileSystem(dir), dir}
	if err := checkVacant(store); err != nil {
		return j.report, err
	}
	err := j.withManifest(func(m *manifest) error {
		j.total = 2 * j.report.Bytes
		if err := j.check(m); err != nil && (!opts.DespiteDamage || !errors.Is(err, ErrDamaged)) {
			return err
		}
		return j.restore(m, store)
	})
	return j.report, err
}

// withManifest keeps updates out meanwhile. A backup that cannot be locked, as on a read-only
// disk, is still read: if it changes, the checksums show it.
func (j *job) withManifest(work func(*manifest) error) error {
	if _, err := readManifest(j.backup); err != nil {
		return err // Before the lock, which would leave a file in a directory that is not ours.
	}
	if lock, err := j.backup.lock(); err == nil {
		defer lock.Close()
	} else if errors.Is(err, errBusy) {
		return err
	}
	m, err := readManifest(j.backup)
	if err != nil {
		return err
	}
	j.describe(m)
	return work(m)
}

func (j *job) check(m *manifest) error {
	for _, c := range m.Files {
		if err := j.sendCopy(io.Discard, c); isDamage(err) {
			j.warn("%s is bad: %v", j.backup.path(c.copyPath()), err)
		} else if err != nil {
			return err
		}
	}
	if bad := len(j.report.Warnings); bad > 0 {
		return fmt.Errorf("%w in %d of its %d files", ErrDamaged, bad, len(m.Files))
	}
	return nil
}

func checkVacant(store folder) error {
	names, err := store.list(".")
	if err != nil || len(names) == 0 || slices.Contains(names, stagedLogDir) && !slices.Contains(names, logDir) {
		return err
	}
	return fmt.Errorf("%s is not empty (it has %s), and a restore overwrites nothing: move it away, or choose another directory", store.dir, names[0])
}

func (j *job) restore(m *manifest, store folder) error {
	if err := store.make("."); err != nil {
		return err
	}
	if j.opts.FS == nil {
		lock, err := private.Lock(store.dir, false)
		if errors.Is(err, syscall.EAGAIN) {
			return fmt.Errorf("%s is in use by another process", store.dir)
		} else if err != nil {
			return err
		}
		defer lock.Close()
	}
	if err := beginStaging(store); err != nil {
		return err
	}
	for _, identity := range []bool{true, false} {
		for _, c := range m.Files {
			if (c.Path == identityFile) != identity {
				continue
			}
			if err := j.restoreFile(c, store); err != nil {
				return fmt.Errorf("restore %s: %w", store.path(c.Path), err)
			}
		}
	}
	return store.rename(stagedLogDir, logDir)
}

// beginStaging leaves an empty staged log. One that exists is emptied but stays, since it is what
// shows that the directory's other files are an interrupted restore's.
func beginStaging(store folder) error {
	if err := checkVacant(store); err != nil {
		return err
	}
	names, err := store.list(stagedLogDir)
	for _, name := range names {
		err = errors.Join(err, store.fs.Remove(store.path(path.Join(stagedLogDir, name))))
	}
	if err != nil {
		return err
	}
	return store.make(stagedLogDir)
}

func (j *job) restoreFile(c entry, store folder) error {
	name := c.Path
	if inLog, ok := strings.CutPrefix(name, logDir+"/"); ok {
		name = path.Join(stagedLogDir, inLog)
	}
	if err := store.make(path.Dir(name)); err != nil {
		return err
	}
	err := store.fill(name, 0, func(w io.Writer) error {
		if err := j.sendCopy(w, c); !j.opts.DespiteDamage || !isDamage(err) {
			return err
		}
		return nil // The log's own checksums confine the loss to the bad records.
	})
	if err != nil {
		return err
	}
	j.report.CopiedBytes += c.Size
	return store.sync(path.Dir(name))
}
