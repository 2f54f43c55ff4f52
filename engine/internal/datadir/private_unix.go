//go:build unix

package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// Lock locks a directory itself, which changes nothing on disk. It fails with ErrLocked if that is taken.
func Lock(dir string, shared bool) (io.Closer, error) {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	try := lock.TryLock
	if shared {
		try = lock.TryRLock
	}
	locked, err := try()
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	if !locked {
		return nil, fmt.Errorf("%s is %w", dir, ErrLocked)
	}
	return lock, nil
}

func checkWritable(dir string) error {
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("cannot write to %s: %w", dir, err)
	}
	return nil
}

// onOtherDevice reports whether two paths exist on different file systems.
func onOtherDevice(a, b string) bool {
	var first, second unix.Stat_t
	if unix.Stat(a, &first) != nil || unix.Stat(b, &second) != nil {
		return false
	}
	return first.Dev != second.Dev
}

// makePrivate takes the group's and others' access from dir, and from all in the named entries, which
// may be links. It does all that it can, and returns the first failure.
func makePrivate(dir string, names []string) error {
	first := keepToOwner(dir)
	for _, name := range names {
		root, err := filepath.EvalSymlinks(filepath.Join(dir, name))
		if err != nil {
			continue // It is not there.
		}
		err = keepTreeToOwner(root)
		first = cmp.Or(first, err)
	}
	return first
}

func keepTreeToOwner(root string) (first error) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		foreign := path != root && isIgnored(entry.Name())
		if foreign && entry.IsDir() {
			return fs.SkipDir
		}
		if err == nil && !foreign && entry.Type() != fs.ModeSymlink {
			err = keepToOwner(path)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			first = cmp.Or(first, err)
		}
		return nil
	})
	return first
}

func keepToOwner(path string) error {
	const groupAndOthers = 0o077
	info, err := os.Stat(path)
	if err != nil || info.Mode()&groupAndOthers == 0 {
		return err
	}
	return os.Chmod(path, info.Mode()&^groupAndOthers)
}

// PrivateFS is the real file system, with new files private whatever the umask. What root creates
// goes to dir's owner, so that a repair run with sudo leaves a store that the service can open.
func PrivateFS(dir string) vfs.FS {
	p := privateFS{FS: vfs.Default}
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return p
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		p.uid = int(owner.Uid)
		p.gid = int(owner.Gid)
	}
	return p
}

type privateFS struct {
	vfs.FS
	uid, gid int // Zero unless root works for another.
}

func (p privateFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := p.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	err = unix.Fchmod(int(f.Fd()), 0o600)
	if err == nil && p.uid != 0 {
		err = unix.Fchown(int(f.Fd()), p.uid, p.gid)
	}
	if unlessModesAreFixed(err) != nil {
		return nil, errors.Join(fmt.Errorf("make %s private: %w", name, err), f.Close())
	}
	return f, nil
}

func (p privateFS) MkdirAll(dir string, _ os.FileMode) error {
	if err := p.FS.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if p.uid == 0 {
		return nil
	}
	return unlessModesAreFixed(os.Lchown(dir, p.uid, p.gid))
}

// Lock may create its file. One that root kept would shut the owner out from then on.
func (p privateFS) Lock(name string) (io.Closer, error) {
	lock, err := p.FS.Lock(name)
	if err != nil {
		return nil, err
	}
	err = keepToOwner(name)
	if err == nil && p.uid != 0 {
		err = os.Lchown(name, p.uid, p.gid)
	}
	if unlessModesAreFixed(err) != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func (p privateFS) Unwrap() vfs.FS { return p.FS }

// unlessModesAreFixed forgives a volume on which we may write but not set modes or owners.
func unlessModesAreFixed(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
