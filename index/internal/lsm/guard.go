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
// then has what a crash at that moment would have left, and reads go on.
//
// A directory never thaws. Any goroutine may freeze it, so failed must be safe for concurrent use.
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

// attempt makes a change unless the directory is frozen, and freezes it on failure. A file that is
// missing is no failure.
func (g *guardFS) attempt(change func() error) {
	if g.frozen.Load() {
		return
	}
	if err := change(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		g.fail(err)
	}
}

func (g *guardFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasSuffix(name, ".sst") {
		return g.createTable(name, category)
	}
	if !g.frozen.Load() {
		f, err := g.FS.Create(name, category)
		if err == nil {
			return guardedFile{File: f, guard: g}, nil
		}
		g.fail(err)
	}
	standIn, err := vfs.NewMem().Create("nowhere", category)
	return guardedFile{File: standIn, guard: g}, err
}

// createTable hides no error, since Pebble reads its tables back.
func (g *guardFS) createTable(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if g.frozen.Load() {
		return nil, errFrozen
	}
	return g.FS.Create(name, category)
}

func (g *guardFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	g.attempt(func() error { return g.FS.Remove(oldName) })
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
	return describedFile{File: f, info: info}, nil
}

func (g *guardFS) OpenDir(name string) (vfs.File, error) {
	f, err := g.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return guardedFile{File: f, guard: g}, nil
}

func (g *guardFS) Remove(name string) error {
	g.attempt(func() error { return g.FS.Remove(name) })
	return nil
}

func (g *guardFS) Rename(oldName, newName string) error {
	g.attempt(func() error { return g.FS.Rename(oldName, newName) })
	return nil
}

// Lock does nothing: the index's owner locks the whole data directory.
func (g *guardFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (g *guardFS) Unwrap() vfs.FS { return g.FS }

// describedFile is a file that does not change, with the answer to Stat.
type describedFile struct {
	vfs.File
	info vfs.FileInfo
}

func (f describedFile) Stat() (vfs.FileInfo, error) { return f.info, nil }

// guardedFile is a file of Pebble's bookkeeping, or a directory. It reports its failures only to the guard.
type guardedFile struct {
	vfs.File
	guard *guardFS
}

func (f guardedFile) Write(b []byte) (int, error) {
	f.guard.attempt(func() error {
		_, err := f.File.Write(b)
		return err
	})
	return len(b), nil
}

func (f guardedFile) Sync() error {
	f.guard.attempt(f.File.Sync)
	return nil
}

func (f guardedFile) SyncData() error {
	f.guard.attempt(f.File.SyncData)
	return nil
}

// SyncTo and Preallocate are only hints, and are not worth a failure.
func (f guardedFile) SyncTo(int64) (bool, error)     { return false, nil }
func (f guardedFile) Preallocate(int64, int64) error { return nil }

func (f guardedFile) Close() error {
	if err := f.File.Close(); err != nil {
		f.guard.fail(err)
	}
	return nil
}
