package index

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePageSize = 2 << 20

// allocate puts a large filter in huge pages, since each probe lands anywhere in it. That also keeps it
// out of the heap, which the garbage collector lets grow in proportion. BenchmarkFilters pays for it.
func (f *filter) allocate(lines int) {
	size := bytesFor[cacheLine](lines)
	if size < hugePageSize {
		f.lines = make([]cacheLine, lines)
		return
	}
	mapped, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil { // Apply cannot fail.
		f.lines = make([]cacheLine, lines)
		return
	}
	_ = unix.Madvise(mapped, unix.MADV_HUGEPAGE) // Small pages are only slower.
	runtime.AddCleanup(f, func(mapped []byte) { _ = unix.Munmap(mapped) }, mapped)
	f.lines = unsafe.Slice((*cacheLine)(unsafe.Pointer(&mapped[0])), lines)
}
