package client

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/beacon/beacon/internal/osfile"
)

// disk is all the I/O of an Inbox on its directory, so that tests can cut the power.
type disk interface {
	osfile.Disk
	list() ([]string, error)
	// read fails with errOversize, without reading, for anything but a file of up to limit bytes.
	read(name string, limit int64) ([]byte, error)
}

const lockFile = "inbox.lock"

var errOversize = errors.New("too large, or not a plain file")

// osDisk is a real directory.
type osDisk struct{ osfile.Dir }

func (d osDisk) read(name string, limit int64) ([]byte, error) {
	path := filepath.Join(d.Path, name)
	info, err := os.Stat(path) // Opening a pipe would wait for its writer.
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > limit {
		return nil, errOversize
	}
	return os.ReadFile(path)
}

func (d osDisk) list() ([]string, error) {
	dir, err := os.Open(d.Path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// lockInbox creates the directory and takes its lock, which the system frees if the process dies.
func lockInbox(dir string) (io.Closer, error) {
	if err := (osfile.Dir{Path: dir}).Make(); err != nil {
		return nil, err
	}
	// NFS grants an exclusive lock only on a file that is open for writing.
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetFlag(os.O_RDWR|os.O_CREATE))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, errInboxInUse
	}
	return lock, nil
}
