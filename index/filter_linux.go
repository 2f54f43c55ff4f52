package index

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePageSize = 2 << 20

// allocate puts a large filter outside the heap, whose room to grow it would inflate, and in huge
// pages, since each probe lands anywhere in it.
func (f *filter) allocate(lines int) {
	if size := lines * int(unsafe.Sizeof(line{})); size >= hugePageSize {
		if b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON); err == nil {
			_ = unix.Madvise(b, unix.MADV_HUGEPAGE)
			runtime.AddCleanup(f, func(b []byte) { _ = unix.Munmap(b) }, b)
			f.lines = unsafe.Slice((*line)(unsafe.Pointer(&b[0])), lines)
			return
		}
	}
	f.lines = make([]line, lines)
}
