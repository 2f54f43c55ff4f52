package keystore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/beacon/beacon/internal/osfile"
)

// lockPatience outlasts another command's few mailboxes, but not its hundred thousand.
const lockPatience = 10 * time.Second

func lockFile(f *os.File) error {
	for start := time.Now(); time.Since(start) < lockPatience; time.Sleep(5 * time.Millisecond) {
		if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
	}
	return errors.New("another command is still writing keys there")
}

// diskFor spares a few files the wait for whatever else the file system has to write.
func (f *keyFolder) diskFor(files int) osfile.Disk {
	const few = 256
	if files <= few {
		return f.disk()
	}
	return &bulkDisk{Dir: f.disk(), sync: sync.OnceValue(func() error { return unix.Syncfs(int(f.locked.Fd())) })}
}

// bulkDisk syncs the whole file system once, before the first file gets its name, and not each file.
type bulkDisk struct {
	osfile.Dir
	writing sync.Mutex // Without their syncs, writers would only spin on the directory's lock.
	sync    func() error
}

func (d *bulkDisk) Write(name string, contents []byte) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	f, err := os.OpenFile(filepath.Join(d.Path, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) { // An interrupted command left it.
		return d.Dir.Write(name, contents)
	} else if err != nil {
		return err
	}
	_, err = f.Write(contents)
	return errors.Join(err, f.Close())
}

func (d *bulkDisk) Rename(from, to string) error {
	if err := d.sync(); err != nil {
		return err
	}
	return d.Dir.Rename(from, to)
}
