//go:build unix

// Package private keeps a data directory to its owner and to one writer.
package private

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"

	"github.com/beacon/beacon/engine/internal/volume"
)

// Lock locks the directory itself, which changes nothing on disk. It fails with EAGAIN if it is taken.
func Lock(dir string, shared bool) (io.Closer, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	how := unix.LOCK_EX
	if shared {
		how = unix.LOCK_SH
	}
	if err := unix.Flock(int(f.Fd()), how|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), f.Close())
	}
	return f, nil
}

// CheckWritable fails unless files can be made in dir.
func CheckWritable(dir string) error {
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("cannot write to %s: %w", dir, err)
	}
	return nil
}

// Tighten takes the group's and others' access from dir, and from all in the named entries, which
// may be links. It does all that it can, and returns the first failure.
func Tighten(dir string, names ...string) error {
	first := tighten(dir)
	for _, name := range names {
		root, err := filepath.EvalSymlinks(filepath.Join(dir, name))
		if err != nil {
			continue // It is not there.
		}
		_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
			foreign := path != root && volume.Ignored(d.Name())
			if foreign && d.IsDir() {
				return fs.SkipDir
			}
			if err == nil && !foreign && d.Type()&fs.ModeSymlink == 0 {
				err = tighten(path)
			}
			if first == nil && !errors.Is(err, fs.ErrNotExist) {
				first = err
			}
			return nil
		})
	}
	return first
}

func tighten(path string) error {
	info, err := os.Stat(path)
	if err == nil && info.Mode()&0o077 != 0 {
		err = os.Chmod(path, info.Mode()&^0o077)
	}
	return err
}

// unlessFixed forgives a volume on which we may write but not set modes or owners.
func unlessFixed(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// OnOtherDevice reports whether two paths exist on different file systems.
func OnOtherDevice(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Stat(a, &first) == nil && unix.Stat(b, &second) == nil && first.Dev != second.Dev
}

// FS is the real file system, with new files private whatever the umask. What root creates goes to
// dir's owner, so that a repair run with sudo leaves a store that the service can open.
func FS(dir string) vfs.FS {
	p := privateFS{FS: vfs.Default}
	if info, err := os.Stat(dir); err == nil && os.Geteuid() == 0 {
		if owner, ok := info.Sys().(*syscall.Stat_t); ok {
			p.uid, p.gid = int(owner.Uid), int(owner.Gid)
		}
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
	if err = unix.Fchmod(int(f.Fd()), 0o600); err == nil && p.uid != 0 {
		err = unix.Fchown(int(f.Fd()), p.uid, p.gid)
	}
	if unlessFixed(err) != nil {
		return nil, errors.Join(fmt.Errorf("make %s private: %w", name, err), f.Close())
	}
	return f, nil
}

func (p privateFS) MkdirAll(dir string, _ os.FileMode) error {
	if err := p.FS.MkdirAll(dir, 0o700); err != nil || p.uid == 0 {
		return err
	}
	return unlessFixed(os.Lchown(dir, p.uid, p.gid))
}

// Lock may create its file. One that root kept would shut the owner out from then on.
func (p privateFS) Lock(name string) (io.Closer, error) {
	lock, err := p.FS.Lock(name)
	if err != nil {
		return nil, err
	}
	if err = tighten(name); err == nil && p.uid != 0 {
		err = os.Lchown(name, p.uid, p.gid)
	}
	if unlessFixed(err) != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func (p privateFS) Unwrap() vfs.FS { return p.FS }
