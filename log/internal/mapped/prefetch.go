//go:build amd64 || arm64

package mapped

// prefetch starts to load the cache line at an address, and does not wait. It cannot fault.
func prefetch(address uintptr)
