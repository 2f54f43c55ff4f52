package mapped

import (
	"math/bits"
	"unsafe"

	"golang.org/x/sys/unix"
)

func mmap(fd uintptr, size int64) []byte {
	// Under a limit, a mapping would take room that the heap may need, and Go cannot survive that.
	var limit unix.Rlimit
	if bits.UintSize < 64 || unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur != unix.RLIM_INFINITY {
		return nil
	}
	data, _ := unix.Mmap(int(fd), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	return data
}

func munmap(data []byte) { _ = unix.Munmap(data) } // It fails only for what is no mapping.

// mincore leaves pages as it is if it fails.
func mincore(data []byte, pages *[pagesPerWord]byte) {
	_, _, _ = unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), uintptr(unsafe.Pointer(pages))) //nolint:gosec // Package unix has no wrapper.
}
