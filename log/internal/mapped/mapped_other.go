//go:build !linux

package mapped

func mmap(uintptr, int64) []byte          { return nil }
func munmap([]byte)                       {}
func mincore([]byte, *[pagesPerWord]byte) {}
