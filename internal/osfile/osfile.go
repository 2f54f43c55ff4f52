// Package osfile replaces files and makes directories so that they survive a crash. It works on
// package os, for code that a mail client imports; package durable does the same on Pebble's vfs.
package osfile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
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
	if err := writePartials(d, files); err != nil {
		removePartials(d, files)
		return err
	}
	for i, f := range files {
		if err := d.Rename(f.Name+PartialSuffix, f.Name); err != nil {
			removePartials(d, files[i:])
			return err
		}
	}
	return d.Sync()
}

// writePartials begins no further file once one has failed.
func writePartials(d Disk, files []File) error {
	writers, failed := errgroup.WithContext(context.Background())
	writers.SetLimit(concurrentWrites)
	for _, f := range files {
		if failed.Err() != nil {
			break
		}
		writers.Go(func() error { return d.Write(f.Name+PartialSuffix, f.Contents) })
	}
	return writers.Wait()
}

func removePartials(d Disk, files []File) {
	for _, f := range files {
		_ = d.Remove(f.Name + PartialSuffix) // If it stays, it only takes space.
	}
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
	_, err := os.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := Dir{Path: filepath.Dir(path), OnCreate: d.OnCreate}
	if parent.Path == path {
		return err // The root itself is missing, as for a drive that does not exist.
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
	f, err := createAfresh(d.join(name))
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Write(contents); err != nil {
		return err
	}
	if err := d.created(f.Name()); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return f.Close()
}

// createAfresh makes a private file, in place of any that has the name.
func createAfresh(path string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	f, err := os.OpenFile(path, flags, 0o600)
	if !errors.Is(err, fs.ErrExist) {
		return f, err
	}
	if err := os.Remove(path); err != nil {
		return nil, err
	}
	return os.OpenFile(path, flags, 0o600)
}

// Rename implements Disk.
func (d Dir) Rename(from, to string) error { return rename(d.join(from), d.join(to)) }

// Remove implements Disk.
func (d Dir) Remove(name string) error { return os.Remove(d.join(name)) }

// Sync implements Disk.
func (d Dir) Sync() error { return syncDir(d.Path) }
