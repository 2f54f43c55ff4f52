package client

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// disk is all the I/O of an Inbox on its directory, so that tests can cut the power.
type disk interface {
	list() ([]string, error)
	read(name string) ([]byte, error)
	write(name string, contents []byte) error // Syncs the contents, but not the name.
	rename(from, to string) error
	remove(name string) error
	sync() error // Syncs the names.
}

type file struct {
	name     string
	contents []byte
}

const (
	partialSuffix = ".partial"
	lockFile      = "inbox.lock"
	// File systems commit concurrent syncs together, which shortens a long catch-up.
	concurrentWrites = 16
)

// replaceFiles makes files durable. A crash leaves each as it was or as it should be.
func replaceFiles(d disk, files ...file) error {
	errs := make([]error, min(len(files), concurrentWrites))
	var wg sync.WaitGroup
	for worker := range errs {
		wg.Go(func() {
			for i := worker; i < len(files) && errs[worker] == nil; i += len(errs) {
				errs[worker] = d.write(files[i].name+partialSuffix, files[i].contents)
			}
		})
	}
	wg.Wait()
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	for _, f := range files {
		if err := d.rename(f.name+partialSuffix, f.name); err != nil {
			return err
		}
	}
	return d.sync()
}

// osDisk is a real directory.
type osDisk string

func (d osDisk) path(name string) string          { return filepath.Join(string(d), name) }
func (d osDisk) read(name string) ([]byte, error) { return os.ReadFile(d.path(name)) }
func (d osDisk) rename(from, to string) error     { return renameFile(d.path(from), d.path(to)) }
func (d osDisk) remove(name string) error         { return os.Remove(d.path(name)) }
func (d osDisk) sync() error                      { return syncDir(string(d)) }

func (d osDisk) list() ([]string, error) {
	dir, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

func (d osDisk) write(name string, contents []byte) error {
	f, err := os.OpenFile(d.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = f.Write(contents); err == nil {
		err = f.Sync()
	}
	return cmp.Or(err, f.Close())
}

// lockInbox creates the directory and takes its lock, which the system frees if the process dies.
func lockInbox(dir string) (io.Closer, error) {
	if err := makeDir(filepath.Clean(dir)); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := tryLock(f); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// makeDir is os.MkdirAll that makes each new directory durable.
func makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}
