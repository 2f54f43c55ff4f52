// Package datadir is a store's directory: every name in it, the STORE file that says whose it is, the
// lock that keeps it to one writer, its privacy, and its free space.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/internal/durable"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// Errors to test for with errors.Is.
var (
	ErrNoStore = errors.New("no beacon store")
	ErrLocked  = errors.New("in use by another process")
)

// Config says how to open a directory.
type Config struct {
	RAIDA    *qmail.RAIDA // That a new store gets and an existing one must have. With nil, a missing store is ErrNoStore.
	ReadOnly bool
	// Replicated says that the store is opened with its cluster, which an empty one is about to join.
	Replicated bool
	// AllowMember lets a member's store be opened for writing without its cluster. The caller must not
	// append to the log for as long as it stays a member.
	AllowMember bool
	// Locked says that the caller holds the lock, through another Dir, for longer than this one is open.
	Locked bool

	SegmentSize  int64
	SegmentFiles int   // How many may be open.
	MinFreeDisk  int64 // Bytes below which Tells are refused.

	FS     vfs.FS // Nil is the real one, kept private.
	Logger *slog.Logger
}

// Dir is a locked data directory. Its methods are safe for concurrent use.
type Dir struct {
	folder
	Space *Space

	config     Config
	lock       io.Closer
	owner      event.Owner // Changes only before the store is served.
	logIsApart bool        // The log is on a file system of its own.
	skipped    *skippedDamage
	damaged    atomic.Bool // It is a member whose log is damaged.

	mu       sync.Mutex // Guards what follows, once Open has returned.
	stored   identity   // What IdentityFile holds. Zero if there is none.
	olderLog bool       // The log was begun in format 1, whose segments name no store.
}

// Open locks a directory, and creates it if it is to hold a new store. It makes every check that can
// refuse the directory before it changes anything in it.
func Open(path string, config Config) (*Dir, error) {
	d := &Dir{folder: folder{config.FS, path}, config: config}
	if config.FS == nil {
		d.fs = PrivateFS(path)
	}
	d.Space = newSpace(d)
	if err := d.identify(); err != nil {
		return nil, err
	}
	if !d.stored.exists() {
		if err := d.fs.MkdirAll(path, 0o700); err != nil {
			return nil, fmt.Errorf("cannot create the data directory: %w", err)
		}
	}
	if err := d.takeLock(); err != nil {
		return nil, err
	}
	if err := d.checkAndPrepare(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close releases the lock.
func (d *Dir) Close() error { return d.lock.Close() }

// Owner is the store's RAIDA id and its own.
func (d *Dir) Owner() event.Owner { return d.owner }

// ReadOnly reports whether nothing in the directory may change.
func (d *Dir) ReadOnly() bool { return d.config.ReadOnly }

func (d *Dir) takeLock() (err error) {
	if d.config.Locked {
		d.lock = io.NopCloser(nil)
		return nil
	}
	if d.config.FS == nil {
		d.lock, err = Lock(d.root, d.config.ReadOnly)
	} else {
		d.lock, err = d.fs.Lock(d.Path(lockFile))
	}
	if errors.Is(err, ErrLocked) || errors.Is(err, syscall.EAGAIN) {
		return fmt.Errorf("%s is %w: stop that beacon first, or let that command end", d.root, ErrLocked)
	}
	return err
}

func (d *Dir) checkAndPrepare() error {
	// Another process may have created the store before the lock was ours.
	if err := d.identify(); err != nil {
		return err
	}
	if err := d.checkMembership(); err != nil {
		return err
	}
	if err := d.CheckLog(); err != nil {
		return err
	}
	if d.config.ReadOnly {
		return nil
	}
	return d.prepare()
}

// CheckLog refuses a store that has lost its log or has another's, and a directory that is no store
// at all. With segments but no IdentityFile it is a store that has lost that file. A store that has
// no id yet takes its log's.
func (d *Dir) CheckLog() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	header, hasLog, err := log.NewestState(d.fs, d.Path(LogDir))
	logDirIsMissing := errors.Is(err, fs.ErrNotExist) && !hasLog
	if err != nil && !logDirIsMissing {
		return err
	}
	if logDirIsMissing && d.stored.exists() {
		return d.lostLog("is missing")
	}
	if !hasLog && !d.stored.exists() {
		if err := d.checkVacant(); err != nil {
			return err
		}
	}
	return d.recognizeLog(header, hasLog)
}

// checkVacant keeps a new store out of a directory that has another use, such as /tmp: the store
// would make it private, and take any "index" in it for its own.
func (d *Dir) checkVacant() error {
	names, err := Entries(d.fs, d.root)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !isOurs(name) {
			return fmt.Errorf("%s is neither empty nor a beacon store (it has %s): choose another directory", d.root, name)
		}
	}
	replicas, err := Entries(d.fs, d.Path(ReplicaDir))
	if err != nil {
		return err
	}
	if len(replicas) > 0 && !d.config.Replicated {
		return fmt.Errorf("%s belongs to a cluster's peer that has not caught up yet: start it with its --cluster-file and --node, or choose another directory", d.root)
	}
	return nil
}

// prepare makes the directory private, and its name and that of its log durable.
func (d *Dir) prepare() error {
	if d.config.FS == nil {
		if err := checkWritable(d.root); err != nil {
			return err
		}
		if err := makePrivate(d.root, storeEntries); err != nil {
			d.config.Logger.Warn("cannot make the store private, so others may be able to read it; a subfolder of the volume would be", "error", err)
		}
		d.logIsApart = onOtherDevice(d.Path(LogDir), d.root)
	}
	if err := d.fs.MkdirAll(d.Path(LogDir), 0o700); err != nil {
		return err
	}
	// A kill may have come between creating these names and syncing them.
	if err := durable.SyncDir(d.fs, d.root); err != nil {
		return err
	}
	if d.stored.exists() {
		return nil
	}
	return d.syncAncestors()
}

// syncAncestors makes the directory's own name durable. It stops at a parent that it may not read,
// which cannot be one that this process made.
func (d *Dir) syncAncestors() error {
	for dir := d.root; d.fs.PathDir(dir) != dir; dir = d.fs.PathDir(dir) {
		err := durable.SyncDir(d.fs, d.fs.PathDir(dir))
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}
