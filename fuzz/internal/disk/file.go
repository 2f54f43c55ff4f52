package disk

import (
	"io"
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

type file struct {
	process  *Process
	name     string
	node     *node
	position int64
	writable bool
	closed   bool
}

func (f *file) do(kind Kind, wholly func() error, partly func(Fault)) error {
	return f.process.do(kind, f.name, func() error {
		if f.closed || kind == Write && !f.writable {
			return syscall.EBADF
		}
		return wholly()
	}, partly)
}

func (f *file) ReadAt(b []byte, at int64) (n int, err error) {
	err = f.do(Read, func() error {
		if at < 0 {
			return syscall.EINVAL
		}
		n = copy(b, f.node.data[min(at, int64(len(f.node.data))):])
		return nil
	}, nil)
	if err == nil && n < len(b) {
		err = io.EOF
	}
	return n, err
}

func (f *file) Read(b []byte) (int, error) {
	n, err := f.ReadAt(b, f.position)
	f.position += int64(n)
	if n > 0 {
		err = nil
	}
	return n, err
}

func (f *file) WriteAt(b []byte, at int64) (n int, err error) {
	d := f.process.disk
	fit := func(length int) int {
		n = int(max(0, min(int64(length), f.node.allocated()+d.freeLocked()/blockSize*blockSize-at)))
		f.node.write(b[:n], int(at))
		return n
	}
	err = f.do(Write, func() error {
		if fit(len(b)) < len(b) {
			return syscall.ENOSPC
		}
		return nil
	}, func(Fault) { fit(d.chance(f.name).IntN(len(b) + 1)) })
	return n, err
}

func (f *file) Write(b []byte) (int, error) {
	n, err := f.WriteAt(b, f.position)
	f.position += int64(n)
	return n, err
}

func (f *file) Preallocate(at, length int64) error {
	return f.do(Write, func() error {
		if at+length > f.node.allocated()+f.process.disk.freeLocked() {
			return syscall.ENOSPC
		}
		f.node.reserved = max(f.node.reserved, at+length)
		return nil
	}, nil)
}

func (f *file) Sync() error {
	return f.do(Sync, func() error {
		f.node.sync()
		return nil
	}, func(fault Fault) {
		if fault == IOError || fault == NoSpace {
			f.node.failSync(f.process.disk.chance(f.name))
		}
	})
}

func (f *file) Stat() (info vfs.FileInfo, err error) {
	err = f.do(Look, func() error {
		info = describe(f.name, f.node)
		return nil
	}, nil)
	return info, err
}

func (f *file) Close() error {
	f.process.disk.mu.Lock()
	defer f.process.disk.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	f.process.files--
	return nil
}

func (f *file) SyncData() error             { return f.Sync() }
func (f *file) SyncTo(int64) (bool, error)  { return false, nil }
func (f *file) Prefetch(int64, int64) error { return nil }
func (f *file) Fd() uintptr                 { return vfs.InvalidFd }

type fileInfo struct {
	name  string
	size  int64
	mode  fs.FileMode
	inode uint64
}

func describe(name string, n *node) fileInfo {
	if n.isDir() {
		return fileInfo{path.Base(name), 0, fs.ModeDir | 0o700, n.inode()}
	}
	return fileInfo{path.Base(name), int64(len(n.data)), 0o600, n.inode()}
}

func (i fileInfo) Name() string         { return i.name }
func (i fileInfo) Size() int64          { return i.size }
func (i fileInfo) Mode() fs.FileMode    { return i.mode }
func (i fileInfo) IsDir() bool          { return i.mode.IsDir() }
func (fileInfo) ModTime() time.Time     { return time.Time{} }
func (i fileInfo) Sys() any             { return system(i.inode) }
func (fileInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }
