package log

import (
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// The watermark is an open file description lock. Unlike a process's lock, it shows within that process
// too, and outlasts the closing of the file's other descriptors. A file that takes no locks, such as
// one in memory, has no watermark, which is no reason to refuse a write.

// setWatermark locks a file from a file position on.
func setWatermark(f vfs.File, position int64) {
	_ = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: position})
}

// advanceWatermark unlocks a file up to a file position.
func advanceWatermark(f vfs.File, position int64) {
	_ = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK, Len: position})
}

// findWatermark returns where a writer's lock on the file begins, if there is one.
func findWatermark(f vfs.File) (position int64, found bool) {
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	err := unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &lock)
	if err != nil || lock.Type == unix.F_UNLCK {
		return 0, false
	}
	return lock.Start, true
}
