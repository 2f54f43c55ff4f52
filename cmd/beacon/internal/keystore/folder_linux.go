package keystore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/beacon/beacon/internal/osfile"
)

// lockTimeout outlasts another command's few mailboxes, but not its hundred thousand.
const lockTimeout = 10 * time.Second

// lockFolder takes the lock of the directory itself.
func lockFolder(dir string) (io.Closer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	_, err := lock.TryLockContext(ctx, 5*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, errors.New("another command is still writing keys there")
	}
	if err != nil {
		return nil, err
	}
	return lock, nil
}

// replaceFiles is osfile.Replace, through a bulkDisk if there are many files. A few are spared its
// wait for whatever else the file system has to write. BenchmarkSavingKeys compares the two.
func replaceFiles(dir osfile.Dir, files []osfile.File) error {
	const few = 256
	if len(files) <= few {
		return osfile.Replace(dir, files...)
	}
	// Syncfs is sure to report only the writes that failed after its descriptor was opened.
	opened, err := os.Open(dir.Path)
	if err != nil {
		return err
	}
	defer opened.Close()
	syncOnce := sync.OnceValue(func() error { return unix.Syncfs(int(opened.Fd())) })
	return osfile.Replace(&bulkDisk{Dir: dir, sync: syncOnce}, files...)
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
	}
	if err != nil {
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
