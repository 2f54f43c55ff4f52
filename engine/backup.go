package engine

import (
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/beacon/beacon/engine/internal/private"
)

// File is one file of a copy of the store.
type File struct {
	Path string // Within the data directory, with forward slashes.
	Size int64  // Only the first Size bytes belong in the copy.

	// Only a segment has these. Other files are small, and are replaced whole.
	Epoch string // Of two segments with one name and epoch, the shorter is the start of the longer. Empty if the header is lost.
	End   Offset // Where its records end in the log.
}

// Hold lists the files that make up the store up to its durable end, and keeps the reaper and the
// compressor from removing them until release is called. The index is not among them.
func (e *Engine) Hold() (files []File, release func(), err error) {
	if err := e.calls.enter(); err != nil {
		return nil, nil, err
	}
	defer e.calls.leave()
	segments, others, release := e.events.Hold()
	for _, s := range segments {
		f := File{Path: path.Join(logDir, s.Name), Size: s.Size, End: s.End}
		if s.State != nil {
			f.Epoch = fmt.Sprintf("%016x", uint64(s.Epoch))
		}
		files = append(files, f)
	}
	for i := range others {
		others[i] = path.Join(logDir, others[i])
	}
	for _, name := range append(others, identityFile) {
		info, err := e.dir.fs.Stat(e.dir.path(name))
		if err != nil {
			release()
			return nil, nil, err
		}
		files = append(files, File{Path: name, Size: info.Size()})
	}
	return files, release, nil
}

// RecordBackup notes in the store at dir, open or not, when its latest complete backup began.
func RecordBackup(dir string, began time.Time) error {
	d := directory{fs: private.FS(dir), dir: dir}
	return d.replaceFile(lastBackupFile, func(w io.Writer) error {
		_, err := fmt.Fprintln(w, began.UTC().Format(time.RFC3339Nano))
		return err
	})
}

// lastBackup is zero if the note is missing or unreadable, which then shows as no backup.
func (d *directory) lastBackup() time.Time {
	b, _ := d.readFile(lastBackupFile)
	t, _ := time.Parse(time.RFC3339Nano, strings.TrimSpace(string(b)))
	return t
}
