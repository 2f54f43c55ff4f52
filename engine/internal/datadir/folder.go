package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/durable"
)

// folder is the small files of a data directory, which need no lock.
type folder struct {
	fs   vfs.FS
	root string
}

// FS is the file system that holds the directory.
func (f folder) FS() vfs.FS { return f.fs }

// Root is the directory's own path.
func (f folder) Root() string { return f.root }

// Path is that of an entry.
func (f folder) Path(name string) string { return f.fs.PathJoin(f.root, name) }

func (f folder) readFile(name string) ([]byte, error) {
	file, err := f.fs.Open(f.Path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (f folder) replaceFile(name string, fill func(io.Writer) error) error {
	return durable.Replace(f.fs, f.Path(name), func(file vfs.File) error { return fill(file) })
}

// checkNotRestoring refuses what a restore has not finished.
func (f folder) checkNotRestoring() error {
	_, err := f.fs.Stat(f.Path(RestoreMarker))
	if err == nil {
		return fmt.Errorf("%s is being restored, or that was interrupted: let the restore end, or run it again", f.root)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

// RecordBackup notes in the store at dir, open or not, when its latest complete backup began.
func RecordBackup(dir string, began time.Time) error {
	return folder{PrivateFS(dir), dir}.replaceFile(lastBackupFile, func(w io.Writer) error {
		_, err := fmt.Fprintln(w, began.UTC().Format(time.RFC3339Nano))
		return err
	})
}

// LastBackup is zero if the note is missing or unreadable, which then shows as no backup.
func (f folder) LastBackup() time.Time {
	text, _ := f.readFile(lastBackupFile)
	began, _ := time.Parse(time.RFC3339Nano, strings.TrimSpace(string(text)))
	return began
}

// besideLog is the path for a file that must take its room from the log's file system.
func (d *Dir) besideLog(name string) string {
	if d.logIsApart {
		return d.fs.PathJoin(d.root, LogDir, name)
	}
	return d.Path(name)
}

// NewScratchPath names a directory for a temporary index. A reader may not use the store's.
func (d *Dir) NewScratchPath() string {
	if d.config.ReadOnly {
		return d.fs.PathJoin(os.TempDir(), "beacon-index-"+rand.Text())
	}
	return d.Path(scratchPrefix + rand.Text())
}

// RemoveScratch removes the temporary files that a crash left behind. They only take space, so it
// drops its errors.
func (d *Dir) RemoveScratch() {
	_ = d.fs.Remove(d.besideLog(probeFile))
	names, _ := d.fs.List(d.root)
	for _, name := range names {
		if strings.HasPrefix(name, scratchPrefix) {
			_ = d.fs.RemoveAll(d.Path(name))
		}
	}
}
