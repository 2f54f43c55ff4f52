package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/internal/private"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// What a data directory holds.
const (
	identityFile   = "STORE"
	ballastFile    = "BALLAST"
	lastBackupFile = "LAST_BACKUP"
	lockFile       = "LOCK" // Only with Options.FS. A real directory is itself locked.
	logDir         = "log"
	indexDir       = "index"
	damagedDir     = "damaged"
	coinsDir       = "coins" // Not the engine's, but as secret as anything in it.

	storeFormat = 1
)

var storeEntries = []string{identityFile, ballastFile, lastBackupFile, logDir, indexDir, damagedDir, coinsDir}

// identity is the contents of identityFile, which is written last when a store is created.
type identity struct {
	Format int          `json:"format"`
	RAIDA  *qmail.RAIDA `json:"raida"`
}

// store is a locked data directory.
type store struct {
	fs         vfs.FS
	dir        string
	raida      qmail.RAIDA
	identified bool
	lock       io.Closer
}

// ReadRAIDA returns the RAIDA id of the store in dir, even while it is open, or ErrNoStore.
func ReadRAIDA(dir string) (qmail.RAIDA, error) {
	return (&store{fs: vfs.Default, dir: dir}).readIdentity()
}

// openStore makes every check that can refuse a directory before it changes anything in it.
func openStore(dir string, opts Options) (*store, error) {
	s := &store{fs: opts.FS, dir: dir}
	if opts.FS == nil {
		s.fs = private.FS(dir)
	}
	if err := s.identify(opts); err != nil {
		return nil, err
	}
	if !s.identified {
		if err := s.fs.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("cannot create the data directory: %w", err)
		}
	}
	if err := s.takeLock(opts); err != nil {
		return nil, err
	}
	err := s.identify(opts) // Another process may have created it meanwhile.
	if err == nil {
		err = s.checkContents()
	}
	if err == nil && !opts.ReadOnly {
		err = s.prepare(opts)
	}
	if err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	return s, nil
}

func (s *store) identify(opts Options) (err error) {
	s.raida, err = s.readIdentity()
	s.identified = err == nil
	switch {
	case errors.Is(err, ErrNoStore) && opts.RAIDA != nil && !opts.ReadOnly:
		s.raida, err = *opts.RAIDA, nil
	case err == nil && opts.RAIDA != nil && *opts.RAIDA != s.raida:
		err = wrongRAIDA(s.dir, s.raida, *opts.RAIDA)
	}
	return err
}

// checkContents refuses a store that has lost its log, a log that has lost its identityFile and is
// another RAIDA's, and a directory that is no store at all.
func (s *store) checkContents() error {
	_, err := s.fs.Stat(s.path(logDir))
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && s.identified:
		return fmt.Errorf("%s is missing: mount it or restore a backup, or make an empty one to start without the old Tells", s.path(logDir))
	case missing:
		return s.checkVacant()
	case s.identified:
		return nil
	}
	l, err := log.Open(s.path(logDir), log.Options{FS: s.fs, ReadOnly: true})
	if err != nil {
		return err
	}
	defer l.Close()
	if len(l.Segments()) == 0 {
		return s.checkVacant()
	}
	for _, segment := range l.Segments() {
		if _, raida, ok := decodeHeader(segment.State); ok && raida != s.raida {
			return wrongRAIDA(s.dir, raida, s.raida)
		}
	}
	return nil
}

// checkVacant keeps a new store out of a directory that has another use, such as /tmp: the store
// would make it private, and take any "index" in it for its own.
func (s *store) checkVacant() error {
	names, err := s.fs.List(s.dir)
	slices.Sort(names)
	for _, name := range names {
		harmless := name == lockFile || name == identityFile+".tmp" || name == "lost+found" || strings.HasPrefix(name, ".")
		if !harmless && !slices.Contains(storeEntries, name) {
			return fmt.Errorf("%s is neither empty nor a beacon store (it has %s): choose another directory", s.dir, name)
		}
	}
	return err
}

func wrongRAIDA(dir string, has, wanted qmail.RAIDA) error {
	return fmt.Errorf("%s is the store of RAIDA %d, not %d: use that id or another directory", dir, has, wanted)
}

func (s *store) readIdentity() (qmail.RAIDA, error) {
	b, err := s.readFile(identityFile)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("%w in %s", ErrNoStore, s.dir)
	} else if errors.Is(err, syscall.ENOTDIR) {
		return 0, fmt.Errorf("%s is not a directory", s.dir)
	} else if err != nil {
		return 0, err
	}
	var id identity
	err = json.Unmarshal(b, &id)
	switch {
	case id.Format > storeFormat:
		return 0, fmt.Errorf("%s has store format %d, and this version reads up to %d: upgrade Beacon", s.dir, id.Format, storeFormat)
	case err != nil || id.Format < 1 || id.RAIDA == nil || *id.RAIDA >= qmail.RAIDACount:
		return 0, fmt.Errorf("%s is garbled: delete it, and the next start with the store's RAIDA id writes it again", s.path(identityFile))
	}
	return *id.RAIDA, nil
}

func (s *store) takeLock(opts Options) (err error) {
	if opts.FS == nil {
		s.lock, err = private.Lock(s.dir, opts.ReadOnly)
	} else {
		s.lock, err = s.fs.Lock(s.path(lockFile))
	}
	if errors.Is(err, syscall.EAGAIN) {
		return fmt.Errorf("%s is %w: stop that beacon first, or let that command end", s.dir, ErrLocked)
	}
	return err
}

func (s *store) prepare(opts Options) error {
	if opts.FS == nil {
		if err := private.Tighten(s.dir, storeEntries...); err != nil {
			return err
		}
	}
	if err := s.fs.MkdirAll(s.path(logDir), 0o700); err != nil {
		return err
	}
	// A kill may have come between creating these names and syncing them.
	return errors.Join(s.syncDir(s.dir), s.syncAncestors())
}

// syncAncestors makes the directory's own name durable. It stops at a parent that it may not read,
// which cannot be one that this process made.
func (s *store) syncAncestors() error {
	for dir := s.dir; !s.identified && s.fs.PathDir(dir) != dir; dir = s.fs.PathDir(dir) {
		if err := s.syncDir(s.fs.PathDir(dir)); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *store) writeIdentity() error {
	b, err := json.Marshal(identity{storeFormat, &s.raida})
	if err != nil {
		return err
	}
	return s.replaceFile(identityFile, func(w io.Writer) error {
		_, err := w.Write(append(b, '\n'))
		return err
	})
}

func (s *store) path(name string) string { return s.fs.PathJoin(s.dir, name) }

func (s *store) readFile(name string) ([]byte, error) {
	f, err := s.fs.Open(s.path(name))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

// replaceFile writes a file durably, and whole or not at all.
func (s *store) replaceFile(name string, fill func(io.Writer) error) error {
	path := s.path(name)
	f, err := s.fs.Create(path+".tmp", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := s.fs.Rename(path+".tmp", path); err != nil {
		return err
	}
	return s.syncDir(s.fs.PathDir(path))
}

func (s *store) syncDir(path string) error {
	dir, err := s.fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
