package disk

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Process is the disk as one process sees it, until the next crash.
type Process struct {
	disk  *Disk
	born  int
	files int
}

var _ vfs.FS = (*Process)(nil)

// Start begins a process.
func (d *Disk) Start() *Process {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Process{disk: d, born: d.crashes}
}

// Crashed reports whether the process has ended.
func (p *Process) Crashed() bool {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	return p.born != p.disk.crashes
}

// OpenFiles counts the files that were opened and not closed.
func (p *Process) OpenFiles() int {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	return p.files
}

// do runs an operation, unless a fault befalls it. Then it runs partly, if that is given.
func (p *Process) do(kind Kind, name string, wholly func() error, partly func(Fault)) error {
	d := p.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error = syscall.EIO
	if p.born == d.crashes {
		fault := None
		if d.inject != nil {
			fault = d.inject(Op{kind, name})
		}
		if fault == None {
			err = wholly()
		} else {
			err = d.sufferLocked(fault, partly)
		}
	}
	if err != nil {
		return &fs.PathError{Op: string(kind), Path: name, Err: err}
	}
	return nil
}

func (d *Disk) sufferLocked(fault Fault, partly func(Fault)) error {
	d.faults++
	if partly != nil {
		partly(fault)
	}
	switch fault {
	case NoSpace:
		return syscall.ENOSPC
	case Kill, PowerLoss:
		d.crashLocked(fault)
	}
	return syscall.EIO
}

// at runs an operation on a node that must exist.
func (p *Process) at(kind Kind, name string, act func(*node) error) error {
	return p.do(kind, name, func() error {
		if n := p.disk.root.find(name); n != nil {
			return act(n)
		}
		return syscall.ENOENT
	}, nil)
}

func (p *Process) parentLocked(name string) (*node, error) {
	if dir := p.disk.root.find(path.Dir(name)); dir != nil && dir.isDir() {
		return dir, nil
	}
	return nil, syscall.ENOENT
}

func (p *Process) openLocked(name string, n *node, writable bool) vfs.File {
	p.files++
	return &file{process: p, name: name, node: n, writable: writable}
}

func (p *Process) create(name string, keep bool) (f vfs.File, err error) {
	err = p.do(Create, name, func() error {
		dir, err := p.parentLocked(name)
		if err != nil {
			return err
		}
		if !keep || dir.entries[path.Base(name)] == nil {
			dir.change(change{path.Base(name): &node{}})
		}
		f = p.openLocked(name, dir.entries[path.Base(name)], true)
		return nil
	}, nil)
	return f, err
}

// Create implements vfs.FS.
func (p *Process) Create(name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	return p.create(name, false)
}

// OpenReadWrite implements vfs.FS.
func (p *Process) OpenReadWrite(name string, _ vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	return p.create(name, true)
}

// ReuseForWrite implements vfs.FS.
func (p *Process) ReuseForWrite(oldName, newName string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	if err := p.Rename(oldName, newName); err != nil {
		return nil, err
	}
	return p.create(newName, true)
}

// Open implements vfs.FS.
func (p *Process) Open(name string, _ ...vfs.OpenOption) (f vfs.File, err error) {
	err = p.at(Look, name, func(n *node) error {
		f = p.openLocked(name, n, false)
		return nil
	})
	return f, err
}

// OpenDir implements vfs.FS.
func (p *Process) OpenDir(name string) (vfs.File, error) { return p.Open(name) }

// Link implements vfs.FS.
func (p *Process) Link(oldName, newName string) error {
	return p.at(Create, oldName, func(n *node) error {
		dir, err := p.parentLocked(newName)
		if err != nil {
			return err
		} else if dir.entries[path.Base(newName)] != nil {
			return syscall.EEXIST
		}
		dir.change(change{path.Base(newName): n})
		return nil
	})
}

// Rename implements vfs.FS.
func (p *Process) Rename(oldName, newName string) error {
	return p.at(Rename, oldName, func(n *node) error {
		from := p.disk.root.find(path.Dir(oldName))
		to, err := p.parentLocked(newName)
		if err != nil {
			return err
		}
		if replaced := to.entries[path.Base(newName)]; replaced != nil && replaced.isDir() {
			return syscall.EEXIST
		}
		c := change{path.Base(oldName): nil}
		if from != to {
			from.change(c)
			c = change{}
		}
		c[path.Base(newName)] = n
		to.change(c)
		return nil
	})
}

// Remove implements vfs.FS.
func (p *Process) Remove(name string) error {
	return p.at(Remove, name, func(n *node) error {
		if len(n.entries) > 0 {
			return syscall.ENOTEMPTY
		}
		p.disk.root.find(path.Dir(name)).change(change{path.Base(name): nil})
		return nil
	})
}

// RemoveAll removes one name at a time, so a fault can leave any part of the tree.
func (p *Process) RemoveAll(name string) error {
	entries, err := p.List(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = cmp.Or(err, p.RemoveAll(path.Join(name, entry)))
	}
	if err != nil {
		return err
	}
	return p.Remove(name)
}

// MkdirAll implements vfs.FS.
func (p *Process) MkdirAll(name string, _ fs.FileMode) error {
	return p.do(Create, name, func() error {
		n := p.disk.root
		for _, part := range split(name) {
			if n.entries[part] == nil {
				n.change(change{part: newDir()})
			}
			n = n.entries[part]
			if !n.isDir() {
				return syscall.ENOTDIR
			}
		}
		return nil
	}, nil)
}

// List implements vfs.FS.
func (p *Process) List(name string) (names []string, err error) {
	err = p.at(Look, name, func(n *node) error {
		names = slices.Sorted(maps.Keys(n.entries))
		return nil
	})
	return names, err
}

// Stat implements vfs.FS.
func (p *Process) Stat(name string) (info vfs.FileInfo, err error) {
	err = p.at(Look, name, func(n *node) error {
		info = describe(name, n)
		return nil
	})
	return info, err
}

// GetDiskUsage implements vfs.FS.
func (p *Process) GetDiskUsage(name string) (usage vfs.DiskUsage, err error) {
	err = p.at(Look, name, func(*node) error {
		usage.AvailBytes, usage.TotalBytes = uint64(p.disk.freeLocked()), uint64(max(p.disk.capacity, p.disk.size))
		return nil
	})
	return usage, err
}

// Lock only creates the file: tests run one process at a time.
func (p *Process) Lock(name string) (io.Closer, error) { return p.create(name, true) }

// PathBase implements vfs.FS.
func (p *Process) PathBase(name string) string { return path.Base(name) }

// PathJoin implements vfs.FS.
func (p *Process) PathJoin(parts ...string) string { return path.Join(parts...) }

// PathDir implements vfs.FS.
func (p *Process) PathDir(name string) string { return path.Dir(name) }

// Unwrap implements vfs.FS.
func (p *Process) Unwrap() vfs.FS { return nil }
