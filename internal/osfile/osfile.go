// Package osfile replaces files and makes directories so that they survive a crash. It works on
// package os, for code that a mail client imports; package durable does the same on Pebble's vfs.
package osfile

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// PartialSuffix ends the name under which a file is written. A crash can leave such a file behind.
const PartialSuffix = ".partial"

// concurrentWrites shortens a long list, since file systems commit concurrent syncs together.
const concurrentWrites = 16

// File is a name in a directory, with what it should hold.
type File struct {
	Name     string
	Contents []byte
}

// Disk is the steps of a replacement. [Dir] is the real one, and tests cut the power between them.
type Disk interface {
	Write(name string, contents []byte) error // Syncs the contents, but not the name.
	Rename(from, to string) error
	Remove(name string) error
	Sync() error // Syncs the names.
}

// Replace makes files durable, with one sync of their directory for all. A reader or a crash finds
// each as it was or as it should be. The caller keeps other writers of these names out.
func Replace(d Disk, files ...File) error {
	err := writePartials(d, files)
	for err == nil && len(files) > 0 {
		if err = d.Rename(files[0].Name+PartialSuffix, files[0].Name); err == nil {
			files = files[1:]
		}
	}
	if err != nil {
		for _, f := range files {
			_ = d.Remove(f.Name + PartialSuffix) // If it stays, it only takes space.
		}
		return err
	}
	return d.Sync()
}

func writePartials(d Disk, files []File) error {
	errs := make([]error, min(len(files), concurrentWrites))
	var wg sync.WaitGroup
	for worker := range errs {
		wg.Go(func() {
			for i := worker; i < len(files) && errs[worker] == nil; i += len(errs) {
				errs[worker] = d.Write(files[i].Name+PartialSuffix, files[i].Contents)
			}
		})
	}
	wg.Wait()
	return cmp.Or(errs...)
}

// Dir is a real directory. What it creates is private to its owner.
type Dir struct {
	Path string
	// OnCreate, if set, is called for each new file and directory before it is synced, as to give
	// it an owner.
	OnCreate func(path string) error
}

func (d Dir) join(name string) string { return filepath.Join(d.Path, name) }

func (d Dir) created(path string) error {
	if d.OnCreate == nil {
		return nil
	}
	return d.OnCreate(path)
}

// Make is os.MkdirAll that makes each new directory durable.
func (d Dir) Make() error {
	path := filepath.Clean(d.Path)
	parent := Dir{filepath.Dir(path), d.OnCreate}
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent.Path == path {
		return err
	}
	if err := parent.Make(); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(d.created(path), parent.Sync())
}

// Write implements Disk. It always makes a new file, so that what had the name passes on neither
// its mode nor, if it was a link, the write.
func (d Dir) Write(name string, contents []byte) error {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	path := d.join(name)
	f, err := os.OpenFile(path, flags, 0o600)
	if errors.Is(err, fs.ErrExist) && os.Remove(path) == nil {
		f, err = os.OpenFile(path, flags, 0o600)
	}
	if err != nil {
		return err
	}
	if _, err = f.Write(contents); err == nil {
		err = cmp.Or(d.created(path), f.Sync())
	}
	return cmp.Or(err, f.Close())
}

// Rename implements Disk.
func (d Dir) Rename(from, to string) error { return rename(d.join(from), d.join(to)) }

// Remove implements Disk.
func (d Dir) Remove(name string) error { return os.Remove(d.join(name)) }

// Sync implements Disk.
func (d Dir) Sync() error { return syncDir(d.Path) }
