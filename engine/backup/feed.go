package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/datadir"
)

// Exists reports whether a directory holds a complete backup.
func Exists(dir string) bool {
	_, err := vfs.Default.Stat(vfs.Default.PathJoin(dir, manifestFile))
	return err == nil
}

// ReadFeed is engine.ReadFeed for the log in a backup, with the expired segments that it keeps. A
// position is the same as in the store. It takes no lock, so it never holds up an update.
func ReadFeed(ctx context.Context, dir string, f engine.Feed, visit func(*engine.Event) error) error {
	if f.Follow {
		return errors.New("a backup cannot be followed: follow the store")
	}
	backup := folder{Options{FS: f.FS}.fileSystem(dir), dir}
	m, err := readManifest(backup)
	if err != nil {
		return err
	}
	if report := f.OnDamage; report != nil {
		f.OnDamage = func(d *engine.Damage) { report(m.locate(backup, *d)) }
	}
	for {
		f.FS = newLogView(backup, m)
		err := engine.ReadFeed(ctx, dir, f, func(ev *engine.Event) error {
			f.After = ev.Position
			return visit(ev)
		})
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		updated, readErr := readManifest(backup)
		if readErr != nil || updated.Generation == m.Generation {
			return err
		}
		m = updated // It has pruned a copy meanwhile.
	}
}

// locate names the copy in which the damage lies.
func (m *manifest) locate(backup folder, d engine.Damage) *engine.Damage {
	i := slices.IndexFunc(m.Files, func(c entry) bool { return backup.path(c.Path) == d.File })
	if i < 0 {
		return &d
	}
	c := m.Files[i]
	d.File = backup.path(c.copyPath())
	if c.expired() && d.From >= c.End {
		d.Cause = "the store expired them before they were copied"
	}
	return &d
}

// logView shows the copies of the log as if they lay in a folder "log" of the backup. It is only for reading.
type logView struct {
	vfs.FS
	backup folder
	copies map[string]entry // By the name in the log.
}

func newLogView(backup folder, m *manifest) logView {
	v := logView{backup.fs, backup, map[string]entry{}}
	for _, c := range m.Files {
		if path.Dir(c.Path) != datadir.LogDir {
			continue
		}
		if _, err := v.Stat(backup.path(c.copyPath())); !errors.Is(err, fs.ErrNotExist) {
			v.copies[path.Base(c.Path)] = c
		}
	}
	return v
}

func (v logView) List(string) ([]string, error) { return slices.Collect(maps.Keys(v.copies)), nil }

func (v logView) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	c, ok := v.copies[v.PathBase(name)]
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	f, err := v.FS.Open(v.backup.path(c.copyPath()), opts...)
	if err != nil {
		return nil, err
	}
	return boundedFile{f, c.Size}, nil
}

// boundedFile hides what an update has appended to a copy without completing.
type boundedFile struct {
	vfs.File
	size int64
}

func (f boundedFile) Fd() uintptr { return vfs.InvalidFd }

func (f boundedFile) ReadAt(b []byte, position int64) (int, error) {
	return io.NewSectionReader(f.File, 0, f.size).ReadAt(b, position)
}

func (f boundedFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	return boundedInfo{info, f.size}, err
}

type boundedInfo struct {
	vfs.FileInfo
	size int64
}

func (i boundedInfo) Size() int64 { return min(i.size, i.FileInfo.Size()) }
