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

// Tighten takes the group's and others' access from dir, and from all in the named entries. It
// first checks that dir is writable.
func Tighten(dir string, names ...string) error {
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("cannot write to %s: %w", dir, err)
	}
	if err := tighten(dir); err != nil {
		return err
	}
	for _, name := range names {
		err := filepath.WalkDir(filepath.Join(dir, name), func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.Type()&fs.ModeSymlink == 0 {
				err = tighten(path)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func tighten(path string) error {
	info, err := os.Stat(path)
	if err == nil && info.Mode()&0o077 != 0 {
		err = os.Chmod(path, info.Mode()&^0o077)
	}
	if err != nil {
		return fmt.Errorf("cannot make the store private: %w", err)
	}
	return nil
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
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make %s private: %w", name, err), f.Close())
	}
	return f, nil
}

func (p privateFS) MkdirAll(dir string, _ os.FileMode) error {
	if err := p.FS.MkdirAll(dir, 0o700); err != nil || p.uid == 0 {
		return err
	}
	return os.Lchown(dir, p.uid, p.gid)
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
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func (p privateFS) Unwrap() vfs.FS { return p.FS }
