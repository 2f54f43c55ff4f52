package lsm

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// guardFS keeps a failing disk from ending the process. Pebble exits when it cannot write its
// manifest.
//
// At the first failure the guard freezes the directory: Pebble is told that its bookkeeping
// succeeds while nothing more is written or removed, and no compaction starts. The disk
// then holds what a crash at that moment would have left, and reads go on.
type guardFS struct {
	vfs.FS
	frozen atomic.Bool
	failed func(error)
}

var errFrozen = errors.New("the index has stopped writing")

func (g *guardFS) fail(err error) {
	g.frozen.Store(true)
	g.failed(err)
}

// attempt makes a change unless the directory is frozen, and freezes it on failure.
func (g *guardFS) attempt(change func() error) error {
	if !g.frozen.Load() {
		if err := change(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			g.fail(err)
		}
	}
	return nil
}

func (g *guardFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasSuffix(name, ".sst") { // Pebble reads tables back, so their errors must be real.
		if g.frozen.Load() {
			return nil, errFrozen
		}
		return g.FS.Create(name, category)
	}
	var f vfs.File
	_ = g.attempt(func() (err error) {
		if f, err = g.FS.Create(name, category); err != nil {
			f = nil
			g.fail(err)
		}
		return err
	})
	if f == nil {
		f, _ = vfs.NewMem().Create("nowhere", category) // A new file in memory cannot fail.
	}
	return guardedFile{f, g}, nil
}

func (g *guardFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	_ = g.Remove(oldName)
	return g.Create(newName, category)
}

// Open asks for the file's size at once, since Pebble leaves a table open if its own Stat fails.
func (g *guardFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	f, err := g.FS.Open(name, options...)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return nil, err
	}
	return describedFile{f, info}, nil
}

func (g *guardFS) OpenDir(name string) (vfs.File, error) {
	f, err := g.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return guardedFile{f, g}, nil
}

func (g *guardFS) Remove(name string) error {
	return g.attempt(func() error { return g.FS.Remove(name) })
}

func (g *guardFS) Rename(oldName, newName string) error {
	return g.attempt(func() error { return g.FS.Rename(oldName, newName) })
}

// Lock does nothing: the index's owner locks the whole data directory.
func (g *guardFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (g *guardFS) Unwrap() vfs.FS { return g.FS }

// describedFile is a file that no longer changes.
type describedFile struct {
	vfs.File
	info vfs.FileInfo
}

func (f describedFile) Stat() (vfs.FileInfo, error) { return f.info, nil }

type guardedFile struct {
	vfs.File
	guard *guardFS
}

func (f guardedFile) Write(b []byte) (int, error) {
	return len(b), f.guard.attempt(func() error {
		_, err := f.File.Write(b)
		return err
	})
}

func (f guardedFile) Sync() error                    { return f.guard.attempt(f.File.Sync) }
func (f guardedFile) SyncData() error                { return f.guard.attempt(f.File.SyncData) }
func (f guardedFile) SyncTo(int64) (bool, error)     { return false, nil }
func (f guardedFile) Preallocate(int64, int64) error { return nil }

func (f guardedFile) Close() error {
	if err := f.File.Close(); err != nil {
		f.guard.fail(err)
	}
	return nil
}
