package disk

import (
	"maps"
	"math/rand/v2"
	"path"
	"reflect"
	"slices"
	"strings"
)

const (
	sectorSize = 512
	blockSize  = 4096 // The unit of space.
)

type sectorState uint8

const (
	clean     sectorState = iota
	dirty                 // The next sync writes it.
	forgotten             // It is in the cache alone, and no sync will write it.
)

// node is a file or a directory.
type node struct {
	data, platter []byte
	sectors       []sectorState
	reserved      int64

	entries, durable map[string]*node
	pending          []change // What leads from durable to entries.
}

// change sets names, or removes those that map to nil, atomically.
type change map[string]*node

func newDir() *node { return &node{entries: map[string]*node{}, durable: map[string]*node{}} }

// inode is unique among the nodes that are still named or open, and may then be used again.
func (n *node) inode() uint64 { return uint64(reflect.ValueOf(n).Pointer()) }

func (n *node) isDir() bool { return n.entries != nil }

func (n *node) allocated() int64 {
	return (max(int64(len(n.data)), n.reserved) + blockSize - 1) / blockSize * blockSize
}

func split(name string) []string {
	return strings.FieldsFunc(path.Clean("/"+name), func(r rune) bool { return r == '/' })
}

func (n *node) find(name string) *node {
	for _, part := range split(name) {
		n = n.entries[part]
		if n == nil {
			return nil
		}
	}
	return n
}

// walk visits a directory before it looks at its entries. With seen, it visits a node only once.
func (n *node) walk(name string, seen map[*node]bool, visit func(string, *node)) {
	if seen[n] {
		return
	} else if seen != nil {
		seen[n] = true
	}
	visit(name, n)
	for _, entry := range slices.Sorted(maps.Keys(n.entries)) {
		n.entries[entry].walk(path.Join(name, entry), seen, visit)
	}
}

func (n *node) change(c change) {
	c.applyTo(n.entries)
	n.pending = append(n.pending, c)
}

func (c change) applyTo(entries map[string]*node) {
	for name, n := range c {
		entries[name] = n
		if n == nil {
			delete(entries, name)
		}
	}
}

func extend[T any](s []T, length int) []T { return append(s, make([]T, max(0, length-len(s)))...) }

func (n *node) write(b []byte, at int) {
	if len(b) == 0 {
		return
	}
	n.data = extend(n.data, at+len(b))
	n.sectors = extend(n.sectors, (len(n.data)+sectorSize-1)/sectorSize)
	copy(n.data[at:], b)
	for i := at / sectorSize; i*sectorSize < at+len(b); i++ {
		n.sectors[i] = dirty
	}
}

func sector(b []byte, i int) []byte {
	return b[min(i*sectorSize, len(b)):min((i+1)*sectorSize, len(b))]
}

func (n *node) sync() {
	if n.isDir() {
		n.durable, n.pending = maps.Clone(n.entries), nil
		return
	}
	n.flush(len(n.data), func() bool { return true })
}

// flush grows the file on the platter, and writes the dirty sectors that are lucky.
func (n *node) flush(length int, lucky func() bool) {
	n.platter = extend(n.platter, length)
	for i, state := range n.sectors {
		if state != dirty {
			continue
		}
		n.sectors[i] = forgotten
		if lucky() && len(sector(n.platter, i)) > 0 {
			copy(sector(n.platter, i), sector(n.data, i))
			n.sectors[i] = clean
		}
	}
}

// luck keeps nothing, everything or a share.
func luck(r *rand.Rand) func() bool {
	share := []float64{0, 0.5, 0.9, 1}[r.IntN(4)]
	return func() bool { return r.Float64() < share }
}

func (n *node) failSync(r *rand.Rand) {
	n.flush(len(n.data), luck(r))
	if r.IntN(3) == 0 {
		n.evict()
	}
}

// evict drops the forgotten sectors from the cache.
func (n *node) evict() {
	for i, state := range n.sectors {
		if state == forgotten {
			copy(sector(n.data, i), sector(n.platter, i))
			n.sectors[i] = clean
		}
	}
}

func (n *node) losePower(r *rand.Rand) {
	lucky := luck(r)
	if n.isDir() {
		for _, c := range n.pending {
			if lucky() {
				c.applyTo(n.durable)
			}
		}
		n.entries, n.pending = maps.Clone(n.durable), nil
		return
	}
	growth := len(n.data) - len(n.platter)
	length := len(n.platter) + []int{0, r.IntN(growth + 1), growth, growth}[r.IntN(4)]
	if r.IntN(4) == 0 { // Some file systems show what new sectors held before.
		for len(n.platter) < length {
			n.platter = append(n.platter, byte(r.Uint32()))
		}
	}
	n.flush(length, lucky)
	n.data, n.sectors = slices.Clone(n.platter), nil
}
