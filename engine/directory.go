package engine

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/internal/private"
	"github.com/beacon/beacon/engine/internal/volume"
	"github.com/beacon/beacon/internal/durable"
	"github.com/beacon/beacon/log"
)

// What a data directory holds.
const (
	identityFile   = "STORE"
	ballastFile    = "BALLAST"
	lastBackupFile = "LAST_BACKUP"
	skippedFile    = "SKIPPED"
	lockFile       = "LOCK" // Only with Options.FS. A real directory is itself locked.
	logDir         = "log"
	indexDir       = "index"
	damagedDir     = "damaged"
	coinsDir       = "coins" // Not the engine's, but as secret as anything in it.
	scratchPrefix  = "scratch-"
	probeFile      = scratchPrefix + "probe"
)

var storeEntries = []string{identityFile, ballastFile, lastBackupFile, skippedFile, logDir, indexDir, damagedDir, coinsDir}

// leftovers are what a killed process leaves, which does not make a directory another's.
var leftovers = []string{lockFile, identityFile + durable.TemporarySuffix, "control.sock", "index.old"}

// directory is a locked data directory.
type directory struct {
	fs   vfs.FS
	dir  string
	lock io.Closer
	owner
	logApart bool // The log is on a file system of its own.
	logger   *slog.Logger
	damaged  atomic.Bool // It is a member whose log is damaged.

	mu       sync.Mutex // Guards what follows, once the store is open.
	stored   identity   // What identityFile holds. Zero if there is none.
	olderLog bool       // The log was begun in format 1, whose segments name no store.
}

// openDirectory makes every check that can refuse a directory before it changes anything in it.
func openDirectory(dir string, opts *Options) (*directory, error) {
	d := &directory{fs: opts.FS, dir: dir, logger: opts.Logger}
	if opts.FS == nil {
		d.fs = private.FS(dir)
	}
	if err := cmp.Or(d.checkRestored(), d.identify(opts)); err != nil {
		return nil, err
	}
	if !d.identified() {
		if err := d.fs.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("cannot create the data directory: %w", err)
		}
	}
	if err := d.takeLock(opts); err != nil {
		return nil, err
	}
	err := cmp.Or(d.checkRestored(), d.identify(opts)) // Another process may have created it meanwhile.
	if err == nil {
		err = d.checkMembership(opts)
	}
	if err == nil {
		err = d.checkContents()
	}
	if err == nil && !opts.ReadOnly {
		err = d.prepare(opts)
	}
	if err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	return d, nil
}

// checkRestored refuses what a restore has not finished.
func (d *directory) checkRestored() error {
	if _, err := d.fs.Stat(d.path(volume.RestoreMarker)); err == nil {
		return fmt.Errorf("%s is being restored, or that was interrupted: let the restore end, or run it again", d.dir)
	} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	return nil
}

// checkContents refuses a store that has lost its log or has another's, and a directory that is no
// store at all. With segments but no identityFile it is a store that has lost that file.
func (d *directory) checkContents() error {
	header, hasLog, err := log.NewestState(d.fs, d.path(logDir))
	switch missing := errors.Is(err, fs.ErrNotExist) && !hasLog; {
	case missing && d.identified():
		return d.lostLog("is missing")
	case err != nil && !missing:
		return err
	case !hasLog && !d.identified():
		if err := d.checkVacant(); err != nil {
			return err
		}
	}
	return d.recognize(header, hasLog)
}

// checkVacant keeps a new store out of a directory that has another use, such as /tmp: the store
// would make it private, and take any "index" in it for its own.
func (d *directory) checkVacant() error {
	names, err := volume.Entries(d.fs, d.dir)
	for _, name := range names {
		if !slices.Contains(storeEntries, name) && !slices.Contains(leftovers, name) && !strings.HasPrefix(name, scratchPrefix) {
			return fmt.Errorf("%s is neither empty nor a beacon store (it has %s): choose another directory", d.dir, name)
		}
	}
	return err
}

func (d *directory) takeLock(opts *Options) (err error) {
	if opts.FS == nil {
		d.lock, err = private.Lock(d.dir, opts.ReadOnly)
	} else {
		d.lock, err = d.fs.Lock(d.path(lockFile))
	}
	if errors.Is(err, syscall.EAGAIN) {
		return fmt.Errorf("%s is %w: stop that beacon first, or let that command end", d.dir, ErrLocked)
	}
	return err
}

func (d *directory) prepare(opts *Options) error {
	if opts.FS == nil {
		if err := private.CheckWritable(d.dir); err != nil {
			return err
		}
		if err := private.Tighten(d.dir, storeEntries...); err != nil {
			d.logger.Warn("cannot make the store private, so others may be able to read it; a subfolder of the volume would be", "error", err)
		}
		d.logApart = private.OnOtherDevice(d.path(logDir), d.dir)
	}
	if err := d.fs.MkdirAll(d.path(logDir), 0o700); err != nil {
		return err
	}
	// A kill may have come between creating these names and syncing them.
	return errors.Join(durable.SyncDir(d.fs, d.dir), d.syncAncestors())
}

// syncAncestors makes the directory's own name durable. It stops at a parent that it may not read,
// which cannot be one that this process made.
func (d *directory) syncAncestors() error {
	for dir := d.dir; !d.identified() && d.fs.PathDir(dir) != dir; dir = d.fs.PathDir(dir) {
		if err := durable.SyncDir(d.fs, d.fs.PathDir(dir)); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (d *directory) path(name string) string { return d.fs.PathJoin(d.dir, name) }

// besideLog is the path for a file that must take its room from the log's file system.
func (d *directory) besideLog(name string) string {
	if d.logApart {
		return d.fs.PathJoin(d.dir, logDir, name)
	}
	return d.path(name)
}

func (d *directory) readFile(name string) ([]byte, error) {
	f, err := d.fs.Open(d.path(name))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

func (d *directory) replaceFile(name string, fill func(io.Writer) error) error {
	return durable.Replace(d.fs, d.path(name), func(f vfs.File) error { return fill(f) })
}

// scratch names a new directory for a temporary index. A reader may not use the store's.
func (d *directory) scratch(readOnly bool) string {
	if readOnly {
		return d.fs.PathJoin(os.TempDir(), "beacon-index-"+rand.Text())
	}
	return d.path(scratchPrefix + rand.Text())
}

// removeScratch removes the temporary files that a crash left behind. They only take space.
func (d *directory) removeScratch() {
	_ = d.fs.Remove(d.besideLog(probeFile))
	names, _ := d.fs.List(d.dir)
	for _, name := range names {
		if strings.HasPrefix(name, scratchPrefix) {
			_ = d.fs.RemoveAll(d.path(name))
		}
	}
}
