// Package disk is a file system in memory that fails as real ones do.
//
// It keeps what a process sees apart from what is on the platter. A kill ends the process and keeps
// both. A power loss keeps what was synced, and of the rest any sectors and any changes of name. A
// write can be short. A failed sync forgets that its sectors were dirty, as Linux does, so a second
// sync succeeds without them. All chance comes from the seed.
package disk

import (
	"hash/crc64"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
)

// Kind is a class of file operations.
type Kind string

// The kinds of operation.
const (
	Look   Kind = "look" // Open, Stat, List and GetDiskUsage.
	Read   Kind = "read"
	Create Kind = "create" // Of a file, a link or a directory.
	Write  Kind = "write"
	Sync   Kind = "sync"
	Rename Kind = "rename"
	Remove Kind = "remove"
)

// Op is an operation that is about to happen.
type Op struct {
	Kind Kind
	Path string
}

// Fault is what befalls an operation.
type Fault string

// The faults. Each leaves a write partly done.
const (
	None      Fault = ""
	IOError   Fault = "an I/O error"
	NoSpace   Fault = "ENOSPC"
	Kill      Fault = "a kill"
	PowerLoss Fault = "a power loss"
)

// Plenty is the free space of a new disk.
const Plenty = 1 << 40

// Disk outlives the processes that use it.
type Disk struct {
	mu       sync.Mutex // Guards all of the disk, its processes and their files.
	seed     uint64
	root     *node
	capacity int64 // What other programs leave.
	size     int64 // What the disk reports, if that is more.
	inject   func(Op) Fault
	faults   uint64
	crashes  int
}

// New returns an empty disk.
func New(seed uint64) *Disk { return &Disk{seed: seed, root: newDir(), capacity: Plenty} }

// Inject has decide choose the fault of every later operation, or none if it is nil. It is called
// for one operation at a time and must not use the disk.
func (d *Disk) Inject(decide func(Op) Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inject = decide
}

// SetFree has another program take or return space, so that this much is left.
func (d *Disk) SetFree(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = d.usedLocked() + bytes
}

// SetSize makes the disk that large. Unlike its free space, its size then stays the same.
func (d *Disk) SetSize(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
	d.size = bytes
}

func (d *Disk) usedLocked() (used int64) {
	d.root.walk("/", map[*node]bool{}, func(_ string, n *node) { used += n.allocated() })
	return used
}

func (d *Disk) freeLocked() int64 {
	if d.capacity >= Plenty {
		return Plenty
	}
	return max(0, d.capacity-d.usedLocked())
}

// Crash ends every process by Kill or PowerLoss. All that they do from then on fails.
func (d *Disk) Crash(how Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults++
	d.crashLocked(how)
}

func (d *Disk) crashLocked(how Fault) {
	d.crashes++
	d.root.walk("/", map[*node]bool{}, func(name string, n *node) {
		if r := d.chance(name); how == PowerLoss {
			n.losePower(r)
		} else if r.IntN(2) == 0 {
			n.evict()
		}
	})
}

var hashTable = crc64.MakeTable(crc64.ECMA)

// chance depends on the file, so that what befalls one does not shift what befalls the others.
func (d *Disk) chance(name string) *rand.Rand {
	return rand.New(rand.NewPCG(d.seed<<20+d.faults, crc64.Checksum([]byte(name), hashTable)))
}

// Image is the contents of files by their paths.
type Image map[string][]byte

// Image copies the files as a process would see them.
func (d *Disk) Image() Image {
	d.mu.Lock()
	defer d.mu.Unlock()
	image := Image{}
	d.root.walk("/", nil, func(name string, n *node) {
		if !n.isDir() {
			image[name] = slices.Clone(n.data)
		}
	})
	return image
}

// Save writes the image into a real directory.
func (image Image) Save(dir string) error {
	for _, name := range slices.Sorted(maps.Keys(image)) {
		if err := os.MkdirAll(filepath.Join(dir, path.Dir(name)), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), image[name], 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Put durably gives a file these contents, behind the back of any process that has it open.
func (d *Disk) Put(name string, contents []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, parts := d.root, split(name)
	for i, part := range parts {
		if n.entries[part] == nil {
			child := newDir()
			if i == len(parts)-1 {
				child = &node{}
			}
			n.change(change{part: child})
			n.sync()
		}
		n = n.entries[part]
	}
	*n = node{data: slices.Clone(contents), platter: slices.Clone(contents)}
}

// Delete durably removes a file or a tree.
func (d *Disk) Delete(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if parent := d.root.find(path.Dir(name)); parent != nil {
		parent.change(change{path.Base(name): nil})
		parent.sync()
	}
}

// Move durably renames a file or a tree, in place of whatever has the new name.
func (d *Disk) Move(from, to string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, left, entered := d.root.find(from), d.root.find(path.Dir(from)), d.root.find(path.Dir(to))
	left.change(change{path.Base(from): nil})
	entered.change(change{path.Base(to): n})
	left.sync()
	entered.sync()
}

// Exists reports whether a process would find the name.
func (d *Disk) Exists(name string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.root.find(name) != nil
}
