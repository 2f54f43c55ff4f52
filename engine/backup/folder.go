package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/internal/durable"
)

// folder is a directory whose files are named with forward slashes.
type folder struct {
	fs  vfs.FS
	dir string
}

func (d folder) path(name string) string { return d.fs.PathJoin(d.dir, name) }

// list is sorted, and leaves out what an empty volume has.
func (d folder) list(name string) ([]string, error) { return datadir.Entries(d.fs, d.path(name)) }

// A key store is laid out as coins/DD/PP/PPPP.bin. Any other name in it is not ours.
var (
	pageForm       = regexp.MustCompile(`^` + datadir.CoinsDir + `(/[0-9a-f]{2}){2}/[0-9a-f]{4}\.bin$`)
	pageFolderForm = regexp.MustCompile(`^` + datadir.CoinsDir + `(/[0-9a-f]{2}){1,2}$`)
)

func isPage(name string) bool { return pageForm.MatchString(name) }

func (d folder) pagesUnder(dir string) (pages []string, err error) {
	names, err := d.list(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		name = path.Join(dir, name)
		if isPage(name) {
			pages = append(pages, name)
		}
		if !pageFolderForm.MatchString(name) || d.isFile(name) {
			continue
		}
		inner, err := d.pagesUnder(name)
		if err != nil {
			return nil, err
		}
		pages = append(pages, inner...)
	}
	return pages, nil
}

func (d folder) isFile(name string) bool {
	info, err := d.fs.Stat(d.path(name))
	return err == nil && !info.IsDir()
}

func (d folder) read(name string) ([]byte, error) {
	f, err := d.fs.Open(d.path(name))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

// replace may scramble b.
func (d folder) replace(name string, b []byte) error {
	return durable.Replace(d.fs, d.path(name), func(f vfs.File) error {
		_, err := f.Write(b)
		return err
	})
}

// fill writes a file from a position on and syncs it. Position 0 makes a new file.
func (d folder) fill(name string, position int64, contents func(io.Writer) error) error {
	open := d.fs.Create
	if position > 0 {
		open = func(name string, c vfs.DiskWriteCategory) (vfs.File, error) { return d.fs.OpenReadWrite(name, c) }
	}
	f, err := open(d.path(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	err = contents(io.NewOffsetWriter(f, position))
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func (d folder) sync(name string) error { return durable.SyncDir(d.fs, d.path(name)) }

// make creates a directory and its parents durably. It syncs the name of one that exists too,
// since whoever made it may have been killed before that.
func (d folder) make(name string) error {
	dir := d.path(name)
	parent := folder{d.fs, d.fs.PathDir(dir)}
	_, err := d.fs.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) && parent.dir != dir {
		if err := parent.make("."); err != nil {
			return err
		}
		err = d.fs.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	err = parent.sync(".")
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) {
		return nil // Not a directory that we made.
	}
	return err
}

var errBusy = errors.New("is in use by another backup or restore: wait for it to end")

func (d folder) lock() (io.Closer, error) {
	lock, err := d.fs.Lock(d.path(lockFile))
	if errors.Is(err, syscall.EAGAIN) {
		err = fmt.Errorf("%s %w", d.dir, errBusy)
	}
	return lock, err
}
