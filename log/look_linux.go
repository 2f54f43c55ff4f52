package log

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// lookNatively asks for no timestamps. Once Linux has shown those of a file, it has to record a
// new one for the next write, which makes that write's sync take half as long again.
func lookNatively(path string) (fileID, int64, error) {
	var stat unix.Statx_t
	for {
		switch err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_SIZE, &stat); err { //nolint:errorlint // A bare errno.
		case nil:
			return fileID{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}, int64(stat.Size), nil
		case unix.EINTR:
		default:
			return fileID{}, 0, &fs.PathError{Op: "statx", Path: path, Err: err}
		}
	}
}
